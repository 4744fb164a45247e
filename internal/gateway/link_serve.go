package gateway

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

const changedPause = 100 * time.Millisecond

// ServeLink answers drover on conn until that fails or ctx ends, and closes it.
func (g *Gateway) ServeLink(ctx context.Context, conn io.ReadWriteCloser) error {
	group, ctx := errgroup.WithContext(ctx)
	answers := make(chan answer)
	send := func(a answer) error {
		select {
		case answers <- a:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	group.Go(func() error { return readLines(conn, func(q question) error { return send(g.answer(q)) }) })
	group.Go(func() error { return g.announceChanges(ctx, send) })
	group.Go(func() error {
		for out := json.NewEncoder(conn); ; {
			select {
			case a := <-answers:
				if err := out.Encode(a); err != nil {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	group.Go(func() error {
		<-ctx.Done()
		return conn.Close()
	})
	return group.Wait()
}

func (g *Gateway) answer(q question) answer {
	a := answer{ID: q.ID}
	switch {
	case q.Ask == askConfigure && q.Config != nil:
		if err := g.configure(*q.Config); err != nil {
			a.Error = err.Error()
		}
	case q.Ask == askStatus:
		status, _ := g.status()
		a.Status = &status
	case q.Ask == askUsage:
		a.Usage = g.usage(q.Agent)
	case q.Ask == askExited:
		g.exited(q.Agent, q.At)
	default:
		a.Unsupported = true
	}
	return a
}

// announceChanges sleeps until something happens or something is due to end.
func (g *Gateway) announceChanges(ctx context.Context, send func(answer) error) error {
	for {
		changed := g.changed.Next()
		var due <-chan time.Time
		if _, next := g.status(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		if err := send(answer{Changed: true}); err != nil {
			return err
		}
		sleep(ctx, changedPause)
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
