package e2e

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// pageFleet has a scout that cooperates, and is busy while /dev/working exists, and a plain writer.
const pageFleet = `
services:
  scout:
    image: ${P}-scout
    network_mode: none
    x-drover:
      min_uptime: 100ms
      busy: [/agent, test, /dev/working]
      prompt: [/agent, cat]
      rollover: {handover: /handover.md, approval: true, reset: [/agent, exit, "0"]}
  writer:
    image: ${P}-writer
    network_mode: none
    healthcheck: {test: [CMD, /agent, health]}
    x-drover: {min_uptime: 100ms}
`

func servePageFleet(t *testing.T) *server {
	t.Helper()
	s := serve(t)
	s.image("scout", enginetest.Behaviour{Output: "scout is up"})
	s.image("writer", enginetest.Behaviour{})
	s.mustApply(pageFleet)
	return s
}

// print makes the scout's main process seem to print a line.
func (s *server) print(line string) {
	s.t.Helper()
	if r := s.exec(s.name("scout"), enginetest.Agent, "write", "/proc/1/fd/1", line+"\n"); r.code != 0 {
		s.t.Fatal(r)
	}
}

func TestPageRunsTheFleet(t *testing.T) {
	t.Parallel()
	s := servePageFleet(t)
	scout, writer := s.name("scout"), s.name("writer")
	b := signedIn(t, s, api.Operator)

	b.step("a fleet restart shows its plan first, then who it waits for", func() {
		image := s.image("writer", enginetest.Behaviour{Output: "second"})
		s.exec(scout, enginetest.Agent, "write", "/dev/working", "yes")
		b.sees(".agents", "New image")
		b.press("Restart fleet")
		b.sees("dialog", "Restart "+scout, "Replace "+writer+" new image")
		if s.agent(writer).ImageID == image {
			t.Fatal("the plan alone replaced the writer")
		}
		b.press("Restart 2 agents")
		b.sees(".timeline", scout+" Draining", writer+" Recreated")
		b.visit("#/")
		b.sees(".agents", "Busy", "Fleet restart waits up to")
		b.press("Fleet restart")
		s.exec(scout, enginetest.Agent, "rm", "/dev/working")
		b.sees(".verdict", "Succeeded", "2 of 2 processed")
		if got := s.agent(writer).ImageID; got != image {
			t.Errorf("the writer runs %s, want %s", got, image)
		}
	})

	b.step("a partial run is shown as partial", func() {
		s.image("writer", enginetest.Behaviour{Output: "no such model", Exits: true, ExitCode: 3, ReadyAfter: enginetest.Forever})
		b.visit("#/")
		b.press("Restart fleet")
		b.fill("Keep going after a failure", " ")
		b.press("Restart 2 agents")
		b.sees(".verdict", "Partly done", "1 succeeded, 1 failed")
		b.sees(".timeline", writer+" Rolled back", "exit code 3", "no such model")
		b.visit("#/")
		b.sees(".notices", "Fleet restart: partly done", writer+" is back on ")
		b.sees(".report", "1 agent needs you", "is back on ", "(exit code 3)", "no such model", "Last backup: none")
		if shown := b.text("main"); strings.Contains(shown, "Succeeded") {
			t.Errorf("the fleet speaks of success: %s", shown)
		}
		if title := inPage[string](b, `() => document.title`); title != "(2) Fleet · drover" {
			t.Errorf("the title is %q, want it to count two troubles", title)
		}
	})

	b.step("the agent's own page has its attention too", func() {
		b.visit("#/agents/" + writer)
		b.sees(".notices", writer, "Dismiss")
		b.visit("#/")
	})

	b.step("a halt stops every agent until the resume", func() {
		b.press("Halt")
		b.press("Halt now")
		b.sees(".notices", "The fleet is halted")
		b.until("both agents are stopped", func() bool { return strings.Count(b.text(".agents"), "Stopped") == 2 })
		if s.inspect(scout).State.Running {
			t.Error("the scout runs during the halt")
		}
		b.press("Resume")
		b.sees(".heading", "2 running")
	})

	b.step("an agent is stopped and started from its row", func() {
		b.fill("Filter agents", "scout")
		b.loses(".agents", writer)
		b.press("Stop " + scout)
		b.press("Stop")
		b.sees(".agents", "Stopped")
		b.press("Start " + scout)
		b.sees(".agents", "Running")
	})
}
