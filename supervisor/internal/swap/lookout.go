package swap

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/ports"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	// labelLookout is on a lookout's worker, and names the process that has made it.
	labelLookout = "drover.lookout"
	// lookoutGrace is how much longer than its requests a worker may take, before it is given up.
	lookoutGrace = 30 * time.Second
)

var thisProcess = rand.Text()

// lookout looks at the ports of one life of a container: from the host while that will do, and then through a worker in
// its network namespace. The engine removes the worker once it is closed, or drover has died.
type lookout struct {
	swapper   *Swapper
	container *engine.Container
	worker    engine.WorkerStream
	client    *ports.Client
}

func (s *Swapper) newLookout(c *engine.Container) *lookout { return &lookout{swapper: s, container: c} }

func (l *lookout) look(ctx context.Context, timeout time.Duration, urls ...string) (sight ports.Sight, err error) {
	if s, c := l.swapper, l.container; l.worker == nil {
		if c.Outside != nil {
			if sight, enough := c.Outside.Look(ctx, urls...); enough {
				return sight, nil
			}
		}
		l.worker, err = s.Engine.StartWorker(ctx, engine.Worker{
			Args: []string{ports.Command}, User: "65534:65534", NetworkOf: c.ID, AutoRemove: true,
			Labels: map[string]string{roster.LabelInstance: s.Store.Instance(), labelLookout: thisProcess},
		})
		if err != nil {
			return sight, err
		}
		l.client = ports.NewClient(l.worker)
	}
	defer time.AfterFunc(timeout+lookoutGrace, l.close).Stop()
	if sight, err = l.client.Look(timeout, urls...); err != nil && !errors.Is(err, engine.ErrUnknown) {
		err = fmt.Errorf("the worker that looks at its ports gave no answer: %w", err)
	}
	return sight, err
}

func (l *lookout) close() {
	if l != nil && l.worker != nil {
		_ = l.worker.Close() // it never fails
	}
}

// RemoveOldLookouts removes those that an earlier drover made and did not start, which the engine leaves.
func (s *Swapper) RemoveOldLookouts(ctx context.Context) {
	if s.Roster.AwaitEngine(ctx) != nil {
		return
	}
	workers, err := s.Engine.Workers(ctx, map[string]string{roster.LabelInstance: s.Store.Instance()})
	for _, w := range workers {
		if maker := w.Labels[labelLookout]; maker != "" && maker != thisProcess {
			err = errors.Join(err, s.Engine.RemoveWorker(ctx, w.ID))
		}
	}
	if err != nil {
		s.Log.Debug().Err(err).Msg("a worker may stay until the next start")
	}
}

// Outsiders says what writes a member's data from outside its group, whose containers have the addresses in own.
func (s *Swapper) Outsiders(ctx context.Context, member checkpoints.Subject, isDatabase bool, own []string) ([]string, error) {
	found, err := s.Data.OtherWriters(ctx, member)
	if err != nil || !isDatabase || !member.Running() || member.Paused() {
		return found, err
	}
	callers, err := s.Callers(ctx, member.Named)
	if callers = slices.DeleteFunc(callers, func(address string) bool { return slices.Contains(own, address) }); len(callers) > 0 {
		found = append(found, fmt.Sprintf("%s, outside the group, is connected to %s", strings.Join(callers, " and "), member.Spec.Name))
	} else if err != nil && !errors.Is(err, engine.ErrUnknown) {
		found, err = append(found, "it is not known who is connected to "+member.Spec.Name), nil
	}
	return found, err
}

// Callers returns the addresses from which a running container has established incoming TCP connections, sorted,
// loopback aside. It may cost a worker's start. After an error, nothing is known.
func (s *Swapper) Callers(ctx context.Context, c *engine.Container) (addresses []string, err error) {
	l := s.newLookout(c)
	defer l.close()
	sight, err := l.look(ctx, 0)
	for _, caller := range sight.Callers {
		addresses = append(addresses, caller.String())
	}
	return addresses, err
}
