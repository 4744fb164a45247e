package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/drover/drover/internal/gateway/wire"
)

const (
	sameEpisode  = time.Hour // an agent that is over its budget again this soon is taken to be in the same loop
	reservedWait = 5 * time.Second
)

// exceeded returns the used-up limit that lifts last, or nil. pending is what is not yet in the ledger.
func (b Budget) exceeded(l *ledger, pending Counts, now time.Time) (over *OverBudget) {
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
		used := limit.of(sum(window)) + limit.of(pending)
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
	over := a.Budget.exceeded(&a.ledger, Counts{Requests: a.uncounted}, now)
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

func (b Budget) limitsTokens() bool { return b.TokensPerHour > 0 || b.TokensPerDay > 0 }

// allReserved refuses a request while others have reserved all that is left of a budget. They may spend less, so
// the client is to try again, and nobody is told.
func (a *agent) allReserved(now time.Time) *wire.Error {
	if !a.Budget.limitsTokens() {
		return nil
	}
	reserved := a.reserved(now)
	over := a.Budget.exceeded(&a.ledger, Counts{Tokens: reserved}, now)
	if over == nil {
		return nil
	}
	return &wire.Error{
		Status: http.StatusTooManyRequests, Code: "budget_reserved", Wait: reservedWait,
		Message: fmt.Sprintf("the open requests of %s may spend %d tokens, which is all that is left of its budget of %d %s; try again once one has ended",
			a.Name, reserved, over.Allowed, strings.ReplaceAll(over.Limit, "_", " ")),
	}
}
