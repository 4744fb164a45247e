package sim

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

// Current reads an operation again.
func (w *World) Current(op api.Operation) api.Operation { return Must(w.Operations.Get(Admin, op.ID)) }

// LastEntry is the audit entry with which an operation ended.
func (w *World) LastEntry(op api.Operation) api.Entry {
	w.T.Helper()
	entries := w.Entries(api.AuditQuery{Operation: op.ID, Action: string(op.Kind)})
	if len(entries) != 1 {
		w.T.Fatalf("%s has the last entries %+v", op.ID, entries)
	}
	return entries[0]
}

// Audited is the outcomes of an agent's entries with that action, in a line.
func (w *World) Audited(agent, action string) string {
	var all []string
	for _, entry := range w.Entries(api.AuditQuery{Agent: agent, Action: action}) {
		all = append(all, entry.Outcome)
	}
	return strings.Join(all, " ")
}

// Attention is the code of an agent's attention, if it has one.
func (w *World) Attention(name string) string {
	if at := w.Agent(name).Attention; at != nil {
		return at.Code
	}
	return ""
}

func (w *World) Runs(name string) bool {
	c, found := w.Fake.Container(name)
	return found && c.Status == engine.Running
}

// LeaseOn returns the zero lease for a free key.
func (w *World) LeaseOn(key string) api.Lease {
	for _, lease := range w.Locks.List(key, "", api.MaxPage).Items {
		if lease.Key == key {
			return lease
		}
	}
	return api.Lease{}
}

func (w *World) Agent(name string) api.Agent {
	w.T.Helper()
	agent, err := w.Agents.Get(name)
	if err != nil {
		w.T.Fatal(err)
	}
	return agent
}

// Container asks the engine, not drover.
func (w *World) Container(name string) engine.Container {
	w.T.Helper()
	c, found := w.Fake.Container(name)
	if !found {
		w.T.Fatalf("there is no container %s among %+v", name, w.Fake.Containers())
	}
	return c
}

// Self is an agent as its own token makes it known.
func (w *World) Self(name string) api.Caller {
	w.T.Helper()
	caller, ok := w.Agents.Authenticate(w.Fake.Blueprint(name).Env["DROVER_TOKEN"])
	if !ok {
		w.T.Fatalf("the token of %s is refused", name)
	}
	return caller
}

// Entries returns the audit entries that match.
func (w *World) Entries(q api.AuditQuery) (all []api.Entry) {
	for q.Limit = 1000; ; q.After = all[len(all)-1].Seq {
		page := Must(w.Audit.List(q))
		if all = append(all, page.Items...); page.Next == "" {
			return all
		}
	}
}

func (w *World) Exists(name string) bool {
	_, found := w.Fake.Container(name)
	return found
}

func (w *World) IsAgent(name string) bool { return ErrOf(w.Agents.Get(name)) == nil }

// Stored reports whether the store's file holds that text anywhere.
func (w *World) Stored(text string) bool {
	return bytes.Contains(Must(os.ReadFile(w.Path)), []byte(text))
}

func (w *World) CountRunning() (n int) {
	for _, c := range w.Fake.Containers() {
		if c.Up() {
			n++
		}
	}
	return n
}

// History is an agent's revisions, in a line.
func (w *World) History(name string) string {
	var lines []string
	for _, r := range Must(w.Agents.Revisions(name)) {
		lines = append(lines, fmt.Sprint(r.Number, " ", r.Version, " ", r.Ended, " ", r.Changed))
	}
	return strings.Join(lines, ", ")
}
