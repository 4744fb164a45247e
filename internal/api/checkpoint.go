package api

import "time"

// Checkpoint is a copy of an agent's data.
type Checkpoint struct {
	ID         string    `json:"id"`
	Reason     string    `json:"reason"` // change, displaced, schedule, manual or agent
	CreatedAt  time.Time `json:"created_at"`
	Image      string    `json:"image"` // of the container that had this data
	ImageID    string    `json:"image_id"`
	Note       string    `json:"note"`
	Paths      []string  `json:"paths"` // what it covers, in the container
	Files      int64     `json:"files"`
	Bytes      int64     `json:"bytes"`
	AddedBytes int64     `json:"added_bytes"` // what it does not share with an older one
	// OutsideFiles is how many of Files were outside any volume of a container that was replaced.
	OutsideFiles int64 `json:"outside_files,omitempty"`
	Kept         bool  `json:"kept"` // it stays until it is removed
	// Partial marks a displaced copy of only the files that changed while a restore ran. Restoring it deletes nothing.
	Partial bool `json:"partial,omitempty"`
	Damaged bool `json:"damaged,omitempty"` // its manifest cannot be read, so only its ID and time are known
	// Of a group's checkpoint, whose counts are those of all its parts:
	Group []string         `json:"group,omitempty"` // the members
	Parts []CheckpointPart `json:"parts,omitempty"`
}

// BytesOnDisk is the size of all of an agent's checkpoints, with each file that they share counted once.
func BytesOnDisk(all []Checkpoint) (total int64) {
	for _, c := range all {
		total += c.AddedBytes
	}
	return total
}

// CheckpointPart is one member's data in a checkpoint of its group.
type CheckpointPart struct {
	Agent   string   `json:"agent"`
	Paths   []string `json:"paths"`
	Files   int64    `json:"files"`
	Bytes   int64    `json:"bytes"`
	Missing bool     `json:"missing,omitempty"` // it has been removed, or cannot be read
}

// CheckpointVerdict is what reading all of a checkpoint found.
type CheckpointVerdict struct {
	Checkpoint      string   `json:"checkpoint"`
	Files           int64    `json:"files"`
	Bytes           int64    `json:"bytes"`
	WithoutChecksum int64    `json:"without_checksum"` // the files that were read, but have no checksum to compare with
	Damaged         int64    `json:"damaged"`          // how many problems it has
	Problems        []string `json:"problems"`         // the first twenty
}

// CheckpointRequest is the body of POST /agents/{name}/checkpoints.
type CheckpointRequest struct {
	Note string `json:"note,omitempty"`
}

// RestoreRequest is the body of POST /agents/{name}/checkpoints/{id}/restore.
type RestoreRequest struct {
	Paths  []string `json:"paths,omitempty"` // in the container; none means all
	Force  bool     `json:"force,omitempty"`
	DryRun bool     `json:"dry_run,omitempty"`
}

// FileCounts sum up how two trees differ.
type FileCounts struct {
	Added    int64 `json:"added"`
	Removed  int64 `json:"removed"`
	Modified int64 `json:"modified"`
}

// Diff is what happened to an agent's data between a checkpoint and another, or now. It holds no content.
type Diff struct {
	From string `json:"from"`
	To   string `json:"to"` // empty for the live data
	FileCounts
	Changes     []FileChange `json:"changes"`                // the first thousand
	NotCompared []string     `json:"not_compared,omitempty"` // mounts that only one side has
}

// FileChange is one difference. The agent chose the path; one that is not UTF-8 is given as a quoted Go string.
type FileChange struct {
	Path    string `json:"path"`
	Action  string `json:"action"` // added, removed or modified
	Kind    string `json:"kind"`   // file, folder, symlink, fifo or other
	OldSize int64  `json:"old_size"`
	NewSize int64  `json:"new_size"`
}

// Restored says what a restore did to an agent's data or, in a dry run, would do.
type Restored struct {
	Checkpoint string    `json:"checkpoint"`          // what it rewound to
	Of         string    `json:"of,omitempty"`        // the member whose data it was, if the agent has none of its own in its group's checkpoint
	TakenAt    time.Time `json:"taken_at"`            // when that was taken
	Undid      Duration  `json:"undid,omitempty"`     // how much time lay between that and the rewind
	Displaced  string    `json:"displaced,omitempty"` // the checkpoint that holds what it wrote over
	FileCounts           // what it brought back, deleted and rewrote
	LeftAlone  []string  `json:"left_alone,omitempty"` // the mounts that it did not restore, as shared or gone
	Failed     bool      `json:"failed,omitempty"`     // it could not begin, or left every mount alone, and the data is as it was; Notes says why
	Spared     bool      `json:"spared,omitempty"`     // it was not tried, since the data may hold work that a rewind would lose; Failed is set too
	Incomplete bool      `json:"incomplete,omitempty"` // it was spared because the checkpoint lacks a large mount
	DryRun     bool      `json:"dry_run,omitempty"`
	Notes      []string  `json:"notes,omitempty"` // what it left alone, or could not keep
	// AlsoDisplaced are the partial checkpoints that hold what it wrote over and Displaced lacks.
	AlsoDisplaced []string `json:"also_displaced,omitempty"`
	WouldDelete   []string `json:"would_delete,omitempty"` // in a dry run: the first thousand files, named as in a FileChange
}

// Attention codes of checkpoints.
const (
	AttentionRestoreFailed    = "restore_failed"    // the data is half restored, so the agent is kept down
	AttentionCheckpointFailed = "checkpoint_failed" // the last scheduled one
	AttentionDataEmptied      = "data_emptied"      // a checkpoint found a mount empty that had data before
)

// ActionData is the audit entry of what drover did to an agent's data or checkpoints. details.name is the
// checkpoint. Its outcomes are these, and removed and failed.
const (
	ActionData   = "data"
	DataRestored = "restored"
	DataAccepted = "accepted" // a person gave up an unfinished restore
	DataExported = "exported"
	DataImported = "imported"
	DataNotKept  = "not_kept" // a replaced container's files outside volumes; details.name is that container
	DataUnpaused = "unpaused" // a checkpoint was cut off, and may have left the agent paused
)
