package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/roster"
)

var errGiveWay = errors.New("another operation goes first")

// Messages delivers text to agents through their prompt command: in order, and never twice.
type Messages struct {
	core  *core
	drain *Drain
	halt  *Halt

	admitting sync.Mutex // so that two messages cannot each close half of a cycle
}

// messageRequest is a message's progress. Its text is in the operation's result.
type messageRequest struct {
	Exec string `json:"exec,omitempty"`
	Roll string `json:"roll,omitempty"` // the rollover that it asks for, and is pointless without
}

func newMessages(c *core, drain *Drain, halt *Halt) *Messages {
	m := &Messages{core: c, drain: drain, halt: halt}
	c.runner.Register(api.KindMessage, ops.Kind{Run: m.run, Enter: func(op *ops.Op) {
		op.Keep(locks.TurnKey(op.Agent), c.locks.Queue(locks.TurnKey(op.Agent), op.ID))
	}})
	return m
}

// Send queues a message. waits says that the caller will wait for the reply.
func (m *Messages) Send(c api.Caller, name, text string, waits bool) (api.Operation, error) {
	return m.send(c, name, text, waits, messageRequest{})
}

func (m *Messages) send(c api.Caller, name, text string, waits bool, req messageRequest) (api.Operation, error) {
	e, err := m.recipient(c, name)
	if err != nil {
		return api.Operation{}, err
	}
	name = e.Spec.Name
	switch {
	case len(text) > api.MaxMessage:
		err = api.Errorf(api.TooLarge, "text: a message is limited to %d KiB", api.MaxMessage>>10)
	case text == "":
		err = api.Invalidf("text", "a message needs some")
	case len(e.Spec.Settings.Prompt) == 0:
		err = api.Errorf(api.Invalid, "%s takes no messages; give its service an `x-drover.prompt` command and apply it", name)
	case e.Desired == api.StateStopped || e.Done():
		err = notRunning(name)
	case c.Role == api.Self && m.drain.isClosed(name):
		err = draining(name)
	default:
		err = m.core.needEngine()
	}
	if err != nil {
		return api.Operation{}, err
	}

	if c.Role == api.Self {
		m.admitting.Lock()
		defer m.admitting.Unlock()
		if waits && m.reaches(name, c.Agent) {
			return api.Operation{}, api.Errorf(api.WouldDeadlock,
				"%s cannot answer before %s has, so waiting for its reply would never end; send it with --detach", name, c.Agent)
		}
	}
	order := ops.Order{Kind: api.KindMessage, Caller: c, Agent: name, Request: req}
	order.Result.Exchange = &api.Exchange{Text: text}
	if e.Spec.Halts() {
		order.Admit = m.halt.refuse
	}
	return m.core.submit(order)
}

// recipient resolves a name. An agent can name only the services of its own project that its may_message lists.
func (m *Messages) recipient(c api.Caller, name string) (roster.Entry, error) {
	if c.Role != api.Self {
		return m.core.find(name)
	}
	sender, known := m.core.roster.Get(c.Agent)
	for _, e := range m.core.roster.All() {
		if known && e.Spec.Project == sender.Spec.Project && (e.Spec.Name == name || e.Spec.Service == name) &&
			(slices.Contains(sender.Spec.Settings.MayMessage, e.Spec.Service) || slices.Contains(sender.Spec.Settings.MayMessage, e.Spec.Name)) {
			return e, nil
		}
	}
	return roster.Entry{}, api.Errorf(api.Forbidden, "%s may not message %q; list that service in its `x-drover.may_message`", c.Agent, name)
}

// reaches reports whether a chain of unfinished messages leads from one agent to another.
func (m *Messages) reaches(from, to string) bool {
	unfinished := m.core.runner.Live(func(op *ops.Op) bool { return op.Kind == api.KindMessage })
	reached := []string{from}
	for i := 0; i < len(reached); i++ {
		for _, op := range unfinished {
			if op.Record().Sender == reached[i] && !slices.Contains(reached, op.Agent) {
				reached = append(reached, op.Agent)
			}
		}
	}
	return slices.Contains(reached, to)
}

func notRunning(name string) error {
	return api.Errorf(api.NotRunning, "%s is not running; `drover start %[1]s` starts it", name)
}

func (m *Messages) run(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[messageRequest](op)
	if err != nil {
		return err
	}
	e, known := m.core.roster.Get(op.Agent)
	if !known {
		return roster.NoSuchAgent(op.Agent)
	}
	record, limit := op.Record(), e.Spec.PromptTimeout()
	ctx, cancel := context.WithDeadlineCause(ctx, record.CreatedAt.Add(limit),
		api.Errorf(api.Expired, "%s did not reply within its prompt_timeout of %s; `drover show %[1]s` says whether it is still at work", op.Agent, limit))
	defer cancel()

	cmd := command{op: op, what: "prompt", stdin: []byte(record.Result.Text), exec: req.Exec}
	if cmd.exec == "" {
		t := m.drain.newTurn(op, e, false)
		t.deadline = record.CreatedAt.Add(limit)
		if err := m.begin(ctx, t, &cmd, req.Roll); api.CodeOf(err) == api.Expired {
			return api.Errorf(api.Expired, "it was not delivered, and can be sent again: after its prompt_timeout of %s it was still %s", limit, op.Record().Progress)
		} else if err != nil {
			return err
		}
	}
	out, err := m.finish(ctx, cmd)
	op.Update(func(r *ops.Record) {
		r.Result.Exchange = &api.Exchange{
			Text: r.Result.Text, Reply: out.stdout.String(), ReplyCut: out.stdout.cut, Stderr: strings.ToValidUTF8(out.stderr.String(), "\uFFFD"),
		}
		if !utf8.ValidString(r.Result.Reply) {
			r.Result.ReplyBase64 = out.stdout.Bytes()
		}
		r.Result.ExitCode, r.Result.Notes = out.exit, out.notes
		if err == nil {
			r.Result.Outcome = api.Delivered
		}
	})
	return err
}

// begin waits for the message's turn and for an idle agent, and creates the exec. Until then it gives way
// to a confirmed rollover, so that it reaches the fresh agent, and to a change that may mend one that is down.
func (m *Messages) begin(ctx context.Context, t *turn, cmd *command, roll string) error {
	op, sender := cmd.op, cmd.op.Record().Sender
	say := func(what string) { op.Say("waiting for " + what) }
	// Once a drain waits for both agents, a sender that waits for the reply would hold all three up.
	bothDrain := func() bool { return sender != "" && m.drain.isClosed(sender) && m.drain.isClosed(t.name) }
	idle := func(ctx context.Context, e roster.Entry) ([]string, error) {
		if err := t.awaitIdle(ctx, nil, say); err != nil {
			return nil, err
		}
		if t.claim.Outranked() {
			return nil, errGiveWay
		}
		if asked := m.core.runner.Op(roll); roll != "" && (asked == nil || !asked.Pending()) {
			return nil, api.Errorf(api.Cancelled, "the rollover %s no longer needs asking for", roll)
		}
		if len(e.Spec.Settings.Prompt) == 0 {
			return nil, api.Errorf(api.Invalid, "%s no longer has an `x-drover.prompt` command", op.Agent)
		}
		return e.Spec.Settings.Prompt, nil
	}
	save := func(tx *store.Tx) error {
		return cmp.Or(op.SetRequest(tx, messageRequest{Exec: cmd.exec}), op.Save(tx, func(r *ops.Record) { r.State = api.OpRunning }))
	}
	for {
		say("its turn")
		err := m.unless(ctx, bothDrain, draining(t.name), func(ctx context.Context) error {
			if err := t.take(ctx, say); err != nil {
				return err
			}
			return m.unless(ctx, t.claim.Outranked, errGiveWay, func(ctx context.Context) error { return m.create(ctx, cmd, idle, save) })
		})
		if !errors.Is(err, errGiveWay) {
			return err
		}
		t.claim.GiveWay()
		t.taken = false
	}
}

// unless runs fn with a context that ends with that cause once cond holds.
func (m *Messages) unless(ctx context.Context, cond func() bool, cause error, fn func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel(nil)
	wg.Go(func() {
		if m.core.await(ctx, func() (bool, error) { return cond(), nil }) == nil {
			cancel(cause)
		}
	})
	return fn(ctx)
}
