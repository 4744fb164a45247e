package audit

import (
	"maps"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
)

const (
	refusalsEvery = time.Minute
	maxQuoted     = 256 // bytes kept of a name that a refused request supplied
)

// Refusal is Record, at most once a minute for one actor, action, agent and code.
func (l *Log) Refusal(e api.Entry) {
	for _, name := range []*string{&e.Agent, &e.Operation, &e.Details.Key, &e.Details.Name} {
		*name = (*name)[:min(len(*name), maxQuoted)]
	}
	if l.refusals.due(refusal{e.Actor, e.Action, e.Agent, e.Details.Code}) {
		l.Record(e)
	}
}

type refusal struct{ actor, action, agent, code string }

// refusals remembers when each recent refusal was last recorded.
type refusals struct {
	mu     sync.Mutex
	seen   map[refusal]time.Time
	pruned time.Time
}

func (rs *refusals) due(r refusal) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	now := time.Now()
	stale := func(at time.Time) bool { return now.Sub(at) >= refusalsEvery }
	if rs.seen == nil {
		rs.seen = map[refusal]time.Time{}
	}
	if stale(rs.pruned) {
		rs.pruned = now
		maps.DeleteFunc(rs.seen, func(_ refusal, at time.Time) bool { return stale(at) })
	}
	if !stale(rs.seen[r]) {
		return false
	}
	rs.seen[r] = now
	return true
}
