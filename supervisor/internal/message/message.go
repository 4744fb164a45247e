// Package message runs commands in agents: a message's prompt command, and those of a rollover. It waits for an
// agent's turn and records the running command in the agent's record. It never changes a container.
package message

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
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/command"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

var errOutranked = errors.New("another operation goes first")

// Engine is what messages ask of Docker.
type Engine interface {
	command.Engine
	ProcessRuns(ctx context.Context, id, entry string) (bool, error)
}

// Messenger delivers text to agents through their prompt command: in order, and never twice.
type Messenger struct {
	core.Core
	engine Engine
	drain  *drain.Drain

	admitting sync.Mutex // so that two messages sent at once cannot form a cycle unnoticed

	mu      sync.Mutex
	replies map[string]*boundedBuffer // of unfinished messages, by ID
}

// Message is a text for an agent.
type Message struct {
	To    string
	Text  string
	Waits bool   // its sender will wait for the reply
	Roll  string // the rollover that it asks for, if any; it is dropped if that has ended
}

// request is a message's progress. Its text is in the operation's result.
type request struct {
	Exec string `json:"exec,omitempty"`
	Roll string `json:"roll,omitempty"`
}

// New registers the operation that delivers a message.
func New(c core.Core, eng Engine, drains *drain.Drain) *Messenger {
	m := &Messenger{Core: c, engine: eng, drain: drains, replies: map[string]*boundedBuffer{}}
	m.Runner.Register(api.KindMessage, ops.Kind{StaysQueued: true, Run: m.run, Enter: func(op *ops.Op) {
		m.openReply(op)
		m.Queue.Enter(op, queue.Message)
		op.Keep(locks.TurnKey(op.Agent), m.Locks.Queue(locks.TurnKey(op.Agent), op.ID))
	}})
	return m
}

// Submit queues a message.
func (m *Messenger) Submit(c api.Caller, msg Message) (api.Operation, error) {
	e, err := m.recipient(c, msg.To)
	if err != nil {
		return api.Operation{}, err
	}
	name, text := e.Spec.Name, msg.Text
	switch {
	case len(text) > api.MaxMessage:
		err = api.Errorf(api.TooLarge, "text: a message is limited to %d KiB", api.MaxMessage>>10)
	case text == "":
		err = api.Invalidf("text", "the message is empty")
	case len(e.Spec.Settings.Prompt) == 0:
		err = api.Errorf(api.Invalid, "%s takes no messages; give its service an `x-drover.prompt` command and apply it", name)
	case e.Desired == api.StateStopped || e.Done():
		err = roster.NotRunning(name)
	case c.Role == api.Self && m.drain.Draining(name):
		err = drain.Refusal(name)
	default:
		err = m.Roster.NeedEngine()
	}
	if err != nil {
		return api.Operation{}, err
	}

	if c.Role == api.Self {
		m.admitting.Lock()
		defer m.admitting.Unlock()
		if msg.Waits && m.messagesLead(name, c.Agent) {
			return api.Operation{}, api.Errorf(api.WouldDeadlock,
				"%s cannot answer before %s has, so waiting for its reply would never end; send it with --detach", name, c.Agent)
		}
	}
	return m.Runner.Submit(ops.Submission{
		Kind: api.KindMessage, Caller: c, Agent: name, Request: request{Roll: msg.Roll},
		Result: api.Result{Exchange: &api.Exchange{Text: text}},
		Admit: func(tx *store.Tx, op *ops.Op) error {
			if msg.Waits { // its first call may come after a quick failure
				op.AddWaiter()()
			}
			return m.Halt.Refuse(tx, e.Spec)
		},
	})
}

// recipient resolves a name. An agent can name only the services of its own project that its may_message lists.
func (m *Messenger) recipient(c api.Caller, name string) (roster.Entry, error) {
	if c.Role != api.Self {
		return m.Roster.Find(name)
	}
	sender, known := m.Roster.Get(c.Agent)
	for _, e := range m.Roster.All() {
		if known && e.Spec.Project == sender.Spec.Project && (e.Spec.Name == name || e.Spec.Service == name) &&
			(slices.Contains(sender.Spec.Settings.MayMessage, e.Spec.Service) || slices.Contains(sender.Spec.Settings.MayMessage, e.Spec.Name)) {
			return e, nil
		}
	}
	return roster.Entry{}, api.Errorf(api.Forbidden, "%s may not message %q; list that service in its `x-drover.may_message`", c.Agent, name)
}

// messagesLead reports whether a chain of unfinished messages leads from one agent to another.
func (m *Messenger) messagesLead(from, to string) bool {
	unfinished := m.Runner.Live(api.KindMessage)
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

// run delivers a message, and tells a person of a failure that nobody else will hear of.
func (m *Messenger) run(ctx context.Context, op *ops.Op) error {
	err := m.deliver(ctx, op)
	switch e, known := m.Roster.Get(op.Agent); {
	case !known:
	case err == nil:
		m.Roster.ClearAttention(e, api.AttentionMessageFailed)
	case ctx.Err() != nil, errors.Is(err, ops.ErrShutdown), api.CodeOf(err) == api.Cancelled: // it was called off, or will resume
	case api.CodeOf(err) == api.Expired && m.execOf(op.Agent, op.ID) != nil: // its agent is shown as stuck
	case !op.Awaited():
		m.Roster.RaiseOnce(e, attention.MessageFailed(op.ID))
	}
	return err
}

func (m *Messenger) deliver(ctx context.Context, op *ops.Op) error {
	req, err := ops.Request[request](op)
	if err != nil {
		return err
	}
	e, known := m.Roster.Get(op.Agent)
	if !known {
		return roster.NoSuchAgent(op.Agent)
	}
	record, limit := op.Record(), e.Spec.PromptTimeout()
	ctx, cancel := context.WithDeadlineCause(ctx, record.CreatedAt.Add(limit),
		api.Errorf(api.Expired, "%s did not reply within its prompt_timeout of %s; `drover show %[1]s` says whether it is still at work", op.Agent, limit))
	defer cancel()

	cmd := Command{Op: op, What: "prompt", Stdin: []byte(record.Result.Text), Exec: req.Exec, stdout: m.replyOf(op.ID)}
	if cmd.Exec == "" {
		t := m.drain.NewTurn(op, e, drain.Options{Deadline: record.CreatedAt.Add(limit)})
		if err := m.begin(ctx, t, &cmd, req.Roll); api.CodeOf(err) == api.Expired {
			return api.Errorf(api.Expired, "it was not delivered, and can be sent again: after its prompt_timeout of %s it was still %s",
				limit, cmp.Or(op.Record().Progress, "waiting to begin"))
		} else if err != nil {
			return err
		}
	}
	out, err := m.Finish(ctx, cmd)
	op.Update(func(r *ops.Record) {
		r.Result.Exchange = &api.Exchange{
			Text: r.Result.Text, Reply: out.stdout.String(), ReplyCut: out.stdout.cut, Stderr: strings.ToValidUTF8(out.stderr.String(), "\uFFFD"),
		}
		if !utf8.ValidString(r.Result.Reply) {
			r.Result.ReplyBase64 = out.stdout.Bytes()
		}
		r.Result.ExitCode, r.Result.Notes = out.Exit, out.notes
		if err == nil {
			r.Result.Outcome = api.Delivered
		}
	})
	if cause := op.Record().Cancelled; cause != nil && err != nil {
		return m.endCancelled(op, cause)
	}
	return err
}

// begin waits for the message's turn and for an idle agent, and creates the exec. Until then it lets two things go
// first: a confirmed rollover, so that the message reaches the fresh agent, and a change to an agent that is down.
func (m *Messenger) begin(ctx context.Context, t *drain.Turn, cmd *Command, roll string) error {
	op, sender := cmd.Op, cmd.Op.Record().Sender
	say := func(what string) { op.Say("waiting for " + what) }
	// Once a drain waits for both agents, a sender that waits for the reply would hold all three up.
	bothDrain := func() bool { return sender != "" && m.drain.Draining(sender) && m.drain.Draining(op.Agent) }
	idle := func(ctx context.Context, e roster.Entry) ([]string, error) {
		if err := t.AwaitIdle(ctx, say); err != nil {
			return nil, err
		}
		if t.Outranked() {
			return nil, errOutranked
		}
		if asked := m.Runner.Op(roll); roll != "" && (asked == nil || !asked.Pending()) {
			return nil, api.Errorf(api.Cancelled, "it was not delivered, because the rollover %s that it asks for is no longer pending", roll)
		}
		if len(e.Spec.Settings.Prompt) == 0 {
			return nil, api.Errorf(api.Invalid, "%s no longer has an `x-drover.prompt` command", op.Agent)
		}
		return e.Spec.Settings.Prompt, nil
	}
	save := func(tx *store.Tx) error {
		if err := op.SetRequest(tx, request{Exec: cmd.Exec}); err != nil {
			return err
		}
		return op.Save(tx, func(r *ops.Record) { r.State = api.OpRunning })
	}
	for {
		if !hasTurn(ctx, op) {
			say("its turn")
		}
		err := m.cancelWhen(ctx, bothDrain, drain.Refusal(op.Agent), func(ctx context.Context) error {
			if err := t.Take(ctx, say); err != nil {
				return err
			}
			return m.cancelWhen(ctx, t.Outranked, errOutranked, func(ctx context.Context) error { return m.create(ctx, cmd, idle, save) })
		})
		if !errors.Is(err, errOutranked) {
			return err
		}
		t.LetOtherGoFirst()
	}
}

// hasTurn reports, without waiting, whether nothing is ahead of a message.
func hasTurn(ctx context.Context, op *ops.Op) bool {
	now, cancel := context.WithCancel(ctx)
	cancel()
	return op.Claim(locks.TurnKey(op.Agent)).Lock(now) == nil
}

// cancelWhen runs fn with a context that ends with that cause once cond holds.
func (m *Messenger) cancelWhen(ctx context.Context, cond func() bool, cause error, fn func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel(nil)
	wg.Go(func() {
		if m.Roster.Await(ctx, func() (bool, error) { return cond(), nil }) == nil {
			cancel(cause)
		}
	})
	return fn(ctx)
}

// Send queues a caller's message. waits says that the caller will wait for the reply.
func (m *Messenger) Send(c api.Caller, name, text string, waits bool) (api.Operation, error) {
	return m.Submit(c, Message{To: name, Text: text, Waits: waits})
}
