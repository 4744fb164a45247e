package supervisor_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

const (
	shortMessage = time.Second
	longMessage  = 15 * time.Second
)

// chaosPrompts is the fleet's prompt command. A message is a number and how long its answer takes.
type chaosPrompts struct {
	mu        sync.Mutex
	delivered map[string]int
	running   map[string]chaosTask // by container
	overlaps  []string
}

func newChaosPrompts(w *sim.World) *chaosPrompts {
	p := &chaosPrompts{delivered: map[string]int{}, running: map[string]chaosTask{}}
	w.Fake.Command("prompt", p.answer)
	return p
}

func (p *chaosPrompts) answer(ctx context.Context, x enginetest.Exec) int {
	text, takes := string(x.Stdin), shortMessage
	if strings.HasSuffix(text, " "+longMessage.String()) {
		takes = longMessage
	}
	p.mu.Lock()
	p.delivered[text]++
	if _, busy := p.running[x.Container.ID]; busy {
		p.overlaps = append(p.overlaps, text)
	}
	p.running[x.Container.ID] = chaosTask{agent: x.Container.Name, began: time.Now(), until: time.Now().Add(takes)}
	p.mu.Unlock()

	_ = tasks.Sleep(ctx, takes) // checkAlways sees a cut
	p.mu.Lock()
	delete(p.running, x.Container.ID)
	p.mu.Unlock()
	_, _ = fmt.Fprint(x.Stdout, "done") // the fake's streams do not fail
	return 0
}

func (c *chaos) sendMessage(name string) { c.send(name, shortMessage) }

// send checks that the message is delivered at most once, and not beside another. If it begins at once, it is a task.
func (c *chaos) send(name string, takes time.Duration) {
	c.sent++
	text, p := fmt.Sprintf("<%d> %s", c.sent, takes), c.prompts
	c.asked(c.Messages.Send(sim.Admin, name, text, false))
	c.atRest(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if got := p.delivered[text]; got > 1 {
			c.T.Errorf("message %s was delivered %d times", text, got)
		}
		for _, beside := range p.overlaps {
			c.T.Errorf("message %q began while another ran", beside)
		}
		p.overlaps = nil
	})
	if takes != longMessage {
		return
	}
	sim.Pass(200 * time.Millisecond)
	container, ready := c.atWork(name)
	p.mu.Lock()
	task, runs := p.running[container.ID]
	p.mu.Unlock()
	if ready && runs {
		c.note("    %s answers until %.2fs", name, task.until.Sub(c.began).Seconds())
		task.message = true
		c.expectUncut(container.ID, task)
	}
}
