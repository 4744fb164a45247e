package attention

import (
	"time"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/api"
)

// BusyTooLong is an agent that has been busy with something for longer than its max_busy.
func BusyTooLong(agent string, limit time.Duration, with string, restarts bool) api.Attention {
	next := "drover restarts it, at the latest after its drain_timeout"
	if !restarts {
		next = "its restart policy keeps drover from restarting it; `drover restart --force " + agent + "` does"
	}
	return say(api.AttentionStuck, "", "it has been busy for longer than its max_busy of %s (%s); %s", limit, with, next)
}

// CommandOverdue is a message's command that runs on.
func CommandOverdue(agent, operation string, cancelled bool) api.Attention {
	if cancelled {
		return say(api.AttentionStuck, operation,
			"the command of %s was cancelled, but has not ended; drover keeps trying, and `drover restart --force %s` ends it", operation, agent)
	}
	return say(api.AttentionStuck, operation, "the command of %s still runs past its prompt_timeout; `drover cancel %[1]s` ends it", operation)
}

// ProbeFailed is an agent whose failing probes are left to a person, for that reason. Without one it is None.
func ProbeFailed(why string) api.Attention { return say(api.AttentionProbeFailed, "", "%s", why) }

// MemoryLimit is an agent whose max_memory no restart can keep. fresh is what it used soon after one, or zero if the
// engine measures no memory. Without a limit it is None.
func MemoryLimit(limit, fresh int64) api.Attention {
	switch {
	case limit == 0:
		return None(api.AttentionMemoryLimit)
	case fresh == 0:
		return say(api.AttentionMemoryLimit, "", "its max_memory has no effect, because Docker measures no memory on this host; "+
			"turn on the memory cgroup, which `docker info` warns of")
	}
	return say(api.AttentionMemoryLimit, "", "it used %s soon after a restart, which is above its max_memory of %s, "+
		"so drover restarts it no more; raise max_memory", units.BytesSize(float64(fresh)), units.BytesSize(float64(limit)))
}

// MessageFailed is a message that failed while nobody waited for its reply.
func MessageFailed(operation string) api.Attention {
	return say(api.AttentionMessageFailed, operation, "a message to it failed while nobody waited for the reply; `drover ops %s` says why", operation)
}

// StillDrained is an agent whose undrain command keeps failing.
func StillDrained(failure string) api.Attention {
	return say(api.AttentionStillDrained, "", "it may still be refusing work: %s", failure)
}
