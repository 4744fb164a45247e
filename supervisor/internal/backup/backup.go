// Package backup copies a whole host into one archive, and brings it back on another.
//
// A backup copies the data into the checkpoint folder, pausing only the agents that write each part, and then streams
// those copies with the database and the images that no registry has. A restore has two steps. With the server stopped,
// Stage checks the archive and keeps it in the data directory, and the database that replaces the old one says so. The
// server then fills the mounts from it, before it starts any agent.
package backup

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/core"
)

// The one bucket has a record of each of these types.
const (
	bucket   = "backup.state"
	facts    = store.Bucket[record](bucket)
	restores = store.Bucket[restore](bucket)

	factsKey   = "backups"
	restoreKey = "restore"
)

// record is what is known of the backups so far.
type record struct {
	LastWhole time.Time `json:"last_whole,omitzero"` // when it was taken
	Schedule  string    `json:"schedule,omitempty"`  // the one that the rest is about
	Tried     time.Time `json:"tried,omitzero"`      // when its last backup that ended began; before any, when it was set
	Failure   string    `json:"failure,omitempty"`   // of that backup
}

// Engine is what backups ask of Docker.
type Engine interface {
	Image(ctx context.Context, ref string) (engine.Image, error)
	SaveImage(ctx context.Context, id string) (io.ReadCloser, error)
	LoadImage(ctx context.Context, saved io.Reader) (id string, err error)
	Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error
	Tag(ctx context.Context, imageID, ref string) error
}

// Registries is what backups ask of the registries of images.
type Registries interface {
	Confirm(ctx context.Context, pinned string, logins api.Credentials) error
}

// Backups takes a drover's backups, and finishes its restore.
type Backups struct {
	core.Core
	engine   Engine
	data     *checkpoints.Keeper
	remote   Registries
	schedule *Schedule     // nil for none
	filling  chan struct{} // held while a restore is worked on

	writing  sync.Mutex // keeps the store's records in the order of those below; taken before mu
	mu       sync.Mutex
	record   record
	sent     []time.Time // the last backups that went whole to a client
	restore  restore
	failures map[string]error // by a mount's section, or by imageOf
}

// Open reads what is known of earlier backups, and what is left of a restore. schedule may be nil.
func Open(c core.Core, eng Engine, data *checkpoints.Keeper, remote Registries, schedule *Schedule) (*Backups, error) {
	b := &Backups{Core: c, engine: eng, data: data, remote: remote, schedule: schedule, filling: make(chan struct{}, 1), failures: map[string]error{}}
	err := c.Store.View(func(tx *store.Tx) (err error) {
		if b.record, _, err = facts.Get(tx, factsKey); err == nil {
			b.restore, _, err = restores.Get(tx, restoreKey)
		}
		return err
	})
	return b, err
}

// Start begins to finish a restore, and to keep to the schedule.
func (b *Backups) Start() {
	b.startRestore()
	b.startSchedule()
}

// Status says how old the last whole backup is, and how a restore stands.
func (b *Backups) Status() api.BackupStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := api.BackupStatus{Restore: b.describeRestore()}
	if !b.record.LastWhole.IsZero() {
		status.LastWhole = new(b.record.LastWhole)
	}
	if b.schedule != nil {
		status.Next, status.Error = new(b.schedule.times.Next(time.Now()).UTC()), b.record.Failure
	}
	return status
}

// edit changes the record and returns it. While the store is failing, the write waits in memory.
func (b *Backups) edit(change func(*record)) record {
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	before := b.record
	change(&b.record)
	now := b.record
	b.mu.Unlock()
	if now != before {
		b.hold(func(tx *store.Tx) error { return facts.Put(tx, factsKey, now) })
	}
	return now
}

func (b *Backups) hold(write func(*store.Tx) error) {
	if _, err := b.Store.UpdateOrHold(write); err != nil {
		b.Log.Error().Err(err).Msg("the state of backups cannot be recorded")
	}
}
