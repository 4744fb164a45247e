// Package verdict says how a container fared in a gate or a probation. A verdict is stored as a value, and is put into
// words only for a result, an attention or a notice.
package verdict

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/supervisor/internal/command"
)

// Kind is what was seen. Its value is stored.
type Kind string

// The ways to fail.
const (
	Exited      Kind = "exited"
	OutOfMemory Kind = "out_of_memory"
	CannotStart Kind = "cannot_start"
	PortInUse   Kind = "port_in_use"
	NeverReady  Kind = "never_ready"
	Unhealthy   Kind = "unhealthy"
	NoCheck     Kind = "no_check"
	NoProbe     Kind = "no_probe"
	ProbeBroken Kind = "probe_broken"
	ProbeSlow   Kind = "probe_slow"
	ProbeFailed Kind = "probe_failed"

	PortClosed   Kind = "port_closed"
	LoopbackOnly Kind = "loopback_only"
	BadAnswer    Kind = "bad_answer"
	Printed      Kind = "printed"
	Untested     Kind = "untested" // a test that a setting asks for could not be made
	NeverEnded   Kind = "never_ended"
	WithGroup    Kind = "with_group" // the member that Detail names has failed
)

// What else can become of the container that comes back after a failure.
const (
	Passed      Kind = "passed"
	Gone        Kind = "gone"
	Completed   Kind = "completed"
	LeftStopped Kind = "left_stopped"
	NotStarted  Kind = "not_started"
	Interrupted Kind = "interrupted"
)

// worded is the kind of a verdict that a store of format 2 holds, as text.
const worded Kind = "worded"

// Verdict is one finding. Its zero value means that there is none.
type Verdict struct {
	Kind      Kind          `json:"kind"`
	Code      *int          `json:"code,omitempty"`      // the exit code of the container, or of its probe; or an HTTP status
	Waited    time.Duration `json:"waited,omitempty"`    // for it to be ready
	Detail    string        `json:"detail,omitempty"`    // how its health check last went, or the port, request or line
	Loops     bool          `json:"loops,omitempty"`     // the exit was one of several
	Unwatched bool          `json:"unwatched,omitempty"` // it had worked while drover was away
	Into      time.Duration `json:"into,omitempty"`      // how far into its probation, or its unwatched time; zero in a gate
	Ran       time.Duration `json:"ran,omitempty"`       // before it ended in a gate, if that is known
	Job       bool          `json:"job,omitempty"`       // of an exit with code 0: its spec says that it is a job
	Restarts  bool          `json:"restarts,omitempty"`  // and whether its restart policy would start it again
}

// UnmarshalJSON also reads the plain text of format 2.
func (v *Verdict) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		v.Kind = worded
		return json.Unmarshal(data, &v.Detail)
	}
	type fields Verdict
	return json.Unmarshal(data, (*fields)(v))
}

// Exit is the verdict on a container that ended with that code.
func Exit(code int, outOfMemory bool) Verdict {
	if outOfMemory {
		return Verdict{Kind: OutOfMemory, Code: &code}
	}
	return Verdict{Kind: Exited, Code: &code}
}

// Reached reports whether there is a verdict.
func (v Verdict) Reached() bool { return v.Kind != "" }

// Failed reports whether the container itself was seen to fail.
func (v Verdict) Failed() bool {
	return !slices.Contains([]Kind{"", Passed, Gone, Completed, LeftStopped, NotStarted, Interrupted, worded}, v.Kind)
}

// Down reports whether the container was seen not to run.
func (v Verdict) Down() bool {
	return slices.Contains([]Kind{Exited, OutOfMemory, CannotStart, PortInUse}, v.Kind)
}

var failures = map[Kind]string{
	Exited:      "ended",
	OutOfMemory: "ran out of memory",
	CannotStart: "could not start",
	PortInUse:   "could not start (its port or address is in use)",
	Unhealthy:   "failed its health checks",
	NoCheck:     "has a health check whose command does not exist in the image",
	NoProbe:     "has a probe whose command does not exist in the image",
	ProbeBroken: "could not run its probe",
	ProbeSlow:   "did not finish its probe within its ready_timeout",
}

// String words a failure. It completes "it …".
func (v Verdict) String() string {
	text, into := failures[v.Kind], ""
	if v.Unwatched {
		into = " after it had worked while drover was away"
	} else if v.Into > 0 {
		into = " " + v.Into.Round(time.Second).String() + " into its probation"
	} else if v.Ran >= time.Second {
		into = " after " + v.Ran.Round(time.Second).String()
	} else if v.Ran > 0 {
		into = " as it started"
	}
	switch {
	case v.Kind == worded:
		return v.Detail
	case v.Kind == NeverReady:
		text = fmt.Sprintf("did not pass its health check within %s (%s)", v.Waited, v.Detail)
	case v.Kind == PortClosed:
		text = fmt.Sprintf("did not listen on %s within %s", v.Detail, v.Waited)
	case v.Kind == LoopbackOnly:
		text = fmt.Sprintf("listened on %s only on loopback, where nothing else can reach it", v.Detail)
	case v.Kind == BadAnswer && v.Code == nil:
		text = fmt.Sprintf("did not answer %s within %s", v.Detail, v.Waited)
	case v.Kind == BadAnswer:
		text = fmt.Sprintf("still answered %s with %d after %s", v.Detail, *v.Code, v.Waited)
	case v.Kind == Printed:
		text = fmt.Sprintf("printed a line that matches %q", v.Detail)
	case v.Kind == Untested:
		text = "could not be tested as its " + v.Detail + " asks"
	case v.Kind == NeverEnded:
		text = fmt.Sprintf("did not complete within %s", v.Waited)
	case v.Kind == WithGroup:
		text = "went back with its group, because " + v.Detail + " failed"
	case v.Kind == ProbeFailed:
		text = "failed its probe, which " + command.Describe(command.ExitError(*v.Code))
	case v.Kind != Exited || v.Code == nil:
	case v.Loops:
		return fmt.Sprintf("kept crashing%s (last with exit code %d)", into, *v.Code)
	case *v.Code == 0:
		return "ended" + into + " (exit code 0)"
	default:
		return fmt.Sprintf("crashed%s (exit code %d)", into, *v.Code)
	}
	return text + into
}

// Advice is a sentence on the settings that a container which ended well in its gate may lack, or "".
func (v Verdict) Advice() string {
	switch {
	case v.Kind != Exited || v.Code == nil || *v.Code != 0 || v.Into > 0 || v.Job && !v.Restarts:
		return ""
	case v.Job:
		return "A job cannot end while its restart policy starts it again, so remove that."
	case v.Restarts:
		return "If it is meant to end, set `x-drover.job: true` and remove its restart policy."
	}
	return "If it is meant to end, set `x-drover.job: true`."
}
