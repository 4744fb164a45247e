package tasks

import (
	"context"
	"reflect"
	"runtime/debug"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
)

// afterBug is how long a loop waits after a round has panicked.
const afterBug = time.Second

// Next says when a loop's next round is due. Each round fills in a new one.
type Next struct {
	signals []<-chan struct{}
	at      time.Time // zero for no time
}

// On asks for a round when any of those channels is ready. Call it before reading what they tell of.
func (n *Next) On(signals ...<-chan struct{}) { n.signals = append(n.signals, signals...) }

// In asks for a round within d.
func (n *Next) In(d time.Duration) {
	if at := time.Now().Add(d); n.at.IsZero() || at.Before(n.at) {
		n.at = at
	}
}

// By asks for a round no later than at. A time that has passed is ignored.
func (n *Next) By(at time.Time) { n.Due(at) }

// Due reports whether that time has come. If not, it asks for a round then.
func (n *Next) Due(at time.Time) bool {
	left := time.Until(at)
	if left > 0 {
		n.In(left)
	}
	return left <= 0
}

func (n *Next) await(ctx context.Context) {
	if !n.at.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, n.at)
		defer cancel()
	}
	var cases []reflect.SelectCase
	for _, signal := range append(n.signals, ctx.Done()) {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(signal)})
	}
	reflect.Select(cases)
}

// Loop calls round at once, and again whenever it has asked for that, until the group stops. It pauses between rounds,
// so that a burst of events costs one. A round that panics is logged and tried again.
func (g *Group) Loop(pause time.Duration, round func(context.Context, *Next)) {
	g.Go(func(ctx context.Context) {
		for {
			next := &Next{}
			if Guard(g.log, func() error { round(ctx, next); return nil }) != nil {
				next = &Next{at: time.Now().Add(afterBug)}
			}
			next.await(ctx)
			if ctx.Err() != nil || Sleep(ctx, pause) != nil {
				return
			}
		}
	})
}

// Guard turns a panic in fn into an error.
func Guard(log zerolog.Logger, fn func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error().Any("panic", cause).Bytes("stack", debug.Stack()).Msg("a bug in drover")
			err = api.Errorf(api.Internal, "drover hit a bug (%v); its log has the details", cause)
		}
	}()
	return fn()
}
