package checkpoints

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

// recordsName is the folder, in the checkpoint folder, with a file ID.PHASE for each open record.
const recordsName = ".changes"

func (k *Keeper) recordPath(r *roster.Record) string {
	return filepath.Join(k.Dir, recordsName, r.ID+"."+string(r.Phase))
}

// OpenRecord opens a record. It needs room on the disk.
func (k *Keeper) OpenRecord(r roster.Record) error {
	if err := k.openFolder(true); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(k.Dir, recordsName), 0o700), syncFolder(k.Dir)); err != nil {
		return unwritten(err)
	}
	if err := k.WriteRecord(r); err != nil {
		return err
	}
	return k.syncRecords(&r)
}

// WriteRecord replaces what an open record says. That is on the disk with its next phase: agents are down meanwhile,
// and OLD needs none of it. It needs room on the disk.
func (k *Keeper) WriteRecord(r roster.Record) error {
	draft := filepath.Join(k.Dir, recordsName, r.ID)
	text, err := json.Marshal(r)
	if err == nil {
		err = writeSynced(draft, string(text))
	}
	if err == nil {
		err = os.Rename(draft, k.recordPath(&r))
	}
	if err != nil {
		_ = os.Remove(draft) // it counts for nothing, and may not be there
		return unwritten(cmp.Or(k.CheckFolder(), err))
	}
	r.Seen = cmp.Or(r.Seen, time.Now())
	k.stamp(&r)
	return nil
}

func unwritten(err error) error {
	return api.Errorf(api.CheckpointFailed, "the record of this change cannot be written: %v", err)
}

// EnterPhase changes a record's phase. It needs no room.
func (k *Keeper) EnterPhase(r *roster.Record, phase roster.Phase) error {
	return cmp.Or(k.touch(r, func(roster.Phase) roster.Phase { return phase }), k.syncRecords(r))
}

// SawRecord notes that drover sees the record's new containers.
func (k *Keeper) SawRecord(r *roster.Record) {
	_ = k.touch(r, func(now roster.Phase) roster.Phase { return now }) // an earlier time only makes a rewind less likely
}

// LostSight notes that the new containers, if they are still on trial, have worked while drover was not looking.
func (k *Keeper) LostSight(r *roster.Record) {
	_ = k.touch(r, func(now roster.Phase) roster.Phase { // if this fails, so does whatever would rewind
		if now == roster.New {
			return roster.Unwatched
		}
		return now
	})
}

// touch gives a record the present time, and the phase that follows from the one that it has by now: its members' gates
// run at once.
func (k *Keeper) touch(r *roster.Record, phase func(now roster.Phase) roster.Phase) error {
	k.records.Lock()
	r = cmp.Or(k.Roster.Data(r.Members[0].Agent).Record, r)
	next := *r
	next.Phase, next.Seen = phase(r.Phase), time.Now()
	err := os.Rename(k.recordPath(r), k.recordPath(&next))
	if err == nil {
		k.stamp(&next)
	}
	k.records.Unlock()
	return k.stuck(r, err)
}

func (k *Keeper) stamp(r *roster.Record) {
	_ = os.Chtimes(k.recordPath(r), r.Seen, r.Seen) // an earlier time only makes a rewind less likely
	k.showRecord(r, r)
}

func (k *Keeper) syncRecords(r *roster.Record) error {
	return k.stuck(r, syncFolder(filepath.Join(k.Dir, recordsName)))
}

// CloseRecord removes a record.
func (k *Keeper) CloseRecord(r *roster.Record) error {
	if err := os.Remove(k.recordPath(r)); err != nil {
		return k.stuck(r, err)
	}
	k.showRecord(r, nil)
	for _, m := range r.Members {
		k.scheduleUpkeep(m.Agent, r.Operation)
	}
	return k.syncRecords(r)
}

func (k *Keeper) stuck(r *roster.Record, err error) error {
	if err == nil {
		return nil
	}
	return api.Errorf(api.RestoreFailed, "%s is held back, because the record of its change cannot be kept up to date: %v",
		r.Members[0].Agent, cmp.Or(k.CheckFolder(), err))
}

func (k *Keeper) showRecord(of, now *roster.Record) {
	for _, m := range of.Members {
		k.Roster.ShowData(m.Agent, func(d *roster.Data) { d.HasCheckpoints, d.Record = true, now })
	}
}

// readRecords shows the open records. One that a person gave up while the folder was missing is removed.
func (k *Keeper) readRecords() error {
	files, err := os.ReadDir(filepath.Join(k.Dir, recordsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		id, phase, whole := strings.Cut(file.Name(), ".")
		path := filepath.Join(k.Dir, recordsName, file.Name())
		givenUp := func(e roster.Entry) bool { return e.Open != nil && *e.Open == roster.OpenRecord{ID: id, GivenUp: true} }
		if !whole || slices.ContainsFunc(k.Roster.All(), givenUp) {
			err = errors.Join(err, os.Remove(path))
			continue
		}
		r := &roster.Record{Phase: roster.Phase(phase)}
		text, unread := os.ReadFile(path)
		info, gone := file.Info()
		if damaged := cmp.Or(unread, gone, json.Unmarshal(text, r)); damaged != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, damaged))
			continue
		}
		r.Seen = info.ModTime()
		k.showRecord(r, r)
	}
	return err
}

// HasRecord reports whether the folder has a file for that record, even one that cannot be read.
func (k *Keeper) HasRecord(id string) (bool, error) {
	if err := k.CheckFolder(); err != nil {
		return false, err
	}
	files, err := os.ReadDir(filepath.Join(k.Dir, recordsName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.ContainsFunc(files, func(f fs.DirEntry) bool { return strings.HasPrefix(f.Name(), id+".") }), err
}

// SavedFor returns the checkpoint that format 2 saved before that container first started, if there is one.
func (k *Keeper) SavedFor(agent, container string) string {
	return k.find(agent, func(m tree.Manifest) bool { return m.ForContainer == container })
}

// DropMarker removes the marker by which format 2 showed an unfinished restore.
func (k *Keeper) DropMarker(agent string) error {
	if err := os.Remove(filepath.Join(k.Folder(agent), tree.MarkerName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	k.Roster.ShowData(agent, func(d *roster.Data) { d.Marker = "" })
	return nil
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
