package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/terminal"
)

const (
	progressEvery = 400 * time.Millisecond // an operation's end is seen at once, whatever this is
	repeatEvery   = 30 * time.Second
)

// follow shows an operation's progress and then its result. It returns nil only if it succeeded.
func (a *app) follow(ctx context.Context, op api.Operation) error {
	if a.detach {
		err := a.print(op, func() { a.printf("%s", op.ID) })
		if op.State.Final() {
			return errors.Join(err, failure(op, false))
		}
		return err
	}
	view, reply := a.newProgress(), &liveReply{app: a}
	for !op.State.Final() {
		if len(reply.printed) == 0 {
			view.show(op)
		}
		reply.follow(ctx, op)
		next, err := a.await(ctx, op.ID, progressEvery)
		if err != nil {
			reply.endLine()
			return err
		}
		op = next
	}
	op = reply.rest(op)
	a.noteFollowers(ctx, op.Result.Run)
	if a.json && a.jsonByAgent {
		var err error
		for _, part := range byAgent(op) {
			err = errors.Join(err, a.print(part, nil))
		}
		return errors.Join(err, failure(op, false))
	}
	return errors.Join(a.print(op, func() { reporter{a, op, a.notef}.report(view.rows) }), failure(op, !a.json))
}

// await returns an operation once it has ended or limit has passed. It keeps trying while drover restarts.
func (a *app) await(ctx context.Context, id string, limit time.Duration) (api.Operation, error) {
	c, err := a.client()
	if err != nil {
		return api.Operation{}, err
	}
	op, err := retry(ctx, a, func() (api.Operation, error) {
		ctx, cancel := context.WithTimeout(ctx, limit+30*time.Second)
		defer cancel()
		return c.Wait(ctx, id, limit)
	})
	switch {
	case ctx.Err() != nil:
		return op, fmt.Errorf("no longer watching, but the operation goes on: `drover ops %s` shows it, `drover cancel %s` ends it", id, id)
	case err != nil:
		return op, &exitError{exitFailed, fmt.Errorf("how operation %s ended is not known; try `drover ops %s`: %w", id, id, err)}
	}
	return op, nil
}

// followEach starts an operation for every name before it follows any, so that they run together.
// If one is refused or fails, the others are still followed to their end.
func (a *app) followEach(ctx context.Context, names []string, start func(name string) (api.Operation, error)) error {
	var failures []error
	var ops []api.Operation
	for _, name := range names {
		if op, err := start(name); err != nil {
			failures = append(failures, err)
		} else {
			ops = append(ops, op)
		}
	}
	for _, op := range ops {
		if err := a.follow(ctx, op); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == 0 || len(names) == 1 {
		return errors.Join(failures...)
	}
	code := exitFailed
	if len(failures) == len(names) {
		code = ExitCode(failures[0])
	}
	return &exitError{code, fmt.Errorf("%d of %d were not done:\n%w", len(failures), len(names), errors.Join(failures...))}
}

// progress says what is new in an operation since it last looked.
type progress struct {
	*app
	rows int // how many of a run's finished rows it has printed
	said map[string]shownLine
}

func (a *app) newProgress() *progress { return &progress{app: a, said: map[string]shownLine{}} }

type shownLine struct {
	noDigits string
	at       time.Time
}

func (p *progress) show(op api.Operation) {
	run := op.Result.Run
	if run == nil {
		p.say(op.Agent, op.Progress)
		return
	}
	if run.DryRun {
		return
	}
	if !p.json {
		// A group's rows arrive one by one, so they wait for a later row, or for the run's end.
		end := len(run.Agents)
		for end > p.rows && run.Agents[end-1].Group != "" && run.Agents[end-1].Group == run.Agents[len(run.Agents)-1].Group {
			end--
		}
		reporter{p.app, op, p.notef}.printRows(run.Agents[min(p.rows, end):end])
		p.rows = max(p.rows, end)
	}
	quiet := true
	for _, row := range run.Remaining {
		p.say(row.Agent, row.Progress)
		quiet = quiet && row.Progress == ""
	}
	if quiet { // otherwise the run's own progress only sums up its rows'
		p.say("", op.Progress)
	}
}

// say prints a line of progress, unless only its numbers differ from the last one about that subject.
func (p *progress) say(subject, text string) {
	noDigits := strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
	if last := p.said[subject]; text == "" || noDigits == last.noDigits && time.Since(last.at) < repeatEvery {
		return
	}
	p.said[subject] = shownLine{noDigits, time.Now()}
	if subject != "" && !slices.Contains(strings.Fields(strings.ReplaceAll(text, ",", " ")), subject) {
		text = subject + ": " + text
	}
	p.notef("  … %s", terminal.OneLine(text))
}
