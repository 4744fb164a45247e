package roster

import (
	"time"

	"github.com/drover/drover/supervisor/internal/verdict"
)

// Probation is the time after its gate for which the good revision is watched.
type Probation struct {
	Since     time.Time       `json:"since"`
	Until     time.Time       `json:"until"`
	Operation string          `json:"operation"`         // that brought the revision
	Service   bool            `json:"service,omitempty"` // the revision replaced a service, so it must not end as a job does
	Failed    verdict.Verdict `json:"failed,omitzero"`

	Back    Revision  `json:"back,omitzero"`     // the one before the revision on trial
	SeenAt  time.Time `json:"seen_at,omitzero"`  // up to when the time for which it was not seen to run is in Until
	Rewinds bool      `json:"rewinds,omitempty"` // Back has failed on the present data, so the second try is owed
}

// Move is the agent's last change of container, stored for its operation to report.
type Move struct {
	Operation  string `json:"operation"`
	From       string `json:"from,omitempty"` // a version
	To         string `json:"to"`
	Checkpoint string `json:"checkpoint,omitempty"` // the one that was taken
}
