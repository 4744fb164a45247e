package audit

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const (
	repeatEvery = time.Minute

	// Windows are stored, so that a crash loses neither a count nor an entry that waits.
	windows store.Bucket[window] = "audit.repeats"
)

// window is the minute after an entry was written, in which its repeats are folded into one.
// Entries share a window if they have the same actor, action, agent and code.
type window struct {
	Ends    time.Time `json:"ends"`
	Written []string  `json:"written"` // the outcomes that it has in the log
	// The latest entry of each outcome that waits for the window's end, oldest first.
	// Details.Dropped counts the entries that each has replaced.
	Waiting []api.Entry `json:"waiting,omitempty"`
}

// left is the time until w ends. If the clock was set back, it has ended.
func (w window) left() time.Duration {
	if left := time.Until(w.Ends); left <= repeatEvery {
		return left
	}
	return 0
}

func windowKey(e api.Entry) string {
	return strings.Join([]string{e.Actor, e.Action, e.Agent, e.Details.Code}, "\x00")
}

const agentActor = "agent:"

func byAgent(e api.Entry) bool { return strings.HasPrefix(e.Actor, agentActor) }

// agentCanRepeat reports whether e is one that an agent can cause at will, outside any operation:
// its own alerts, and the expiry of its busy holds.
func agentCanRepeat(e api.Entry) bool {
	return e.Action == api.ActionAttention && byAgent(e) ||
		e.Action == api.ActionLock && e.Actor == api.System && e.Outcome == "expired" && e.Details.Owner == e.Agent
}

// AppendRepeating is Append for an entry that can recur without end, such as a crash in a loop. The first is
// written at once. Of those that follow within a minute with the same actor, action, agent, outcome and code,
// only the last is written, when that minute ends, and its Details.Dropped counts the others.
func (l *Log) AppendRepeating(tx *store.Tx, e api.Entry) error {
	return l.fold(tx, windowKey(e), e)
}

func (l *Log) fold(tx *store.Tx, key string, e api.Entry) error {
	w, open, err := windows.Get(tx, key)
	if err == nil && open && w.left() <= 0 {
		w, err = l.endWindow(tx, key, w)
	}
	if err != nil {
		return err
	}
	if !open {
		tx.After(l.windowOpened.Notify)
	}
	// A new outcome never overtakes one that waits, or "cleared" could come before the "raised" that it ends.
	if len(w.Waiting) == 0 && !slices.Contains(w.Written, e.Outcome) {
		if err := l.write(tx, e); err != nil {
			return err
		}
		return windows.Put(tx, key, window{Ends: time.Now().Add(repeatEvery), Written: append(w.Written, e.Outcome)})
	}
	if i := slices.IndexFunc(w.Waiting, func(older api.Entry) bool { return older.Outcome == e.Outcome }); i >= 0 {
		e.Details.Dropped += w.Waiting[i].Details.Dropped + 1
		w.Waiting = slices.Delete(w.Waiting, i, i+1)
	}
	w.Waiting = append(w.Waiting, e)
	return windows.Put(tx, key, w)
}

// endWindow writes the entries that wait in w. If there were any they open the next window, which it returns.
func (l *Log) endWindow(tx *store.Tx, key string, w window) (next window, err error) {
	if len(w.Waiting) == 0 {
		return next, windows.Delete(tx, key)
	}
	next.Ends = time.Now().Add(repeatEvery)
	for _, e := range w.Waiting {
		if err := l.write(tx, e); err != nil {
			return next, err
		}
		next.Written = append(next.Written, e.Outcome)
	}
	return next, windows.Put(tx, key, next)
}

// closeAgentsWindow precedes someone else's entry about an attention, such as a dismissal. It writes what the agent
// said before, so that the order is true, and lets the agent's next alert through at once.
func (l *Log) closeAgentsWindow(tx *store.Tx, e api.Entry) error {
	e.Actor = agentActor + e.Agent
	key := windowKey(e)
	w, open, err := windows.Get(tx, key)
	if !open {
		return err
	}
	if _, err := l.endWindow(tx, key, w); err != nil {
		return err
	}
	return windows.Delete(tx, key)
}

// watchWindows ends each window when its minute is over, and sleeps while none is open.
func (l *Log) watchWindows(ctx context.Context) {
	for {
		opened := l.windowOpened.Next()
		var wait time.Duration
		_, err := l.db.UpdateOrHold(func(tx *store.Tx) (err error) {
			wait, err = l.endDueWindows(tx)
			return err
		})
		if err != nil {
			l.log.Error().Err(err).Msg("repeated audit entries cannot be written yet")
			wait = repeatEvery
		}
		var due <-chan time.Time
		if wait > 0 { // a window that opens meanwhile ends later; those that end within a second share a pass
			opened, due = nil, time.After(max(wait, time.Second))
		}
		select {
		case <-opened:
		case <-due:
		case <-ctx.Done():
			return
		}
	}
}

// endDueWindows returns the time until the next window ends, or zero if none is open.
func (l *Log) endDueWindows(tx *store.Tx) (wait time.Duration, err error) {
	scanErr := windows.Scan(tx, store.Range{}, func(key string, w window) bool {
		left := w.left()
		if left <= 0 {
			w, err = l.endWindow(tx, key, w)
			left = w.left()
		}
		if left > 0 && (wait == 0 || left < wait) {
			wait = left
		}
		return err == nil
	})
	if scanErr != nil {
		return 0, scanErr
	}
	return wait, err
}
