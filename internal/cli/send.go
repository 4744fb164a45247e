package cli

import (
	"context"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/client"
)

func sendCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send NAME TEXT",
		Short: "Send an agent a message, and print its reply",
		Long: `Send an agent a message, and print its reply. A TEXT of - is read from standard input.

The message waits until the agent is idle, and reaches its prompt command on standard input.`,
		Args:              takes(2, -1),
		ValidArgsFunction: a.completeAgents,
	}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		text := strings.Join(args[1:], " ")
		if text == "-" {
			raw, err := a.readInput(ctx, api.MaxMessage+1)
			if err != nil {
				return err
			}
			text = string(raw)
		}
		if len(text) > api.MaxMessage {
			return api.Errorf(api.TooLarge, "the message is past the limit of %d KiB", api.MaxMessage>>10)
		}
		if err := validText("the message", text); err != nil {
			return err
		}
		op, err := c.Send(ctx, args[0], text, !a.detach)
		if err != nil {
			return err
		}
		return a.follow(ctx, op)
	})
	a.operationFlags(cmd)
	return cmd
}

// validText refuses what JSON would silently alter.
func validText(what, text string) error {
	if !utf8.ValidString(text) {
		return usagef("%s is not UTF-8 text", what)
	}
	return nil
}

// readInput reads up to limit bytes of standard input. Unlike a plain read, it gives way to Ctrl-C.
func (a *app) readInput(ctx context.Context, limit int64) ([]byte, error) {
	var raw []byte
	done := make(chan error, 1)
	go func() {
		var err error
		raw, err = io.ReadAll(io.LimitReader(a.stdin, limit))
		done <- err
	}()
	select {
	case err := <-done:
		return raw, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (a *app) reportReply(op api.Operation) {
	exchange := op.Result.Exchange
	reply := exchange.Reply
	if exchange.ReplyBase64 != nil {
		reply = string(exchange.ReplyBase64)
	}
	a.printVerbatim(reply)
	if op.State != api.OpSucceeded && exchange.Stderr != "" {
		a.notef("%s", strings.TrimRight(exchange.Stderr, "\n"))
	}
	if exchange.ReplyCut {
		a.warn("the reply was cut at the limit of 1 MiB")
	}
}

// printVerbatim prints an agent's text byte for byte or, to a terminal, as whole lines of plain text.
func (a *app) printVerbatim(text string) {
	if !isTerminal(a.stdout.raw) {
		_, a.stdout.err = io.WriteString(a.stdout.raw, text)
	} else if text != "" {
		a.printf("%s", strings.TrimSuffix(text, "\n"))
	}
}
