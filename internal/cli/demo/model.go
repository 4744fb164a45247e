package demo

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/drover/drover/internal/gateway/standin"
)

// The stand-in is a service of the demo, which its agents reach through the gateway.
const (
	modelService = "stand-in-model"
	modelPort    = "8080"
)

// ServeModel runs the stand-in model until ctx ends.
func ServeModel(ctx context.Context) error {
	return standin.Server{Think: 500 * time.Millisecond}.Run(ctx, ":"+modelPort)
}

// ask calls the model as any SDK would, with a prompt that grows with the agent's context.
func (a *agent) ask(ctx context.Context, doing string) error {
	prompt := strings.Repeat("Notes from an earlier task. ", 15*a.context) + "I am " + doing
	reply, err := standin.Ask(ctx, os.Getenv("ANTHROPIC_BASE_URL"), "no key is needed", standin.Request{
		Model: standin.Model, Messages: []standin.Message{{Role: "user", Content: standin.Content{{Type: "text", Text: prompt}}}},
	})
	if err == nil {
		a.log.Printf("task %d: asked the stand-in model, for %d tokens", a.done+1, reply.Usage.InputTokens+reply.Usage.OutputTokens)
	}
	return err
}
