package roster

import (
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// Raise gives a, inside an Edit, a reason to need a person or, without a message, ends it. Repeating it is the same
// incident, and writes nothing.
func (r *Roster) Raise(tx *store.Tx, a *Agent, actor string, at api.Attention) error {
	if at.Message == "" {
		return r.Clear(tx, a, actor, at.Code)
	}
	if a.Shows(at) {
		return nil
	}
	at.Since = time.Now().UTC()
	a.Attention = append(without(a.Attention, at.Code), at)
	return r.audit.Append(tx, AttentionEntry(actor, a.Spec.Name, api.Raised, at))
}

// Clear ends, inside an Edit, the attentions that have those codes.
func (r *Roster) Clear(tx *store.Tx, a *Agent, actor string, codes ...string) error {
	for _, code := range codes {
		if !a.has(code) {
			continue
		}
		a.Attention = without(a.Attention, code)
		if err := r.audit.Append(tx, AttentionEntry(actor, a.Spec.Name, api.Cleared, api.Attention{Code: code})); err != nil {
			return err
		}
	}
	return nil
}

// AttentionEntry is the audit entry of an attention that was raised or cleared.
func AttentionEntry(actor, agent, outcome string, at api.Attention) api.Entry {
	return api.Entry{
		Actor: actor, Action: api.ActionAttention, Agent: agent, Operation: at.Operation, Outcome: outcome,
		Details: api.Details{Code: at.Code, Message: at.Message, Reason: at.Reason},
	}
}

func without(all []api.Attention, code string) []api.Attention {
	return slices.DeleteFunc(all, func(at api.Attention) bool { return at.Code == code })
}

// SetAttention raises an attention as drover or, without a message, clears it. It writes only if e differs.
func (r *Roster) SetAttention(e Entry, at api.Attention) {
	if e.Shows(at) {
		return
	}
	r.Update(e.Spec.Name, func(tx *store.Tx, a *Agent) error { return r.Raise(tx, a, api.System, at) })
}

// RaiseOnce raises an attention as drover, unless e has one with that code. Each new message would be notified.
func (r *Roster) RaiseOnce(e Entry, at api.Attention) {
	if !e.has(at.Code) {
		r.SetAttention(e, at)
	}
}

// Shows reports whether raising at would change nothing.
func (a *Agent) Shows(at api.Attention) bool {
	if at.Message == "" {
		return !a.has(at.Code)
	}
	return slices.ContainsFunc(a.Attention, func(had api.Attention) bool {
		return had.Code == at.Code && had.Message == at.Message && had.Operation == at.Operation
	})
}

func (a *Agent) has(code string) bool {
	return slices.ContainsFunc(a.Attention, func(at api.Attention) bool { return at.Code == code })
}

// ClearAttention clears an attention as drover, if e has it.
func (r *Roster) ClearAttention(e Entry, code string) { r.SetAttention(e, api.Attention{Code: code}) }
