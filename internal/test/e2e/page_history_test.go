package e2e

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// choose picks the first option with that text in the list with that name.
func (b *tab) choose(name, text string) {
	b.t.Helper()
	b.until(name+" offers "+text, func() bool {
		return inPage[bool](b, `(name, text) => {
			const list = [...document.querySelectorAll('select')].find((e) => e.ariaLabel === name);
			const option = [...(list?.options ?? [])].find((e) => e.text.includes(text));
			if (!option) return false;
			list.value = option.value;
			return list.dispatchEvent(new Event('change'));
		}`, name, text)
	})
}

func TestPageTellsAnAgentsHistoryAndGoesBackInIt(t *testing.T) {
	t.Parallel()
	s := servePageFleet(t)
	scout := s.name("scout")
	first := s.agent(scout).ImageID
	b := signedIn(t, s, api.Operator)
	b.excuse("404") // a container may be removed just as its output is asked for

	b.step("a project's logs are merged, with colours and folded JSON", func() {
		s.print("\x1b[1;31malarm\x1b[0m \x1b[38;5;46mcalm\x1b[m\x1b[2J")
		s.print(`{"level":"warn","msg":"<b>slow</b>","took":12}`)
		b.press("Logs of " + s.agent(scout).Project)
		b.sees(".lines", " scout-1 scout is up", `alarm calm\x1b[2J`)
		b.sees(".lines .fg1.bold", "alarm")
		b.sees(".lines .fg2", "calm")
		b.sees(".lines summary", "warn <b>slow</b>")
		b.press("warn <b>slow</b>")
		b.sees(".lines pre", `"took": 12`)
	})

	b.step("an upgrade is titled by its versions, and the replaced container's output is kept", func() {
		s.mustApply(pageFleet)
		s.image("scout", enginetest.Behaviour{Output: "a newer scout"})
		s.must("upgrade")
		b.visit("#/runs")
		b.sees(".operations", "Upgrade · "+scout+": ", " → "+s.agent(scout).Version)
		b.visit("#/agents/" + scout)
		b.sees(".history", "revision 2, in use", "revision 1, replaced")
		if shown := b.text(".history"); strings.Contains(shown, "Unchanged") {
			t.Errorf("the history has a row that changed nothing: %s", shown)
		}
		b.sees(".lines", "a newer scout")
		b.choose("Container", "replaced")
		b.sees(".lines", "scout is up")
		b.loses(".lines", "a newer scout")
	})

	b.step("a rollback names its target before it changes anything", func() {
		b.press("Roll back " + scout)
		b.choose("Revision", "Revision 1")
		b.sees("dialog", scout+": ", " → ", "Its data stays as it is")
		if s.agent(scout).ImageID == first {
			t.Fatal("the plan alone rolled it back")
		}
		b.press("Roll back")
		b.sees(".toasts", "Succeeded")
		if got := s.agent(scout).ImageID; got != first {
			t.Errorf("it runs %s, want %s", got, first)
		}
	})
}
