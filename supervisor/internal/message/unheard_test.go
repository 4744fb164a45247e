package message_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestAMessageThatFailsNeedsAPersonOnlyIfNobodyWaitsForIt(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(w *sim.World, id string)
		want      string
	}{
		"nobody waits":     {func(*sim.World, string) {}, api.AttentionMessageFailed},
		"drover restarted": {func(w *sim.World, _ string) { sim.Pass(time.Second); w.Crash() }, api.AttentionMessageFailed},
		"its sender left": {func(w *sim.World, id string) {
			ctx, cancel := context.WithTimeout(w.T.Context(), 10*time.Second)
			defer cancel()
			sim.Must(w.Operations.Wait(ctx, sim.Admin, id))
		}, api.AttentionMessageFailed},
		"its sender waits": {func(w *sim.World, id string) { sim.Must(w.Operations.Wait(w.T.Context(), sim.Admin, id)) }, ""},
		"its reply is read": {func(w *sim.World, id string) {
			sim.Must(0, sim.Must(w.Messages.Reply(sim.Admin, id, 0))(w.T.Context(), io.Discard))
		}, ""},
		"it is cancelled": {func(w *sim.World, id string) { sim.Pass(time.Second); sim.Must(w.Operations.Cancel(sim.Admin, id)) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, func(t *testing.T, w *sim.World) {
				w.Fake.Command("think", func(ctx context.Context, call enginetest.Exec) int {
					select {
					case <-time.After(time.Minute):
					case <-ctx.Done():
					}
					return len(call.Stdin) - len("ok")
				})
				w.Deploy(sim.Talker("ann"))
				c.meanwhile(w, sim.Must(w.Messages.Send(sim.Admin, "ann", "fail", true)).ID)
				sim.Pass(2 * time.Minute)
				sim.Expect(t, "attention", w.Attention("ann"), c.want)
				w.Succeed(w.Tell("ann", "ok"))
				sim.Expect(t, "attention after one that worked", w.Attention("ann"), "")
			})
		})
	}
}
