package attention

import (
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// RestoreFailed is an agent that is kept down on half-restored data.
func RestoreFailed(agent, operation string) api.Attention {
	return say(api.AttentionRestoreFailed, operation, "it is kept down, because a restore of its data cannot finish, or its checkpoints cannot be reached; `drover ops %s` says why. "+
		"drover keeps trying, and `drover start %s --accept-data` starts it on the data as it is", operation, agent)
}

// FailedGate is an agent whose old container came back. moved and data may be empty; data completes "its data …".
func FailedGate(operation, moved string, cause, previous verdict.Verdict, excuse verdict.Excuse, data string, rewindOwed bool) api.Attention {
	at := say(api.AttentionRolledBack, operation, "%sthe new container %s; the previous one %s%s",
		unlessEmpty("%s: ", moved), cause, previous.OfReturn(), unlessEmpty(". Its data %s", data))
	if excuse != "" {
		at.Message += "." + strings.TrimSuffix(excuse.Sentence(), ".")
	}
	if rewindOwed {
		at.Message += ". It is down until the data that the new container left can be rewound, which drover keeps trying"
	}
	return at
}

// RewoundAfterAll is an agent whose old release came up only once drover had rewound what it spared at first. data
// completes "its data …".
func RewoundAfterAll(operation, data string) api.Attention {
	return say(api.AttentionRolledBack, operation, "the new container failed, and the previous release did not come up on what that had left, so its data %s", data)
}

// Probation is a revision that has failed after it had worked. Its methods say what came of that.
type Probation struct {
	Agent, Operation, Moved string
	Cause                   verdict.Verdict
	Others                  []string // the agents that still run its image
}

func (p Probation) say(format string, args ...any) api.Attention {
	return say(api.AttentionRolledBack, p.Operation, "%s: it %s, %s%s", p.Moved, p.Cause, fmt.Sprintf(format, args...),
		unlessEmpty(". That image was left running on %s", strings.Join(p.Others, ", ")))
}

// RolledBack says that the old release is back. data completes "its data …" if that was rewound. Otherwise checkpoint,
// unless it is empty, holds the data from before the release.
func (p Probation) RolledBack(data, checkpoint string) api.Attention {
	if data == "" && checkpoint != "" {
		return p.say("so it was rolled back. The old release came up on the present data, which is kept; `drover checkpoint restore %s %s` rewinds it", p.Agent, checkpoint)
	}
	return p.say("so it was rolled back%s", unlessEmpty(", and its data %s", data))
}

// NotRolledBack says that the rollback failed, or has to wait for something that a person may have to mend.
func (p Probation) NotRolledBack(triesAgain bool) api.Attention {
	if triesAgain {
		return p.say("and cannot be rolled back yet; `drover ops %s` says why, and drover keeps trying", p.Operation)
	}
	return p.say("and could not be rolled back; `drover ops %s` says why", p.Operation)
}

// TooLateToRewind says that only a rewind would bring the old release back, and that this is left to a person.
func (p Probation) TooLateToRewind() api.Attention {
	return p.say("and the old release does not come up on the present data. That may hold real work by now, so drover keeps the new release; "+
		"`drover rollback %s --data` goes back all the same", p.Agent)
}

// NoWayBack says that going back would change nothing, since drover keeps today's environment, secrets and settings.
func (p Probation) NoWayBack() api.Attention {
	return p.say("but only its environment, secrets or settings had changed, and drover never brings those back by itself; "+
		"see `drover logs %s`, and `drover rollback %[1]s` to go back", p.Agent)
}

// CheckpointFailed is a scheduled checkpoint that failed.
func CheckpointFailed(operation string) api.Attention {
	return say(api.AttentionCheckpointFailed, operation, "its scheduled checkpoint failed; `drover ops %s` says why", operation)
}

func unlessEmpty(format, text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf(format, text)
}
