package attention

import (
	"cmp"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

// GatewayPaused is a gateway that a person has paused while its agents run.
func GatewayPaused(name string) api.Attention {
	return say(api.AttentionGateway, "", "it is paused, so its agents' model calls hang; run `docker unpause %s`", name)
}

// GatewayStopped is a gateway that is stopped while its agents run.
func GatewayStopped(name string) api.Attention {
	return say(api.AttentionGateway, "", "it is stopped, so its agents cannot reach their models; run `drover start %s`", name)
}

// GatewaySilent is a gateway that a restart has not made answer.
func GatewaySilent(name string) api.Attention {
	return say(api.AttentionGateway, "", "it does not answer, even after a restart, so its agents count as busy; see `drover logs %s`", name)
}

// GatewayProblem is what a gateway says is wrong with it. Without a problem it is None.
func GatewayProblem(problem string) api.Attention {
	return say(api.AttentionGateway, "", "%s", problem)
}

// UnknownCaller is a gateway that is called from that address with a secret that is no agent's. Without one it is None.
func UnknownCaller(from string) api.Attention {
	return say(api.AttentionUnknownCaller, "", "%s", unlessEmpty("it refuses calls from %s, whose URL is no agent's; "+
		"if that container keeps its URL in a file, put the present one there, from `drover show NAME`", from))
}

var refusalWords = map[gateway.Reason]string{
	gateway.DeadKey:   "does not accept the key; apply a new one, and the next call clears this",
	gateway.NoCredit:  "says that the account has no credit left, or has reached its spending limit",
	gateway.Forbidden: "keeps refusing its calls with status 401, 402 or 403; its logs may say why",
}

// ModelRefused is an agent whose providers refuse it. Without refusals it is None.
func ModelRefused(refusals []gateway.Refusal) api.Attention {
	var lines []string
	for _, r := range refusals {
		lines = append(lines, "the provider "+r.Provider+" "+cmp.Or(refusalWords[r.Reason], "refuses its calls: "+string(r.Reason)))
	}
	return say(api.AttentionModelRefused, "", "%s", strings.Join(lines, "; "))
}

// OverBudget is an agent whose model calls the gateway refuses.
func OverBudget(over gateway.OverBudget) api.Attention {
	at := say(api.AttentionOverBudget, "", "it has used %d of its %d %s, so its model calls are refused until %s; an apply that raises x-drover.budget lifts that at once",
		over.Used, over.Allowed, strings.ReplaceAll(over.Limit, "_", " "), over.Until.UTC().Format("15:04 UTC"))
	at.Since = over.Since.UTC()
	return at
}
