package audit

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const (
	maxQuoted = 256 // bytes kept of a name that a refused request supplied

	// maxAgentWindows bounds the different refusals of one agent in a minute. It could otherwise
	// try every action on every other agent, and never repeat itself.
	maxAgentWindows = 20
)

// Refusal is Record for a refused request. Its repeats are folded, as by AppendRepeating.
func (l *Log) Refusal(e api.Entry) {
	for _, name := range []*string{&e.Agent, &e.Operation, &e.Details.Key, &e.Details.Name} {
		*name = (*name)[:min(len(*name), maxQuoted)]
	}
	l.record(e, func(tx *store.Tx, e api.Entry) error {
		key, err := refusalKey(tx, e)
		if err != nil {
			return err
		}
		return l.fold(tx, key, e)
	})
}

// refusalKey is the key of e's window. An agent that has too many windows gets a single one for all other refusals.
func refusalKey(tx *store.Tx, e api.Entry) (string, error) {
	key := windowKey(e)
	if _, open, err := windows.Get(tx, key); err != nil || open || !byAgent(e) {
		return key, err
	}
	count := 0
	err := windows.Scan(tx, store.Range{Prefix: e.Actor + "\x00"}, func(string, window) bool {
		count++
		return count < maxAgentWindows
	})
	if count == maxAgentWindows {
		key = windowKey(api.Entry{Actor: e.Actor})
	}
	return key, err
}
