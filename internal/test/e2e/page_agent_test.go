package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

func TestPageFollowsAnAgent(t *testing.T) {
	t.Parallel()
	s := servePageFleet(t)
	scout := s.name("scout")
	b := signedIn(t, s, api.Admin)

	b.step("a roll is approved from the fleet", func() {
		roll, err := s.api.OpenRollover(t.Context(), scout, "context is full")
		check(t, err)
		b.sees(".notices", scout+" waits for approval", "context is full")
		b.press("Approve")
		b.loses(".notices", "waits for approval")
		s.exec(scout, enginetest.Agent, "write", "/handover.md", "notes")
		b.visit("#/runs/" + roll.ID)
		b.sees(".facts", "Approved by admin")
		b.press("Confirm for the agent")
		b.sees(".verdict", "Succeeded", "Rolled over")
	})

	b.step("its page says what protects it, with its settings and its file", func() {
		b.visit("#/agents/" + scout)
		b.sees(".findings", "must only stay up for 0.1 s", "its busy command", "auto_upgrade: true", "/handover.md")
		if block := b.text(".findings"); strings.Count(block, "x-drover:") != 1 {
			t.Errorf("its lines should be one block: %s", block)
		}
		b.sees(".facts", "min_uptime: 100ms", "Compose file /", ".yaml")
	})

	b.step("logs are followed, paused and searched", func() {
		b.visit("#/agents/" + scout)
		b.sees(".lines", "scout is up")
		s.print("reading (a) paper")
		b.sees(".lines", "reading (a) paper")
		b.press("Pause")
		s.print("taking notes")
		b.sees(".logs header", "Paused, 1 new line")
		if strings.Contains(b.text(".lines"), "taking notes") {
			t.Error("a line appeared during the pause")
		}
		b.press("Follow")
		b.sees(".lines", "taking notes")
		b.do(chromedp.KeyEvent("/" + kb.Backspace + "(A)")) // unlike a keyboard, chromedp also types a key that the page has taken
		b.sees(".lines mark", "(a)")
		b.loses(".lines", "taking notes")
		b.do(chromedp.KeyEvent(strings.Repeat(kb.Backspace, 3)))
		b.sees(".lines", "taking notes")
	})

	b.step("the server is lost and regained, and nothing typed or printed is lost", func() {
		b.fill("Message", "half a ")
		b.excuse("net::ERR_")
		s.kill()
		b.sees(".banner", "Lost the server")
		s.print("while drover was away")
		s.flags = []string{"--listen", strings.TrimPrefix(s.url, "http://")}
		s.boot()
		b.loses(".banner", "Lost the server")
		s.print("after it came back")
		b.sees(".lines", "after it came back")
		lines := inPage[[]string](b, `() => [...document.querySelectorAll('.lines > div > span')].map((e) => e.textContent)`)
		want := []string{"scout is up", "reading (a) paper", "taking notes", "while drover was away", "after it came back"}
		if !slices.Equal(lines, want) {
			t.Errorf("the log shows %q, want %q", lines, want)
		}
		b.do(chromedp.KeyEvent("thought")) // goes wherever the focus is now
		b.press("Send")
		b.sees(".reply", "half a thought")
	})

	b.step("logs go on in a new container", func() {
		s.image("scout", enginetest.Behaviour{Output: "a newer scout"})
		b.sees(".heading", "New image")
		b.excuse("404") // the old container may be removed just as its output is asked for
		b.press("Restart " + scout)
		b.sees(".lines", "Started in another container", "a newer scout")
		b.sees(".operations", "Recreated Restart new image")
	})
}
