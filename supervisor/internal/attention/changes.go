package attention

import (
	"fmt"

	"github.com/drover/drover/internal/api"
)

// RestoreFailed is an agent that is kept down on half-restored data.
func RestoreFailed(agent, operation string) api.Attention {
	return say(api.AttentionRestoreFailed, operation, "it is kept down, because a restore of its data cannot finish, or its checkpoints cannot be reached; `drover ops %s` says why. "+
		"drover keeps trying, and `drover start %s --accept-data` starts it on the data as it is", operation, agent)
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
