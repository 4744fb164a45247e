package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/api"
)

// drover runs Reply, Reset and Bootstrap as processes of their own, so they meet the agent through files.
const (
	handoverFile  = "/HANDOVER.md"
	bootstrapFile = "/bootstrap"
	memoryFile    = "/memory"
)

// handOver opens a rollover when the context is full, and answers one that an operator has opened.
func (a *agent) handOver(ctx context.Context) (rolling bool, err error) {
	rolls, err := a.api.Operations(ctx, api.OperationQuery{Agent: a.name, Kind: api.KindRollover, Limit: 10})
	if err != nil {
		return false, err
	}
	var pending api.Operation
	for _, roll := range rolls.Items {
		if roll.State == api.OpPending {
			pending = roll
		} else if !roll.State.Final() {
			return true, nil
		}
	}
	a.takeOver() // after the listing, so that a roll that has just ended is not opened again
	if pending.ID == "" {
		if a.full() < 100 {
			return false, nil
		}
		if pending, err = a.api.OpenRollover(ctx, a.name, "my context is full"); err != nil {
			return false, err
		}
	}
	a.log.Print("writing my handover, for a fresh copy of me to carry on from")
	if err := os.WriteFile(handoverFile, fmt.Appendf(nil, "Tasks done so far: %d\n", a.done), 0o644); err != nil {
		return false, err
	}
	_, err = a.api.Confirm(ctx, pending.ID)
	return true, err
}

var tasksDone = regexp.MustCompile(`Tasks done so far: (\d+)`)

// takeOver reads the handover, if one has been delivered.
func (a *agent) takeOver() {
	text, _ := os.ReadFile(bootstrapFile)
	if match := tasksDone.FindSubmatch(text); match != nil && os.Remove(bootstrapFile) == nil {
		a.done, _ = strconv.Atoi(string(match[1]))
		a.context = 0
		a.log.Printf("read the handover: carrying on after task %d, with an empty context", a.done)
	}
}

func (a *agent) remember(news string) error {
	return os.WriteFile(memoryFile, fmt.Appendf(nil, "%s. That was task %d, and my context is %d%% full.", news, a.done, a.full()), 0o644)
}

// Reset is the agent's rollover.reset command.
func Reset() error { return os.RemoveAll(memoryFile) }

// Bootstrap is the agent's rollover.prompt command.
func Bootstrap(text []byte) error { return os.WriteFile(bootstrapFile, text, 0o644) }

// Reply is the agent's prompt command.
func Reply(message []byte, out io.Writer) error {
	memory, err := os.ReadFile(memoryFile)
	if err != nil {
		memory = []byte("I have only just started.")
	}
	_, err = fmt.Fprintf(out, "You said %q. I am the %s, on build %s. %s\n",
		strings.TrimSpace(string(message)), os.Getenv("DEMO_ROLE"), os.Getenv("DEMO_BUILD"), memory)
	return err
}
