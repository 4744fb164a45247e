package roster

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
)

// Data is what the checkpoint folder says of an agent. It is kept by name, since the folder outlives the agent.
type Data struct {
	HasCheckpoints bool    // it has a folder there
	Record         *Record // the open one that it is a member of, if any; shared, so never changed in place
	Marker         string  // of format 2: the checkpoint that an unfinished restore must end on
}

// Record describes one change with a checkpoint, from before its first container is made until it has been kept or
// undone. While it is open, only its recovery touches its members.
type Record struct {
	ID        string    `json:"id"`
	Operation string    `json:"operation"`
	Opened    time.Time `json:"opened"`
	Members   []Member  `json:"members"`             // in the order in which they start
	Displaced string    `json:"displaced,omitempty"` // in a group: the ID for the copy of what the new containers leave
	Outsiders bool      `json:"outsiders,omitempty"` // something outside the group writes its data
	Partial   bool      `json:"partial,omitempty"`   // a mount is left out of its checkpoint for its size

	Phase Phase     `json:"-"` // in its file's name, so that it can change on a full disk
	Seen  time.Time `json:"-"` // its file's time: drover's last sight of the new containers
	// StartUnsure says that drover may have asked for a start without hearing how that ended.
	StartUnsure bool `json:"-"`
}

// Phase says whose data the members have.
type Phase string

// The phases of a record.
const (
	Old       Phase = "old"       // the old containers'; no new one may run
	New       Phase = "new"       // the new containers', on trial; the old data is saved whole
	Unwatched Phase = "unwatched" // as New, and they have worked while drover was not looking
	Rewind    Phase = "rewind"    // the new containers', which are given up; the old data is to come back
	Restoring Phase = "restoring" // as Rewind, but a restore may have begun to write, so nothing may run on it
	Retreat   Phase = "retreat"   // as Rewind, but it is only to be saved, and the old containers tried on it
	Kept      Phase = "kept"      // the new containers', for good
)

// Member is one agent's part in a record.
type Member struct {
	Agent      string `json:"agent"`
	Old        string `json:"old,omitempty"`        // its container before, if it had one
	New        string `json:"new,omitempty"`        // set with Checkpoint, once the save is whole
	Checkpoint string `json:"checkpoint,omitempty"` // the data as the old container left it

	Gated     bool          `json:"gated,omitempty"` // the new container is to be started and gated
	MayExit   bool          `json:"may_exit,omitempty"`
	MinUptime time.Duration `json:"min_uptime,omitempty"`
	Loads     string        `json:"loads,omitempty"`    // the checkpoint that is written over the data first
	Advances  bool          `json:"advances,omitempty"` // it moves on from a revision of drover's own
	Asked     bool          `json:"asked,omitempty"`    // its spec asks for checkpoints

	// In a group:
	Wave     int  `json:"wave,omitempty"`
	Keeps    bool `json:"keeps,omitempty"`   // it keeps its container, which is both Old and New
	NoData   bool `json:"no_data,omitempty"` // no part of the checkpoint is in its folder
	Database bool `json:"database,omitempty"`
	MustEnd  bool `json:"must_end,omitempty"` // it is a job that another member waits for
}

// Member returns that agent's part. The record must have one.
func (r *Record) Member(agent string) Member {
	return r.Members[slices.IndexFunc(r.Members, func(m Member) bool { return m.Agent == agent })]
}

// OpenRecord is the store's knowledge of a record, so that a missing checkpoint folder holds the agent back.
type OpenRecord struct {
	ID      string `json:"id"`
	GivenUp bool   `json:"given_up,omitempty"` // by a person, while the folder was missing; its file is yet to be removed
}

// HeldBack reports whether nothing may start the agent, because its data is half restored or is not known to be whole.
func (e Entry) HeldBack() bool {
	if e.Record != nil {
		return e.Record.Phase == Restoring
	}
	return e.Marker != "" || e.Unproven != nil || e.Open != nil && !e.Open.GivenUp
}

// Unproven is how format 2 marked data that a new container had on trial. Recovery makes a Record of it.
type Unproven struct {
	Container  string `json:"container"`
	Operation  string `json:"operation"`
	Checkpoint string `json:"checkpoint"` // the data as it was before
}

// Restored is the last restore of the agent's data. Like a Failure, it is stored for its operation to report.
type Restored struct {
	Operation string `json:"operation"`
	api.Restored
}

// Data returns what was last shown of an agent's checkpoint folder.
func (r *Roster) Data(name string) Data {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data[name]
}

// ShowData publishes a change in what the checkpoint folder says of an agent.
func (r *Roster) ShowData(name string, edit func(*Data)) {
	r.mu.Lock()
	before := r.data[name]
	now := before
	edit(&now)
	r.data[name] = now
	r.mu.Unlock()
	if now != before {
		r.NotifyOf(name)
	}
}

// Agents returns the names of the members. It accepts nil.
func (r *Record) Agents() (names []string) {
	if r != nil {
		for _, m := range r.Members {
			names = append(names, m.Agent)
		}
	}
	return names
}
