package swap

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	// noteTimeout is how long the old container has to answer. A port that is not HTTP may never do so.
	noteTimeout = 2 * time.Second
	// startBytes is how much of a container's output counts as that of its start.
	startBytes = 1 << 20
)

// note stores what holds for a container that is about to be stopped. What cannot be seen is asked of no successor.
func (x *executor) note(c *engine.Container) error {
	var n roster.Note
	if last := x.entry.Noted; last != nil && x.returnsTo(last) {
		n = *last
	} else {
		n = x.recall(c)
		n.Service, n.Restless = c.Up() && !x.entry.IsJob(), plan.Restless(x.entry)
	}
	if err := context.Cause(x.Shutdown); err != nil {
		return err
	}
	n.Operation, n.Container = x.Op.ID, c.ID
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) { a.Noted = &n })
}

// earlyNote is what NoteAhead has seen of one life.
type earlyNote struct {
	roster.Note
	life roster.Life
}

// NoteAhead looks at an agent's container for that operation's Note step. It comes before the drain, which may change how
// the agent answers, and keeps the time short between the end of the drain and the stop.
func (s *Swapper) NoteAhead(ctx context.Context, operation string, e roster.Entry) {
	if _, noted := s.earlyNoteOf(operation, e.Spec.Name, e.Named); noted || !e.Running() {
		return
	}
	if n := s.observe(ctx, e, e.Named); ctx.Err() == nil && !n.Unseen {
		n.Operation = operation
		s.earlyNotes.Store(e.Spec.Name, earlyNote{n, e.Life()})
	}
}

func (s *Swapper) earlyNoteOf(operation, agent string, c *engine.Container) (roster.Note, bool) {
	stored, _ := s.earlyNotes.Load(agent)
	early, _ := stored.(earlyNote)
	return early.Note, early.Operation == operation && early.life == roster.LifeOf(c)
}

func (x *executor) recall(c *engine.Container) roster.Note {
	defer x.earlyNotes.Delete(x.Agent)
	if n, noted := x.earlyNoteOf(x.Op.ID, x.Agent, c); noted && c.Status == engine.Running {
		return n
	}
	return x.observe(x.Shutdown, x.entry, c)
}

// returnsTo reports whether the plan leaves a failure for the revision that a note is about. What has failed is no
// measure, so that is held to what it did itself.
func (x *executor) returnsTo(n *roster.Note) bool {
	p, f := x.entry.Probation, x.entry.Failure
	return x.plan.Target.Key == n.Revision && (p != nil && p.Failed.Reached() || f != nil && f.SecondTry != nil && x.plan.Has(plan.Load))
}

func (s *Swapper) observe(ctx context.Context, e roster.Entry, c *engine.Container) roster.Note {
	n := roster.Note{Container: c.ID, Revision: roster.KeyOf(c)}
	image := e.Spec.Known(c.Variables...)
	database := image.Kind == known.Database
	if c.Status != engine.Running || e.IsJob() || e.Spec.IsGateway() || database && c.Check != nil {
		return n
	}
	n.Quiet = s.notPrinted(ctx, c, image.Failures)
	if !s.lendsNetwork(e.Spec.Name) { // or its ports may be another's, which follows only after the gate
		n.Exposed = c.Exposed
	}
	if database {
		image.ReadyURL = ""
	} else if len(n.Exposed) == 0 && image.ReadyURL == "" {
		return n
	}
	if err := s.observePorts(ctx, &n, c, image); err != nil {
		s.Log.Warn().Err(err).Str("agent", e.Spec.Name).Msg("its ports cannot be looked at, so they are not compared")
		n.Open, n.Unseen = nil, true
	}
	return n
}

func (s *Swapper) observePorts(ctx context.Context, n *roster.Note, c *engine.Container, image known.Image) error {
	l := s.newLookout(c)
	defer l.close()
	sight, err := l.look(ctx, 0)
	if err != nil {
		return err
	}
	var urls []string
	for _, listener := range sight.Listening {
		port := int(listener.Port())
		// A database is there to be connected to, whether or not its image says so.
		counts := slices.Contains(n.Exposed, port) || image.Kind == known.Database && len(c.Exposed) == 0 && len(c.Networks) > 0
		if !counts || slices.ContainsFunc(n.Open, func(p roster.OpenPort) bool { return p.Number == port }) {
			continue
		}
		_, outside := sight.Open(port)
		n.Open = append(n.Open, roster.OpenPort{Number: port, Outside: outside})
		if image.Kind != known.Database && slices.Contains(c.Published, port) {
			urls = append(urls, frontPage(port))
		}
	}
	if image.ReadyURL != "" {
		urls = append(urls, image.ReadyURL)
	}
	if sight, err = l.look(ctx, noteTimeout, urls...); err != nil {
		return err
	}
	for i, p := range n.Open {
		n.Open[i].Answers = works(sight.Statuses[frontPage(p.Number)])
	}
	if succeeds(sight.Statuses[image.ReadyURL]) {
		n.ReadyURL = image.ReadyURL
	}
	return nil
}

func frontPage(port int) string { return fmt.Sprintf("http://localhost:%d/", port) }
func works(status int) bool     { return status > 0 && status < 500 }
func succeeds(status int) bool  { return status/100 == 2 }

// notPrinted returns those of the lines that a container started without. If its output cannot be read, that is none.
func (s *Swapper) notPrinted(ctx context.Context, c *engine.Container, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	var patterns []*regexp.Regexp
	for _, line := range lines {
		patterns = append(patterns, literal(line))
	}
	found, err := s.search(ctx, c, patterns, startBytes)
	if err != nil {
		return nil
	}
	var quiet []string
	for i, line := range lines {
		if !found[i] {
			quiet = append(quiet, line)
		}
	}
	return quiet
}

func (s *Swapper) lendsNetwork(agent string) bool {
	return slices.ContainsFunc(s.Roster.All(), func(e roster.Entry) bool { return e.Spec.NetworkMode == spec.AgentPrefix+agent })
}

// noteFor returns the note that a container is held to: one that this change, or one of those operations, has made of
// the container itself or of the one that it replaces.
func (x *executor) noteFor(c *engine.Container, operations ...string) roster.Note {
	if r := x.record(); r != nil {
		operations = append(operations, r.Operation)
	}
	e, _ := x.Roster.Get(x.Agent)
	if e.Agent == nil || e.Noted == nil {
		return roster.Note{}
	}
	if n := e.Noted; slices.Contains(append(operations, x.Op.ID), n.Operation) && (n.Container == c.ID || n.Container == c.Labels[roster.LabelReplaces]) {
		return *n
	}
	return roster.Note{}
}
