package supervisor

import (
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/roster"
)

const maxAlert = 2000

// Alert lets an agent ask for a person.
func (a *Agents) Alert(c api.Caller, name, text string) error {
	if strings.TrimSpace(text) == "" {
		return api.Invalidf("text", "say what a person is needed for")
	}
	if len(text) > maxAlert {
		return api.Errorf(api.TooLarge, "text: an alert is limited to %d bytes", maxAlert)
	}
	return a.editAlert(name, func(tx *store.Tx, agent *roster.Agent) error {
		return a.Roster.Raise(tx, agent, c.Name, attention.Alert(text))
	})
}

// ClearAlert withdraws or dismisses an alert. Where there is none, an operator's dismissal acknowledges
// a service's exit or a rollback.
func (a *Agents) ClearAlert(c api.Caller, name string) error {
	codes := []string{api.AttentionAlert}
	if c.Role != api.Self {
		codes = append(codes, api.AttentionExited, api.AttentionRolledBack, api.AttentionMessageFailed)
	}
	return a.editAlert(name, func(tx *store.Tx, agent *roster.Agent) error {
		if i := slices.IndexFunc(codes, func(code string) bool { return !agent.Shows(attention.None(code)) }); i >= 0 {
			return a.Roster.Clear(tx, agent, c.Name, codes[i])
		}
		return nil
	})
}

func (a *Agents) editAlert(name string, edit func(*store.Tx, *roster.Agent) error) error {
	e, err := a.Roster.Find(name)
	if err != nil {
		return err
	}
	_, err = a.Store.UpdateOrHold(func(tx *store.Tx) error {
		return a.Roster.Edit(tx, e.Spec.Name, func(agent *roster.Agent) error { return edit(tx, agent) })
	})
	return err
}
