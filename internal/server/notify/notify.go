// Package notify sends notifications for the audit entries that need a person. Each receiver follows the log
// with its own stored cursor, so a dead receiver holds up no other. Each incident arrives at least
// once, or the audit log says that it may not have.
package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// cursors holds the seq of the last entry that each receiver is done with, under a hash of its URL.
const cursors store.Bucket[uint64] = "notify.cursors"

// waiting holds, under the same key, the entries before the cursor that wait for a second try.
const waiting store.Bucket[[]api.Entry] = "notify.waiting"

// Notifier delivers to all receivers.
type Notifier struct {
	Reports Reports // set it before Run

	db        *store.DB
	audit     *audit.Log
	log       zerolog.Logger
	receivers []*receiver
}

// New checks the URLs and sends nothing. A new receiver begins at the present end of the audit log,
// so call New before anything that can have an incident starts. Links in sentences begin with publicURL.
func New(db *store.DB, auditLog *audit.Log, log zerolog.Logger, urls []string, publicURL string) (*Notifier, error) {
	n := &Notifier{db: db, audit: auditLog, log: log}
	for i, address := range urls {
		if address = strings.TrimSpace(address); address == "" {
			continue
		}
		r, err := newReceiver(i+1, address, strings.TrimRight(publicURL, "/"))
		if err != nil {
			return nil, err
		}
		if !n.has(r.key) {
			n.receivers = append(n.receivers, r)
		}
	}
	head := auditLog.Head()
	if _, err := db.UpdateOrHold(func(tx *store.Tx) error { return n.loadCursors(tx, head) }); err != nil {
		return nil, fmt.Errorf("reading the notification cursors: %w", err)
	}
	return n, nil
}

func (n *Notifier) has(key string) bool {
	return slices.ContainsFunc(n.receivers, func(r *receiver) bool { return r.key == key })
}

// loadCursors forgets receivers that are gone, so that one which returns months later is not flooded.
func (n *Notifier) loadCursors(tx *store.Tx, head uint64) error {
	stored := map[string]uint64{}
	err := cursors.Scan(tx, store.Range{}, func(key string, seq uint64) bool {
		stored[key] = seq
		return true
	})
	for key := range stored {
		if !n.has(key) {
			err = errors.Join(err, cursors.Delete(tx, key), waiting.Delete(tx, key))
		}
	}
	for _, r := range n.receivers {
		seq, known := stored[r.key]
		if !known {
			seq = head
			err = errors.Join(err, cursors.Put(tx, r.key, seq))
		}
		unsent, _, unread := waiting.Get(tx, r.key)
		r.start, r.unsent, err = min(seq, head), unsent, errors.Join(err, unread)
	}
	return err
}

// Run delivers until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, r := range n.receivers {
		f := &feed{Notifier: n, to: r, cursor: r.start, saved: r.start, waiting: r.unsent}
		running.Go(func() { f.run(ctx) })
	}
	if n.Reports.Schedule != nil {
		running.Go(func() { n.keepSchedule(ctx) })
	}
	running.Wait()
}

// Status says how the last delivery to each receiver went.
func (n *Notifier) Status() []api.Receiver {
	all := make([]api.Receiver, len(n.receivers))
	for i, r := range n.receivers {
		all[i] = r.status()
	}
	return all
}

// Test sends one test notification to every receiver, and says how each went.
func (n *Notifier) Test(ctx context.Context) []api.Receiver {
	e := api.Entry{Time: time.Now().UTC(), Actor: api.System, Action: actionTest}
	var sending sync.WaitGroup
	for _, r := range n.receivers {
		sending.Go(func() { _ = r.attempt(ctx, notice{Entry: e}, n.log) }) // Status has the result
	}
	sending.Wait()
	return n.Status()
}
