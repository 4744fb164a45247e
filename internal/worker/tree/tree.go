// Package tree saves and restores an agent's data as plain folder trees.
//
// drover's own process never reads a volume. A worker does: a short-lived container that runs [Serve] and takes its
// calls from a [Client]. Only [List], [Read] and [ReadMarker] read an agent's checkpoint folder directly, and they
// need no privileges. An agent must have one worker at a time.
//
// A save takes two passes. The first copies the data while the agent runs, and hard-links unchanged files to the
// newest checkpoint. The second, with the agent stopped or paused, copies what has changed meanwhile.
//
// An agent's checkpoint folder holds:
//
//	ID/manifest.json   the Manifest, which anyone who can enter the agent's folder can read
//	ID/data/FOLDER     the copy of one source; data/ is closed to all but the worker's user
//	ID/files           the list of its entries, with sizes and checksums; named files.unsummed while it lacks some
//	ID/stamps          which live files are known to equal their copies; it only saves time
//	restoring          of format 2 only: a symbolic link to the checkpoint that an unfinished restore must end on
//	paused             the supervisor's: a symbolic link to the container that it has paused for a second pass
//	.tmp-*             a tree that is being built or removed
package tree

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	manifestName = "manifest.json"
	dataName     = "data"
	listName     = "files"
	unsummedName = "files.unsummed"
	tempPrefix   = ".tmp-"
)

// Command is the hidden command of drover's that calls [Serve].
const Command = "checkpoint-worker"

// MarkerName is the name of the marker that format 2 kept in an agent's checkpoint folder during a restore.
const MarkerName = "restoring"

// HasUnfinished reports whether an agent's checkpoint folder holds anything for [Client.Sweep] to remove.
func HasUnfinished(dir string) bool {
	entries, _ := os.ReadDir(dir) // what cannot be read cannot be removed either
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return tempPattern.MatchString(e.Name()) })
}

// HoldsOnlyUnfinished reports whether a folder is as an agent's is until its first checkpoint has been made.
func HoldsOnlyUnfinished(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !tempPattern.MatchString(e.Name()) })
}

// NeedsSums reports whether a checkpoint has checksums for [Client.FillSums] to fill in.
func NeedsSums(dir, id string) bool {
	_, err := os.Lstat(filepath.Join(dir, id, unsummedName))
	return err == nil
}

// Reason says why a checkpoint was taken. Each reason has its own retention.
type Reason string

// The reasons.
const (
	ReasonChange    Reason = "change"
	ReasonDisplaced Reason = "displaced"
	ReasonSchedule  Reason = "schedule"
	ReasonManual    Reason = "manual"
	ReasonAgent     Reason = "agent"
)

// Info is the part of a manifest that drover supplies.
type Info struct {
	Reason   Reason `json:"reason"`
	Image    string `json:"image,omitempty"`
	ImageID  string `json:"image_id,omitempty"`
	Revision string `json:"revision,omitempty"` // the key of the revision that had this data
	SpecHash string `json:"spec_hash,omitempty"`
	Note     string `json:"note,omitempty"`
	// ForContainer, which only format 2 wrote, is the new container that the data was saved for.
	ForContainer string `json:"for_container,omitempty"`
	// ByDefault marks one that no setting asked for. It stays only while a way back needs it.
	ByDefault bool `json:"by_default,omitempty"`
	// Kept exempts the checkpoint from retention. A manual one is exempt anyway.
	Kept bool `json:"kept,omitempty"`
	// OnceKey, if set, makes a repeated [Client.Save] return the checkpoint that already has this key.
	OnceKey string `json:"once_key,omitempty"`

	// A group's checkpoint has a part in the folder of each member that has data, all under one ID.
	SharedID string   `json:"shared_id,omitempty"`
	Group    []string `json:"group,omitempty"` // its members
	Parts    []string `json:"parts,omitempty"` // those that have a part
}

// Manifest describes a whole checkpoint.
type Manifest struct {
	ID        string    `json:"id"`
	Sequence  int64     `json:"sequence"`   // orders an agent's checkpoints, whatever the clock does
	CreatedAt time.Time `json:"created_at"` // when the second pass ended
	Info
	Sources    []Source `json:"sources"`
	Exclude    []string `json:"exclude,omitempty"`
	Files      int64    `json:"files"`       // everything but folders
	Bytes      int64    `json:"bytes"`       // the files' sizes, counting hard links once
	AddedBytes int64    `json:"added_bytes"` // the part of Bytes that is not linked to an older checkpoint
	// Partial marks a displaced copy of only the entries that changed while a restore ran. Restoring it deletes nothing.
	Partial bool `json:"partial,omitempty"`
	// Imported marks one that came from an archive, so its place in the order says nothing about its data.
	Imported bool `json:"imported,omitempty"`
}

// Source is a volume or a bind, and the part of it that a checkpoint covers.
type Source struct {
	// Name identifies it: a volume's name, or a bind's path on the host. A copy is restored only to the same name.
	Name string `json:"name"`
	// HostFolder is set for a bind, and for a volume that is backed by one. People and other programs may write there.
	HostFolder bool `json:"host_folder,omitempty"`
	// Target is where the agent's container mounts it.
	Target string `json:"target"`
	// Within are the targets of the mounts that this one lies on top of. A pattern is also matched from there.
	Within []string `json:"within,omitempty"`
	// Paths are the covered paths in the agent's container, at or under Target. None means all of it.
	Paths []string `json:"paths,omitempty"`
	// MountPoints are the paths in the agent's container that other mounts cover. Those under Target are never saved,
	// restored or deleted.
	MountPoints []string `json:"mount_points,omitempty"`
	// Exclude holds patterns for this source alone.
	Exclude []string `json:"exclude,omitempty"`

	// The worker sets the rest.

	// Resolved holds a whole path in the container for each exclusion that led elsewhere through a symbolic link.
	Resolved []string `json:"resolved,omitempty"`
	// Folder is the copy's name under data/.
	Folder string `json:"folder"`
	// Content is nil in a checkpoint of an earlier release, and in a partial one.
	Content *Content `json:"content,omitempty"`
}

// Content is how much a checkpoint holds of a source.
type Content struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Inode identifies the source's top folder. It changes if a volume is made anew, or its disk is not mounted.
	Inode string `json:"inode"`
}

// IsFile reports whether the source is a single file.
func (c Content) IsFile() bool { return c.Inode == "" }

// anchors are the paths in the container from which a pattern with a slash is matched.
func (s Source) anchors() []string { return slices.Concat([]string{s.Target}, s.Paths, s.Within) }

// Mount is a source as the worker sees it.
type Mount struct {
	Source
	At string // the folder, or the single file, in the worker's container
}

func (m Manifest) source(name string) (Source, bool) {
	i := slices.IndexFunc(m.Sources, func(s Source) bool { return s.Name == name })
	if i < 0 {
		return Source{}, false
	}
	return m.Sources[i], true
}

var idPattern = regexp.MustCompile(`^\d{8}-\d{6}-[0-9a-f]{4}$`)

// tempPattern matches the unfinished trees that a worker makes, and nothing that another program is likely to.
var tempPattern = regexp.MustCompile(`^\.tmp-(\d{1,10}|\d{8}-\d{6}-[0-9a-f]{4}|` + MarkerName + `)$`)

// TimeOf returns when a checkpoint was taken, to the second, from its ID alone.
func TimeOf(id string) time.Time {
	at, _ := time.Parse(idTime, id[:min(len(id), len(idTime))]) // any other name has no time
	return at
}

// NewID returns an ID for a checkpoint of that time.
func NewID(at time.Time) string {
	var suffix [2]byte
	_, _ = rand.Read(suffix[:]) // it never fails
	return fmt.Sprintf("%s-%x", at.UTC().Format(idTime), suffix)
}

const idTime = "20060102-150405"

// IDs returns the names of the checkpoints in an agent's checkpoint folder, whether or not they can be read.
func IDs(dir string) (ids []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if idPattern.MatchString(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

// HoldsAny reports whether a folder holds a checkpoint that can be read, and so is an agent's checkpoint folder.
func HoldsAny(dir string) bool {
	ids, _ := IDs(dir) // one that cannot be read is someone else's
	return slices.ContainsFunc(ids, func(id string) bool {
		m, err := Read(dir, id)
		return err == nil && m.Sequence > 0
	})
}

// Read returns the manifest of one checkpoint in an agent's checkpoint folder, or [ErrNotFound].
func Read(dir, id string) (Manifest, error) {
	if err := checkExists(dir, id); err != nil {
		return Manifest{}, err
	}
	var m Manifest
	text, err := os.ReadFile(filepath.Join(dir, id, manifestName))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	if err != nil {
		if gone := checkExists(dir, id); gone != nil {
			return Manifest{}, gone
		}
		return Manifest{}, fmt.Errorf("checkpoint %s %w: its manifest cannot be read: %w", id, ErrDamaged, err)
	}
	m.ID = id
	for i, s := range m.Sources { // an earlier release did not say
		m.Sources[i].HostFolder = s.HostFolder || strings.HasPrefix(s.Name, "/")
	}
	return m, nil
}

func checkExists(dir, id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf("checkpoint %q: %w", id, ErrNotFound)
	}
	_, err := os.Lstat(filepath.Join(dir, id))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("checkpoint %s: %w", id, ErrNotFound)
	}
	return err
}

// List returns the checkpoints in an agent's checkpoint folder, newest first. A folder that does not exist has none.
// If some manifests cannot be read, it returns the others together with an error.
func List(dir string) ([]Manifest, error) {
	ids, err := IDs(dir)
	var list []Manifest
	for _, id := range ids {
		switch m, readErr := Read(dir, id); {
		case readErr == nil:
			list = append(list, m)
		case !errors.Is(readErr, ErrNotFound):
			err = errors.Join(err, readErr)
		}
	}
	slices.SortFunc(list, newestFirst)
	return list, err
}

func newestFirst(a, b Manifest) int {
	return cmp.Or(cmp.Compare(b.Sequence, a.Sequence), b.CreatedAt.Compare(a.CreatedAt))
}

// ReadMarker returns the ID of the checkpoint that an unfinished restore must end on, or "" if there is none.
// While there is one the data may be half written, and the agent must not start.
func ReadMarker(dir string) (string, error) {
	id, err := os.Readlink(filepath.Join(dir, MarkerName))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return id, err
}
