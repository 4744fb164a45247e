package attention

import (
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// RestoreFailed is an agent that is kept down on half-restored data.
func RestoreFailed(agent, operation string) api.Attention {
	return say(api.AttentionRestoreFailed, operation, "it is kept down, because a restore of its data cannot finish; `drover ops %s` says why. "+
		"drover keeps trying, and `drover start %s --accept-data` starts it on the data as it is", operation, agent)
}

// FailedGate is an agent whose old container came back. moved and data may be empty; data completes "its data …".
func FailedGate(operation, moved string, cause, previous verdict.Verdict, data string) api.Attention {
	return say(api.AttentionRolledBack, operation, "%sthe new container %s; the previous one %s%s",
		unlessEmpty("%s: ", moved), cause, previous.OfReturn(), unlessEmpty(". Its data %s", data))
}

// FailedProbation is an agent whose revision failed its probation. others still run that image.
func FailedProbation(operation, moved string, cause verdict.Verdict, rolledBack bool, data string, others []string) api.Attention {
	fate := "so it was rolled back" + unlessEmpty(", and its data %s", data)
	if !rolledBack {
		fate = "and could not be rolled back; `drover ops " + operation + "` says why"
	}
	return say(api.AttentionRolledBack, operation, "%s: it %s, %s%s",
		moved, cause, fate, unlessEmpty(". That image was left running on %s", strings.Join(others, ", ")))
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
