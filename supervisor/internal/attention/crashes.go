package attention

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// NameTaken is an agent whose name someone else's container has.
func NameTaken(agent string) api.Attention {
	return say(api.AttentionNameTaken, "", "a container that is not drover's has its name: take that over with "+
		"`drover apply --takeover`, or let the agent go with `drover rm --keep %s`", agent)
}

// SwapNameTaken is an agent that cannot be replaced, because someone else's container has a name that this needs.
func SwapNameTaken(refusal error) api.Attention {
	return say(api.AttentionNameTaken, "", "%v", refusal)
}

// KeepsGoingDown is a quick crash loop.
func KeepsGoingDown(agent string, times int) api.Attention {
	return say(api.AttentionCrashLoop, "", "it has gone down %d times without a stable run; see `drover logs %s`", times, agent)
}

// KeepsCrashing is a slow crash loop.
func KeepsCrashing(agent string, times int, last verdict.Verdict) api.Attention {
	return say(api.AttentionCrashLoop, "", "it has crashed %d times within an hour; the last time it %s; see `drover logs %s`", times, last, agent)
}

// BeyondRepair is an agent whose repairs keep failing. lacks are the networks and ports that it runs without.
func BeyondRepair(hasContainer bool, lacks []string, why string) api.Attention {
	what := "it cannot be started"
	switch {
	case !hasContainer:
		what = "its container was removed or pruned, and cannot be made again"
	case len(lacks) > 0:
		what = "it runs without its " + strings.Join(lacks, ", ") + ", and cannot be replaced"
	}
	return say(api.AttentionCrashLoop, "", "%s: %s; drover keeps trying", what, strings.TrimSuffix(why, "."))
}

// JobFailed is a job that is not run again. Without a verdict, its last run was ended by its restart policy.
func JobFailed(agent string, times int, last verdict.Verdict) api.Attention {
	how := cmp.Or(last.String(), "was restarted by its restart policy")
	if times > 1 {
		how = fmt.Sprintf("failed %d times, and last %s", times, how)
	}
	return say(api.AttentionJobFailed, "", "the job %s; see `drover logs %s`, and run it again with `drover start %[2]s`", how, agent)
}

// Exited is a service that ended as a job would.
func Exited(agent string) api.Attention {
	return say(api.AttentionExited, "", "it had passed its health check, then exited 0, and stays down. Start it with `drover start %s`; "+
		"`restart: unless-stopped` would keep it up, and `x-drover.job: true` says that it is meant to end", agent)
}
