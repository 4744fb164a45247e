package tree

import (
	"errors"
	"slices"
)

// The errors that callers tell apart, with errors.Is.
var (
	ErrNoRoom   = errors.New("not enough room on the disk")
	ErrTooLarge = errors.New("the data is larger than max_size")
	ErrTooDeep  = errors.New("the folders are nested too deeply")
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("it is there already")
	// ErrDamaged completes "checkpoint ID". A restore that fails with it has written nothing.
	ErrDamaged    = errors.New("is damaged")
	ErrBadArchive = errors.New("the archive is not a whole export of a checkpoint")
	// ErrReplaced means that a bind was replaced on the host after the worker began. A new worker sees the new one.
	ErrReplaced = errors.New("it was replaced or removed on the host meanwhile")
	// ErrWorkerGone means that the connection broke, so the call may have been done in whole, in part or not at all.
	ErrWorkerGone = errors.New("the checkpoint worker is gone")
)

// The capabilities that a worker running as root needs, with all others dropped. It also needs /proc.
var (
	// CapsToRead is for all calls but those below, and for a dry run of Restore.
	CapsToRead = []string{"DAC_OVERRIDE"}
	// CapsToRemove is for Remove and Sweep too, which meet sticky folders.
	CapsToRemove = []string{"DAC_OVERRIDE", "FOWNER"}
	// CapsToCopy is for saving and importing too, which set owners, setgid bits and file capabilities.
	CapsToCopy = []string{"DAC_OVERRIDE", "FOWNER", "CHOWN", "FSETID", "SETFCAP"}
	// CapsToRestore is for Restore too, which holds back other writers of a file while it rewrites it. Only Restore
	// needs its sources to be writable.
	CapsToRestore = slices.Concat(CapsToCopy, []string{"LEASE"})
)

// CapForTrusted is the capability without which Linux hides trusted.* attributes, so that no call sees or changes them.
const CapForTrusted = "SYS_ADMIN"

// DefaultReserve is the room that a save leaves on the disk, for drover's store.
const DefaultReserve = 256 << 20

// LastReserve is the room that is left even by the copy of data that a restore is about to replace.
const LastReserve = 8 << 20

// How many changes, and how many problems or other paths, a result lists.
const (
	defaultLimit   = 1000
	problemsListed = 20
)

// SaveRequest says what to save.
type SaveRequest struct {
	Mounts []Mount
	// Exclude holds patterns as in .gitignore. One with a slash is anchored at each mount and at each of its Paths,
	// and may also be a whole path in the agent's container.
	Exclude []string
	MaxSize int64 // the limit on Manifest.Bytes; 0 means none
	Reserve int64 // the bytes to leave free; 0 means DefaultReserve
	// WillStop says that the agent is stopped between the passes, and not just paused. As it stops, a database writes
	// what it has held back. So the first pass copies its large files even if it could link them, which lets the
	// second pass patch the copy instead of copying the whole file while the agent is down.
	WillStop bool
	// Scratch says that the checkpoint is only made to be packed, so it is not synced.
	Scratch bool
	// LinkTo, for a scratch checkpoint, names the folders beside this one to whose checkpoints it may link.
	LinkTo []string
}

// PackRequest says which copy to write as tar entries.
type PackRequest struct {
	ID      string
	Source  string // its name
	Section string // the entries are SECTION/data and what is under it
	// Pipe names a FIFO in the checkpoint folder that the client has open. The entries go there, since the engine takes
	// several times as long to pass them on. A worker that shares no kernel with the client cannot open it, and sends them.
	Pipe string
}

// FillRequest says where to unpack what [Client.Pack] wrote.
type FillRequest struct {
	Section string
	At      string   // a folder in the worker's container
	Below   []string // the names that lead from there to the place to fill; none of them may be a link
	IsFile  bool
	LinkTo  string // the place becomes a link to this path instead, unless something is in the way
}

// Estimate is the size of a save that has not been made.
type Estimate struct {
	Bytes      map[string]int64 // by the name of each source
	Free, Disk int64            // the free bytes of the checkpoint folder's disk, and all of them
}

// RestoreRequest says what to restore.
type RestoreRequest struct {
	ID string
	// Mounts are matched to the checkpoint's sources by Name. Only what both of them cover is touched.
	Mounts  []Mount
	Paths   []string // restore only these paths in the agent's container, each of which the checkpoint must hold
	Exclude []string // today's patterns, which apply in addition to the stored ones
	Skip    []string // the names of sources to leave alone
	DryRun  bool     // report, but write nothing
	Limit   int      // how many changes to list; 0 means defaultLimit

	// Held names the checkpoints that may hold the live data already, such as its displaced copy. An entry that none of
	// them holds is saved to a partial checkpoint just before it is replaced.
	Held []string
	// Displaced describes that partial checkpoint. Its reason is always displaced.
	Displaced Info
	// MayLose names the sources in which an entry is replaced even with no room to save it. In any other the restore
	// leaves the entry, and fails with [ErrNoRoom].
	MayLose []string
	Reserve int64 // the bytes that the partial checkpoint leaves free; 0 means LastReserve
}

// RestoreResult says what a restore did. Added counts what it brought back, and Removed what it deleted.
type RestoreResult struct {
	Changes
	Untouched    bool // it failed before its first write
	WrittenBytes int64
	Restored     []Source
	Skipped      []Source // named in Skip
	Missing      []Source // in the checkpoint, but not among the mounts
	// Blocked counts saved files that did not come back, since a folder of that name holds something to leave alone.
	Blocked int64
	Deleted Paths    // the files among Removed
	Busy    Paths    // left as they are, since another program was writing them
	Partial []string // the IDs of the partial checkpoints that it made
	Lost    int64    // the entries that it replaced without a copy, as MayLose allows

	// Of what was there when the checkpoint was taken, and is excluded:
	ExcludedGone    Paths // is no longer there
	ExcludedReowned Paths // had got another owner, and has the old one back
	ExcludedClosed  Paths // has lost some of its read permissions
}

// Paths counts paths in the agent's container, and lists the first ones. The agent chose them.
type Paths struct {
	List  []string
	Count int64
}

func (p *Paths) add(path string) {
	if p.Count++; len(p.List) < defaultLimit && len(path) <= maxPathListed {
		p.List = append(p.List, path)
	}
}

// maxPathListed is the longest path that Linux accepts.
const maxPathListed = 4096

// VerifyResult says what reading all of a checkpoint found.
type VerifyResult struct {
	Files, Bytes int64
	Unsummed     int64    // the files that have no checksum to compare with
	Damaged      int64    // how many problems there are
	Problems     []string // the first ones, in words
}

// ImportRequest says what to do with an archive.
type ImportRequest struct {
	// Sources are the agent's. Each takes the copy that was saved from its Target, unless the archive has one of its Name.
	Sources []Source
	Reserve int64 // the bytes to leave free; 0 means DefaultReserve
}

// DiffRequest says what to compare.
type DiffRequest struct {
	ID      string
	To      string   // a second checkpoint, or "" for the live data
	Mounts  []Mount  // the live data
	Exclude []string // today's patterns, which apply in addition to the stored ones
	Limit   int      // how many changes to list; 0 means defaultLimit
}

// DiffResult says what happened to the data since a checkpoint.
type DiffResult struct {
	Changes
	NotCompared []Source // on one side only
	Databases   []string // the names of the sources in which a SQLite database differs
}

// Changes counts every difference, and lists the first ones.
type Changes struct {
	List                     []Change
	Added, Removed, Modified int64
}

// Change is one difference. A folder counts as modified for its owner, mode or extended attributes, but not its time.
type Change struct {
	Path    string // in the agent's container; the agent chose it, so it may hold any byte but NUL
	Action  Action
	Kind    Kind  // what it is now, or was if it is removed
	OldSize int64 // of a file
	NewSize int64
}

// Action is what happened to a path.
type Action string

// The actions.
const (
	Added    Action = "added"
	Removed  Action = "removed"
	Modified Action = "modified"
)

// Kind is what a path names.
type Kind string

// The kinds. Sockets and devices are never saved.
const (
	KindFile    Kind = "file"
	KindFolder  Kind = "folder"
	KindSymlink Kind = "symlink"
	KindFIFO    Kind = "fifo"
	KindOther   Kind = "other"
)

// Progress is how much a call has gone through so far. Short calls report none.
type Progress struct {
	Files int64
	Bytes int64 // copied or compared
}
