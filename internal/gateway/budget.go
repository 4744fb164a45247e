package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

// An agent that is over its budget again this soon is taken to be in the same loop.
const sameEpisode = time.Hour

// exceeded returns the used-up limit that lifts last, or nil. Requests that are open but not yet in the
// ledger count too, so that parallel ones cannot pass a limit on requests.
func (b Budget) exceeded(l *ledger, uncounted int64, now time.Time) (over *OverBudget) {
	tokens, requests := func(c Counts) int64 { return c.Tokens }, func(c Counts) int64 { return c.Requests }
	for _, limit := range []struct {
		name    string
		allowed int64
		length  time.Duration
		of      func(Counts) int64
	}{
		{"tokens_per_hour", b.TokensPerHour, time.Hour, tokens},
		{"tokens_per_day", b.TokensPerDay, day, tokens},
		{"requests_per_hour", b.RequestsPerHour, time.Hour, requests},
	} {
		if limit.allowed == 0 {
			continue
		}
		window := l.window(now, limit.length)
		used := limit.of(sum(window)) + limit.of(Counts{Requests: uncounted})
		if used < limit.allowed {
			continue
		}
		until, left := now.Add(limit.length), used
		for _, m := range window {
			if left -= limit.of(m.Counts); left < limit.allowed {
				until = m.Last.Add(limit.length)
				break
			}
		}
		if over == nil || until.After(over.Until) {
			over = &OverBudget{Limit: limit.name, Allowed: limit.allowed, Used: used, Until: until}
		}
	}
	return over
}

// overBudget checks the agent's budget, and notes when an episode of being over it begins.
func (g *Gateway) overBudget(a *agent, now time.Time) *OverBudget {
	over := a.Budget.exceeded(&a.ledger, a.uncounted, now)
	if over == nil {
		return nil
	}
	if now.Sub(a.OverUntil) > sameEpisode {
		a.OverSince = now
		g.log.Warn().Str("agent", a.Name).Str("limit", over.Limit).Time("until", over.Until).Msg("over budget")
	}
	if !a.OverUntil.Equal(over.Until) {
		a.OverUntil = over.Until
		g.disk.touch(a)
	}
	over.Since = a.OverSince
	return over
}

func (o *OverBudget) refusal(agent string, now time.Time) *wire.Error {
	wait := o.Until.Sub(now)
	return &wire.Error{
		Status: http.StatusTooManyRequests, Code: "over_budget", Wait: wait, NoRetry: true,
		Message: fmt.Sprintf("%s has used %d of its budget of %d %s; it lifts at %s (in %s), or when an apply raises it",
			agent, o.Used, o.Allowed, strings.ReplaceAll(o.Limit, "_", " "), o.Until.UTC().Format(time.RFC3339), wait.Round(time.Second)),
	}
}
