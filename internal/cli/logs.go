package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

func logsCommand(a *app) *cobra.Command {
	var (
		q       api.LogQuery
		raw     bool
		project string
	)
	cmd := &cobra.Command{Use: "logs NAME... | --project P", Short: "Print agents' output", Args: takes(0, -1), ValidArgsFunction: a.completeAgents}
	cmd.RunE = a.withClient(func(ctx context.Context, c *client.Client, names []string) error {
		if len(names) == 0 && project == "" {
			return usagef("usage: %s", cmd.UseLine())
		}
		if cmd.Flags().Changed("previous") && q.Previous < 1 {
			return usagef("--previous counts from 1, the container that was replaced last")
		}
		names, err := chosen(ctx, c, names, project, nil)
		if err != nil {
			return err
		}
		a.stdout.Colours = terminal.Is(a.stdout.Raw)
		var out io.Writer = a.stdout
		if raw {
			out = a.stdout.Raw
		}
		if len(names) == 1 && project == "" {
			err = c.Logs(ctx, names[0], q, out)
		} else {
			err = mergeLogs(ctx, c, names, q, out)
		}
		if q.Follow && ctx.Err() != nil {
			return nil
		}
		return err
	})
	flags := cmd.Flags()
	flags.StringVarP(&project, "project", "p", "", projectHelp)
	flags.BoolVarP(&q.Follow, "follow", "f", false, "keep printing until the container stops")
	flags.IntVarP(&q.Tail, "tail", "n", -1, "only this `number` of lines, from the end; -1 for all")
	flags.Var((*sinceFlag)(&q.Since), "since", "only lines since "+sinceHelp)
	flags.BoolVarP(&q.Timestamps, "timestamps", "t", false, "begin each line with its time")
	flags.IntVar(&q.Previous, "previous", 0, "print the output of the last replaced container; --previous=2 or 3 for older ones")
	flags.Lookup("previous").NoOptDefVal = "1"
	flags.BoolVar(&raw, "raw", false, "print terminal escape codes as they are, instead of as text")
	return cmd
}

// mergeLogs begins each line with its agent's name. It prints one agent after another or, when following, lines as they come.
func mergeLogs(ctx context.Context, c *client.Client, names []string, q api.LogQuery, out io.Writer) error {
	var (
		turn    sync.Mutex
		readers sync.WaitGroup
	)
	width := len(slices.MaxFunc(names, func(a, b string) int { return len(a) - len(b) }))
	failures := make([]error, len(names))
	for i, name := range names {
		readers.Go(func() {
			lines := &namedLines{out: out, turn: &turn, prefix: fmt.Sprintf("%-*s | ", width, name)}
			if err := errors.Join(c.Logs(ctx, name, q, lines), lines.flush()); err != nil {
				failures[i] = fmt.Errorf("%s: %w", name, err)
			}
		})
		if !q.Follow {
			readers.Wait()
		}
	}
	readers.Wait()
	return errors.Join(failures...)
}

// maxLine is the length past which a line that has not ended is printed anyway.
const maxLine = 1 << 20

// namedLines writes whole lines, each after a prefix, taking turns with others.
type namedLines struct {
	out    io.Writer
	turn   *sync.Mutex
	prefix string
	line   []byte
}

func (n *namedLines) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		n.line = append(n.line, part...)
		if bytes.HasSuffix(part, []byte("\n")) || len(n.line) > maxLine {
			if err := n.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (n *namedLines) flush() error {
	if len(n.line) == 0 {
		return nil
	}
	n.turn.Lock()
	defer n.turn.Unlock()
	_, err := fmt.Fprintf(n.out, "%s%s\n", n.prefix, bytes.TrimSuffix(n.line, []byte("\n")))
	n.line = n.line[:0]
	return err
}
