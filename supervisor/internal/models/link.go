package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// answerTimeout is how long a gateway may take over one exchange.
const answerTimeout = 10 * time.Second

var errNoLink = errors.New("it has no link to drover")

// session is the state of drover's connection to one gateway.
type session struct {
	exchanging chan struct{} // held for each exchange, so that an old configuration never follows a new one
	joining    chan struct{} // held while its networks are changed

	// Under Gateways.mu.
	link     *gateway.Link
	status   gateway.Status // the last one
	current  bool           // the link is open, and answered the last question
	lost     time.Time      // since when it has not been current
	rejected error          // why it did not take its configuration
	begun    int            // counts the exchanges

	// Under exchanging.
	exitsSent   map[string]time.Time // by agent: the last exit that was sent over exitsSentOn
	exitsSentOn *gateway.Link
}

func (g *Gateways) sessionOf(project string) *session {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sessions[project] == nil {
		g.sessions[project] = &session{exchanging: make(chan struct{}, 1), joining: make(chan struct{}, 1), lost: time.Now()}
	}
	return g.sessions[project]
}

// peek returns a copy of what is known of a project's gateway.
func (g *Gateways) peek(project string) session {
	c := g.sessionOf(project)
	g.mu.Lock()
	defer g.mu.Unlock()
	return session{link: c.link, status: c.status, current: c.current, lost: c.lost, rejected: c.rejected, begun: c.begun}
}

func acquire(ctx context.Context, lock chan struct{}) (release func(), err error) {
	select {
	case lock <- struct{}{}:
		return func() { <-lock }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Serve is drover's end of a gateway's link, until that or ctx ends. It calls accept only for a gateway, since
// whoever is at the other end is sent its project's keys.
func (g *Gateways) Serve(ctx context.Context, caller api.Caller, accept func() (io.ReadWriteCloser, error)) error {
	e, known := g.Roster.Get(caller.Agent)
	if !known || !e.Spec.IsGateway() {
		return api.Errorf(api.Forbidden, "only a project's model gateway may open this link")
	}
	conn, err := accept()
	if err != nil {
		return err
	}
	project, link := e.Spec.Project, gateway.NewLink(conn)
	c := g.sessionOf(project)
	g.mu.Lock()
	before := c.link
	c.link = link
	g.mu.Unlock()
	if before != nil {
		_ = before.Close() // of a process that is gone
	}
	defer g.publish(project, link, gateway.Status{}, gateway.ErrLinkClosed)
	defer link.Close() //nolint:errcheck // the gateway dials again
	for {
		select {
		case <-link.Changed():
			_ = g.exchange(ctx, project) // what went wrong is published
		case <-link.Done():
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// exchange brings a gateway up to date, and publishes an answer that it gave after this call began.
func (g *Gateways) exchange(ctx context.Context, project string) error {
	c, asked := g.sessionOf(project), g.peek(project).begun
	release, err := acquire(ctx, c.exchanging)
	if err != nil {
		return err
	}
	defer release()
	if g.peek(project).begun == asked { // otherwise another caller's exchange has served this one too
		g.mu.Lock()
		c.begun++
		link := c.link
		g.mu.Unlock()
		if link != nil {
			// Not the caller's context: its cancellation says nothing of the gateway.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
			defer cancel()
			status, err := g.syncOver(ctx, project, c, link)
			if err != nil {
				_ = link.Close() // one that lives dials again
			}
			g.publish(project, link, status, err)
		}
	}
	if now := g.peek(project); now.current {
		return now.rejected
	}
	return errNoLink
}

func (g *Gateways) syncOver(ctx context.Context, project string, c *session, link *gateway.Link) (gateway.Status, error) {
	if c.exitsSentOn != link {
		c.exitsSent, c.exitsSentOn = map[string]time.Time{}, link
	}
	for _, e := range g.users(project) {
		if at := g.lastExit(e); !at.Equal(c.exitsSent[e.Spec.Name]) {
			if err := link.Exited(ctx, e.Spec.Name, at); err != nil {
				return gateway.Status{}, err
			}
			c.exitsSent[e.Spec.Name] = at
		}
	}
	status, err := link.Status(ctx)
	if err != nil {
		return status, err
	}
	config, due, rejected := g.configDue(project, status)
	if due {
		rejected = link.Configure(ctx, config)
		status, err = link.Status(ctx)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c.rejected = nil
	if rejected != nil {
		c.rejected = fmt.Errorf("it did not take its configuration: %w", rejected)
	}
	return status, err
}

func (g *Gateways) configDue(project string, has gateway.Status) (_ gateway.Config, due bool, _ error) {
	r, found := g.record(project)
	if !found || r.Restored && has.Revision != "" {
		return gateway.Config{}, false, nil
	}
	config, err := g.configOf(project, r)
	return config, err == nil && config.Revision != has.Revision, err
}

// lastExit returns a time by which the agent's last process was gone, and its present one had not begun.
func (g *Gateways) lastExit(e roster.Entry) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	at := ifPast(g.starting[e.Spec.Name])
	switch c := e.Named; {
	case c == nil:
	case ifPast(c.FinishedAt).After(at):
		at = c.FinishedAt
	case at.IsZero(): // the engine notes a start a little late, so this is the last resort
		at = ifPast(c.StartedAt)
	}
	return at
}

// ifPast returns zero for a time from before the clock was set back, which would pass for an exit after all present work.
func ifPast(t time.Time) time.Time {
	if time.Until(t.Round(0)) > time.Second {
		return time.Time{}
	}
	return t
}

// publish stores a link's answer, or its failure, and wakes those who wait for the agents that it concerns.
func (g *Gateways) publish(project string, link *gateway.Link, status gateway.Status, err error) {
	c := g.sessionOf(project)
	g.mu.Lock()
	if c.link != link {
		g.mu.Unlock()
		return
	}
	before, flipped := c.status, c.current != (err == nil)
	c.current = err == nil
	if c.current {
		c.status = status
	} else {
		c.link = nil
	}
	if flipped && !c.current {
		c.lost = time.Now()
	}
	g.mu.Unlock()
	for _, e := range g.users(project) {
		if name := e.Spec.Name; flipped || err == nil && !reflect.DeepEqual(before.Agents[name], status.Agents[name]) {
			g.Roster.NotifyOf(name)
		}
	}
	if flipped || before.Problem != status.Problem || before.Revision != status.Revision {
		g.Roster.NotifyOf(spec.GatewayName(project))
	}
}

// Sync returns once a project's gateway has its present configuration. It waits a while for one that is just
// linking. A project without a gateway needs nothing.
func (g *Gateways) Sync(ctx context.Context, project string) error {
	if _, exists := g.gatewayOf(project); !exists {
		return nil
	}
	wait, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_ = g.Roster.Await(wait, func() (bool, error) { // the exchange tells how it ended
		e, _ := g.gatewayOf(project)
		return g.peek(project).current || !e.Running(), nil
	})
	if err := g.exchange(ctx, project); err != nil {
		return api.Errorf(api.NotRunning, "the gateway %s does not have the present keys and budgets yet, since %v; see `drover logs %[1]s`",
			spec.GatewayName(project), err)
	}
	return nil
}
