// Package archive is the format of a backup with data: one tar stream, from which a host can be rebuilt.
//
// Each folder at its top is a section:
//
//	drover-backup/contents.json   the Contents
//	database/drover.db
//	volume-NAME-HASH/data         the copy of a volume
//	path-NAME-HASH/data           the copy of a folder or a file of the host
//	image-ID/                     what `docker save` writes
//	checksums                     a line for each section
//
// A checksum is the XXH64 of all bytes after the section's header, up to and including the next one. It shows damage
// by accident, not by design. No name depends on the time, so data that has not changed gives the same bytes again.
package archive

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/drover/drover/internal/spec"
)

// The names that every archive has.
const (
	firstSection    = "drover-backup"
	contentsName    = firstSection + "/contents.json"
	DatabaseSection = "database"
	checksumsName   = "checksums"
)

// version rises when an older drover would misread an archive.
const version = 1

// blockSize is tar's. A section's header takes one block.
const blockSize = 512

// Contents says what an archive holds.
type Contents struct {
	Version int       `json:"version"`
	TakenAt time.Time `json:"taken_at"` // no data in it is older
	Agents  []Agent   `json:"agents"`
	Mounts  []Mount   `json:"mounts"`
	Images  []string  `json:"images"` // the IDs of those that no registry has
	LeftOut []LeftOut `json:"left_out"`
}

// Agent is an agent as it was when its data was copied. The database is copied later, and may be a release ahead.
type Agent struct {
	Name   string          `json:"name"`
	Up     bool            `json:"up"`
	Tagged bool            `json:"tagged"` // its spec's tag named the image that it ran
	Record json.RawMessage `json:"record"`
}

// Mount is a volume, or a folder or a file of the host.
type Mount struct {
	Name    string   `json:"name"` // the volume's, or an absolute path
	Section string   `json:"section"`
	IsFile  bool     `json:"is_file,omitempty"`
	Bytes   int64    `json:"bytes"`
	Agents  []string `json:"agents"`            // those that mount it
	Written bool     `json:"written,omitempty"` // by one of them
	LinkTo  string   `json:"link_to,omitempty"` // the path in another mount that it leads to; its own copy serves if no link can be made

	// How a volume is made, if a Compose file defines it.
	Project    string                `json:"project,omitempty"`
	Key        string                `json:"key,omitempty"`
	Definition spec.VolumeDefinition `json:"definition,omitzero"`
}

// OnHost reports whether the mount is a path of the host.
func (m Mount) OnHost() bool { return path.IsAbs(m.Name) }

func (m Mount) String() string {
	if m.OnHost() {
		return m.Name
	}
	return "the volume " + m.Name
}

// LeftOut is something that an agent mounts, and the archive lacks.
type LeftOut struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

func (l LeftOut) String() string { return l.Name + " is left out: " + l.Reason }

var (
	notInSection = regexp.MustCompile(`[^\w]+`)
	sectionName  = regexp.MustCompile(`^[\w-]{1,90}$`)
)

// MountSection names the section of a volume or a path.
func MountSection(name string) string {
	kind := "volume"
	if path.IsAbs(name) {
		kind = "path"
	}
	stem := strings.Trim(notInSection.ReplaceAllString(name, "-"), "-")
	return fmt.Sprintf("%s-%.48s-%016x", kind, stem, xxhash.Sum64String(name))
}

// ImageSection names the section of an image.
func ImageSection(id string) string { return "image-" + strings.TrimPrefix(id, "sha256:") }

// sections lists those that follow the first, in order.
func (c Contents) sections() []string {
	names := []string{DatabaseSection}
	for _, m := range c.Mounts {
		names = append(names, m.Section)
	}
	for _, id := range c.Images {
		names = append(names, ImageSection(id))
	}
	return names
}

func checksumLine(list []byte, section string, sum *xxhash.Digest) []byte {
	return fmt.Appendf(list, "%016x  %s\n", sum.Sum64(), section)
}
