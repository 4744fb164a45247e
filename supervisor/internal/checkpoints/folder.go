package checkpoints

import (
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

// The mount point of a disk that is absent looks just like a new, empty folder. So the checkpoint folder carries this
// drover's ID, and the data directory remembers which folder was given it.
const (
	idName   = ".drover-id"        // in the checkpoint folder
	memoName = "checkpoint-folder" // in the data directory
)

// folderRetry is how often drover looks for a checkpoint folder that is absent.
const folderRetry = 10 * time.Second

// Folder returns where an agent's checkpoints are.
func (k *Keeper) Folder(agent string) string { return filepath.Join(k.Dir, agent) }

// CheckFolder fails unless the checkpoint folder is this drover's, or is one that it has never used. After a failure,
// drover does not know which checkpoints there are, nor whether a change is unfinished.
func (k *Keeper) CheckFolder() error { return k.openFolder(false) }

// ClaimFolder is CheckFolder for a caller that is about to write there.
func (k *Keeper) ClaimFolder() error { return k.openFolder(true) }

// openFolder is CheckFolder. With toWrite it also makes a folder that is new this drover's.
func (k *Keeper) openFolder(toWrite bool) error {
	k.folder.Lock()
	defer k.folder.Unlock()
	ours, err := k.recognize(toWrite)
	switch {
	case err != nil:
		k.folder.isRead = false
		if !k.folder.isAbsent {
			k.folder.isAbsent = true
			k.Log.Error().Err(err).Msg("the checkpoints cannot be used")
			k.changed.Notify()
		}
		for _, e := range k.Roster.All() {
			k.Roster.ShowData(e.Spec.Name, func(d *roster.Data) { d.Record = nil })
		}
		return api.Errorf(api.CheckpointFailed, "%v. If its disk is not mounted, mount it. To use the folder as it is, run `echo %s > %s`",
			err, k.Store.Instance(), filepath.Join(k.Dir, idName))
	case ours && !k.folder.isRead:
		k.folder.isRead = true
		k.remember()
		k.readFolder()
	}
	k.folder.isAbsent = false
	return nil
}

func (k *Keeper) folderIsAbsent() bool {
	k.folder.Lock()
	defer k.folder.Unlock()
	return k.folder.isAbsent
}

// recognize reports whether the folder is this drover's. With no error and false, it is new.
func (k *Keeper) recognize(toWrite bool) (bool, error) {
	text, err := os.ReadFile(filepath.Join(k.Dir, idName))
	switch id := strings.TrimSpace(string(text)); {
	case id == k.Store.Instance():
		return true, nil
	case id != "":
		return false, fmt.Errorf("the checkpoint folder %s belongs to another drover", k.Dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return false, fmt.Errorf("the checkpoint folder cannot be read: %w", err)
	}
	absent := fmt.Errorf("the checkpoint folder %s lacks this drover's ID, so it is not the one that holds the checkpoints", k.Dir)
	memo, _ := os.ReadFile(filepath.Join(k.DataDir, memoName)) // without one, the store is asked
	switch {
	case k.folder.hadID || k.DataDir != "" && string(memo) == k.Dir:
		return false, absent
	case len(k.agentFolders()) > 0: // an earlier release made it, and gave it no ID
		_ = k.writeID() // on a full disk it is adopted again next time
		return true, nil
	case slices.ContainsFunc(k.Roster.All(), func(e roster.Entry) bool { return e.Unproven != nil || e.Open != nil }):
		return false, absent
	case len(memo) == 0 && slices.ContainsFunc(k.Roster.All(), hasHadCheckpoints) && !k.isNewBesideStore():
		return false, absent
	case !toWrite:
		return false, nil
	}
	return true, k.writeID()
}

// isNewBesideStore reports whether the folder would be made in the data directory, so that no disk can be missing.
func (k *Keeper) isNewBesideStore() bool {
	_, err := os.Lstat(k.Dir)
	return errors.Is(err, fs.ErrNotExist) && filepath.Dir(k.Dir) == k.DataDir
}

func hasHadCheckpoints(e roster.Entry) bool {
	return e.Restored != nil || e.Previous != nil && e.Previous.Checkpoint != ""
}

func (k *Keeper) writeID() error {
	if err := os.MkdirAll(k.Dir, 0o700); err != nil {
		return err
	}
	return writeSynced(filepath.Join(k.Dir, idName), k.Store.Instance()+"\n")
}

// remember notes which folder has the ID, if one has.
func (k *Keeper) remember() {
	if id, _ := os.ReadFile(filepath.Join(k.Dir, idName)); len(id) == 0 {
		return
	}
	k.folder.hadID = true
	memo := filepath.Join(k.DataDir, memoName)
	if old, _ := os.ReadFile(memo); k.DataDir != "" && string(old) != k.Dir {
		if err := writeSynced(memo, k.Dir); err != nil {
			k.Log.Warn().Err(err).Msg("the checkpoint folder's place cannot be noted")
		}
	}
}

func writeSynced(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// agentFolders returns the folders that drover made: those of its agents, and those that a removed one left checkpoints in.
func (k *Keeper) agentFolders() (agents []string) {
	folders, _ := os.ReadDir(k.Dir) // each call that needs one of them reports the error
	for _, folder := range folders {
		if _, known := k.Roster.Get(folder.Name()); folder.IsDir() && (known || folder.Name() == backupFolder || tree.HoldsAny(k.Folder(folder.Name()))) {
			agents = append(agents, folder.Name())
		}
	}
	return agents
}

// readFolder reads which agents have checkpoints, and which have an open record.
func (k *Keeper) readFolder() {
	agents := k.agentFolders()
	folders, _ := os.ReadDir(k.Dir) // as in agentFolders
	k.mu.Lock()
	for _, folder := range folders {
		// An agent's first worker starts before the agent is stored. Looking for it touches nothing in the folder.
		agent := folder.Name()
		if k.workers[agent] == nil && (slices.Contains(agents, agent) || tree.HoldsOnlyUnfinished(k.Folder(agent))) {
			k.strays[agent], k.recheck[agent] = true, time.Now().Add(lateWorker)
		}
	}
	for _, agent := range agents {
		k.upkeepDue[agent] = ""
	}
	k.mu.Unlock()
	for _, e := range k.Roster.All() {
		k.Roster.ShowData(e.Spec.Name, func(d *roster.Data) { d.HasCheckpoints = false })
	}
	for _, agent := range agents {
		k.showFolder(agent)
	}
	if err := k.readRecords(); err != nil {
		k.Log.Error().Err(err).Msg("the record of a change cannot be read")
	}
	k.changed.Notify()
}

// showFolder tells the roster that the agent has a folder, and of a marker that format 2 left there.
func (k *Keeper) showFolder(agent string) {
	marker, err := tree.ReadMarker(k.Folder(agent))
	if err != nil {
		k.Log.Error().Err(err).Str("agent", agent).Msg("its checkpoints cannot be read")
	}
	k.Roster.ShowData(agent, func(d *roster.Data) { d.HasCheckpoints, d.Marker = true, marker })
}
