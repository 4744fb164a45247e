package ops

import (
	"maps"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// singleEntries is how many of an agent's entries in a minute are audited one by one.
const singleEntries = 20

// auditWindow counts an agent's audit entries since it began.
type auditWindow struct {
	began   time.Time
	entries int
}

// Audit appends an entry about an operation. sender is the agent whose token caused it, if any. After an agent's first
// few entries in a minute, repeats are folded into one, so that it cannot push others' entries out of the log.
func (r *Runner) Audit(tx *store.Tx, sender string, entry api.Entry) error {
	if sender != "" && r.countEntry(sender) > singleEntries {
		return r.audit.AppendRepeating(tx, entry)
	}
	return r.audit.Append(tx, entry)
}

func (r *Runner) countEntry(sender string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.audited, func(_ string, m auditWindow) bool { return time.Since(m.began) >= time.Minute })
	m, open := r.audited[sender]
	if !open {
		m.began = time.Now()
	}
	m.entries++
	r.audited[sender] = m
	return m.entries
}
