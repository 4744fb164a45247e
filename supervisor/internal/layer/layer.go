// Package layer keeps the files that a container has added or changed outside its volumes, which go with it when it is
// replaced, and puts them into a new container. They come from the engine as archives, so no worker is needed.
//
// To a user they are part of the checkpoint of the same ID or, where there is none, a checkpoint by themselves.
// An agent's checkpoint folder holds them as:
//
//	outside/ID/outside.json   the Set
//	outside/ID/files.tar      each folder before what is in it
//
// The agent chose every name and byte. So nothing is ever unpacked on the host, and only the engine writes a file.
package layer

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	folderName   = "outside"
	manifestName = "outside.json"
	archiveName  = "files.tar"
	tempPrefix   = ".tmp-"
	keptOfEach   = 3 // of a reason, beyond those that something needs
)

// Engine is what layers ask of Docker.
type Engine interface {
	Inspect(ctx context.Context, id string) (engine.Container, error)
	Diff(ctx context.Context, id string) ([]string, error)
	Archive(ctx context.Context, id, path string) (io.ReadCloser, error)
	Unpack(ctx context.Context, id string, archive io.Reader) error
	MountPoints(ctx context.Context, id string) ([]string, error)
}

// Keeper adds the files outside volumes to the checkpoints of all agents.
type Keeper struct {
	*checkpoints.Keeper
	engine Engine
	temp   string // begins the names of this process's unfinished sets
}

// New reads nothing.
func New(data *checkpoints.Keeper, eng Engine) *Keeper {
	return &Keeper{Keeper: data, engine: eng, temp: tempPrefix + rand.Text()[:8] + "-"}
}

// Set describes the files that were kept of one container.
type Set struct {
	ID        string      `json:"id"`
	CreatedAt time.Time   `json:"created_at"`
	Reason    tree.Reason `json:"reason"`
	Kept      bool        `json:"kept,omitempty"` // it stays until it is removed
	Operation string      `json:"operation,omitempty"`
	Container string      `json:"container,omitempty"`
	Image     string      `json:"image,omitempty"`
	Revision  roster.Key  `json:"revision,omitzero"` // what the container was made from, unless it failed
	Contents
	Notes []string `json:"notes,omitempty"` // for its operation's result
}

// Contents sums up an archive.
type Contents struct {
	Files int64  `json:"files"` // everything but folders
	Bytes int64  `json:"bytes"`
	Sum   uint64 `json:"sum,string"` // of each entry's checksum
}

// Applies reports whether an agent's files are kept.
func Applies(s spec.Spec) bool {
	return !s.IsGateway() && (s.Allows("checkpoint") || s.Settings.Checkpoint != nil)
}

func (k *Keeper) folder(agent string) string { return filepath.Join(k.Folder(agent), folderName) }

// Find returns the set of that ID, if the agent has one that can be read.
func (k *Keeper) Find(agent, id string) (s Set, found bool) {
	if !tree.IsID(id) {
		return s, false
	}
	text, err := os.ReadFile(filepath.Join(k.folder(agent), id, manifestName))
	found = err == nil && json.Unmarshal(text, &s) == nil
	s.ID = id
	return s, found
}

// sets returns an agent's, newest first, and the IDs of those that cannot be read.
func (k *Keeper) sets(agent string) (sets []Set, damaged []string) {
	ids, _ := tree.IDs(k.folder(agent)) // whatever needs the folder reports that
	for _, id := range ids {
		if s, found := k.Find(agent, id); found {
			sets = append(sets, s)
		} else {
			damaged = append(damaged, id)
		}
	}
	slices.SortFunc(sets, func(a, b Set) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return sets, damaged
}

// Of returns the files that a revision last had: those of its checkpoint or, without one, of its last container.
func (k *Keeper) Of(agent string, r roster.Revision) (Set, bool) {
	if r.Checkpoint != "" {
		return k.Find(agent, r.Checkpoint)
	}
	sets, _ := k.sets(agent)
	i := slices.IndexFunc(sets, func(s Set) bool { return s.Revision == r.Key })
	if e, known := k.Roster.Get(agent); i < 0 && known && e.Good != nil && e.Good.Image != r.Image { // only the image goes back
		i = slices.IndexFunc(sets, func(s Set) bool { return s.Revision.Image == r.Image })
	}
	if i < 0 {
		return Set{}, false
	}
	return sets[i], true
}

// Notes returns what an operation has to say of the files that it kept.
func (k *Keeper) Notes(agent, operation string) (notes []string) {
	sets, _ := k.sets(agent)
	for _, s := range sets {
		if s.Operation == operation {
			notes = append(notes, s.Notes...)
		}
	}
	return notes
}

// begin makes the folder in which a set is built, and removes those that an earlier process left unfinished.
func (k *Keeper) begin(agent string) (string, error) {
	folder := k.folder(agent)
	if err := k.ClaimFolder(); err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(folder)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), tempPrefix) && !strings.HasPrefix(e.Name(), k.temp) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, e.Name())))
		}
	}
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(folder, k.temp)
}

// publish makes a set whole by one rename, and returns once that is on disk.
func (k *Keeper) publish(agent, temp string, s Set) error {
	text, err := json.Marshal(s)
	if err == nil {
		err = os.WriteFile(filepath.Join(temp, manifestName), text, 0o600)
	}
	if err == nil {
		err = syncAll(filepath.Join(temp, manifestName), filepath.Join(temp, archiveName), temp)
	}
	if err == nil {
		err = os.Rename(temp, filepath.Join(k.folder(agent), s.ID))
	}
	if err != nil {
		return err
	}
	return syncAll(k.folder(agent), k.Folder(agent), k.Dir)
}

func syncAll(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// remove renames a set first, so that a cut leaves no half of one.
func (k *Keeper) remove(agent, id string) error {
	doomed := filepath.Join(k.folder(agent), k.temp+id)
	if err := os.Rename(filepath.Join(k.folder(agent), id), doomed); err != nil {
		return err
	}
	return os.RemoveAll(doomed)
}

// expire keeps the newest sets of each reason, those of a checkpoint that is still there, and those that a rollback needs.
func (k *Keeper) expire(agent string) (err error) {
	needed := map[string]bool{}
	if e, known := k.Roster.Get(agent); known {
		for _, r := range e.Revisions() {
			s, _ := k.Of(agent, *r)
			needed[s.ID] = true
		}
	}
	sets, _ := k.sets(agent)
	seen := map[tree.Reason]int{}
	for _, s := range sets {
		if s.Kept {
			continue
		}
		if seen[s.Reason]++; seen[s.Reason] > keptOfEach && !needed[s.ID] && !k.HasVolumes(agent, s.ID) {
			err = errors.Join(err, k.remove(agent, s.ID))
		}
	}
	return err
}

// HasVolumes reports whether there is, or may be, a checkpoint of volumes with that ID: the agent's own, or its group's.
func (k *Keeper) HasVolumes(agent, id string) bool {
	_, err := k.Parts(agent, id)
	return api.CodeOf(err) != api.NotFound || k.hasPart(agent, id)
}

// hasPart reports whether the agent's own volumes are in that checkpoint.
func (k *Keeper) hasPart(agent, id string) bool {
	_, err := k.Get(agent, id)
	return api.CodeOf(err) != api.NotFound
}
