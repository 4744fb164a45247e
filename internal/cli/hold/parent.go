package hold

import (
	"context"
	"slices"

	"github.com/drover/drover/internal/cli/client"
)

// Parent is the work that started this process: a message that drover delivers, or a task under
// `drover work`. Both fields are empty for any other process.
type Parent struct{ Message, Hold string }

// ParentFrom reads the variables that such work sets.
func ParentFrom(getenv func(string) string) Parent {
	return Parent{Message: getenv("DROVER_MESSAGE"), Hold: getenv("DROVER_HOLD")}
}

// KeepsBusy reports whether drover still waits for that work. If it does, this process must not wait
// for a drain, since the drain waits for this process. The server is asked, because a process that
// finished work has left behind has the variables too.
func (p Parent) KeepsBusy(ctx context.Context, c *client.Client, name string) (bool, error) {
	if p == (Parent{}) {
		return false, nil
	}
	agent, err := c.Agent(ctx, name)
	return slices.Contains(agent.BusyWith, "message "+p.Message) || slices.Contains(agent.BusyWith, "hold "+p.Hold), err
}
