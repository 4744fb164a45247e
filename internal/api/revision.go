package api

import (
	"cmp"
	"time"
)

// Revision is an image with a spec, as one agent ran or tried it.
type Revision struct {
	Number    int        `json:"number"`
	Image     string     `json:"image"`
	ImageID   string     `json:"image_id"`
	Version   string     `json:"version"` // its tag or, where the revision before had the same, its version label or short digest
	Digest    string     `json:"digest"`  // empty if the image came from no registry
	Changed   []string   `json:"changed"` // the keys that differ from the revision before, without their values
	Actor     string     `json:"actor"`   // empty where it is not known
	Operation string     `json:"operation"`
	CreatedAt *time.Time `json:"created_at"`
	Ended     Ending     `json:"ended"`
	EndedAt   *time.Time `json:"ended_at"`
	// Checkpoint holds the data that it last had, if that was saved and is still there.
	Checkpoint string `json:"checkpoint,omitempty"`
}

// Versions words a change as "1.4.2 → 1.4.3". It gives one version if they are equal, or the other is not known.
func Versions(from, to string) string {
	if from == "" || to == "" || from == to {
		return cmp.Or(to, from)
	}
	return from + " → " + to
}

// Ending is how a revision ended.
type Ending string

// The endings.
const (
	EndCurrent         Ending = "current" // it is still in use
	EndReplaced        Ending = "replaced"
	EndRolledBack      Ending = "rolled_back"
	EndFailedGate      Ending = "failed_gate"
	EndFailedProbation Ending = "failed_probation"
)

// KeptOutput is the last output of a container that has been replaced.
type KeptOutput struct {
	Previous    int       `json:"previous"` // 1 for the one that was replaced last; as LogQuery.Previous
	ContainerID string    `json:"container_id"`
	Version     string    `json:"version"`
	ReplacedAt  time.Time `json:"replaced_at"`
	Bytes       int64     `json:"bytes"`
}

// KindProbation is the rollback of a revision that failed its probation.
const KindProbation Kind = "probation"

// Planned is the outcome of a rollback's dry run.
const Planned Outcome = "planned"

// ActionProbation is the audit entry of the end of a revision's probation. Its outcomes are ended and failed.
const ActionProbation = "probation_end"

// AttentionStillDrained means that an agent's undrain command keeps failing, so it may take no work.
const AttentionStillDrained = "still_drained"
