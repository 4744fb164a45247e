package gateway

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

var (
	// ErrLinkClosed is in the chain of every error that a lost connection causes. The gateway dials again.
	ErrLinkClosed = errors.New("the link to the gateway is closed")
	// ErrUnsupported says that the gateway is too old for what was asked.
	ErrUnsupported = errors.New("the gateway is too old for that: upgrade it")
)

const maxFrame = 32 << 20

// The things that drover asks.
const (
	askConfigure = "configure"
	askStatus    = "status"
	askUsage     = "usage"
	askExited    = "exited"
)

// question is a line from drover.
type question struct {
	ID     uint64    `json:"id"`
	Ask    string    `json:"ask"`
	Config *Config   `json:"config,omitempty"`
	Agent  string    `json:"agent,omitempty"`
	At     time.Time `json:"at,omitzero"`
}

// answer is a line from the gateway.
type answer struct {
	ID          uint64      `json:"id,omitempty"`
	Changed     bool        `json:"changed,omitempty"`
	Error       string      `json:"error,omitempty"`
	Unsupported bool        `json:"unsupported,omitempty"`
	Status      *Status     `json:"status,omitempty"`
	Usage       []HourUsage `json:"usage,omitempty"`
}

// readLines passes each line to handle, until either fails.
func readLines[T any](r io.Reader, handle func(T) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxFrame)
	for lines.Scan() {
		var line T
		if json.Unmarshal(lines.Bytes(), &line) != nil {
			return errors.New("the other side sent a line that is not understood") // the decoder's error could quote a key
		}
		if err := handle(line); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return io.EOF
}

// Link is drover's end of the connection that a gateway opened. It is safe for concurrent use, and the gateway
// answers in the order of asking. It sets no deadline on a call: the context does.
type Link struct {
	conn      io.Closer
	questions chan question
	changed   chan struct{}
	life      context.Context
	end       context.CancelCauseFunc
	running   sync.WaitGroup

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan answer
}

// NewLink takes over conn, until Close.
func NewLink(conn io.ReadWriteCloser) *Link {
	l := &Link{conn: conn, questions: make(chan question), changed: make(chan struct{}, 1), waiting: map[uint64]chan answer{}}
	l.life, l.end = context.WithCancelCause(context.Background())
	l.running.Go(func() { l.end(readLines(conn, l.deliver)) })
	l.running.Go(func() {
		for out := json.NewEncoder(conn); ; {
			select {
			case q := <-l.questions:
				if err := out.Encode(q); err != nil {
					l.end(err)
				}
			case <-l.life.Done():
				return
			}
		}
	})
	return l
}

// Close ends the connection and every call. Call it also when Done is closed.
func (l *Link) Close() error {
	l.end(nil)
	defer l.running.Wait()
	return l.conn.Close()
}

// Done is closed when the connection has ended.
func (l *Link) Done() <-chan struct{} { return l.life.Done() }

// Changed receives once at the start, and whenever Status may give a new answer, if only because time has passed.
// It is for one receiver, and fires at most ten times a second.
func (l *Link) Changed() <-chan struct{} { return l.changed }

// Configure replaces the gateway's configuration, and returns once that is on its volume and in force. Open
// requests carry on. A Config without agents erases the keys.
func (l *Link) Configure(ctx context.Context, c Config) error {
	_, err := l.ask(ctx, question{Ask: askConfigure, Config: &c})
	return err
}

// Status returns a fresh answer. After an error, nothing is known: take the agents to be busy.
func (l *Link) Status(ctx context.Context) (Status, error) {
	a, err := l.ask(ctx, question{Ask: askStatus})
	if err != nil {
		return Status{}, err
	}
	if a.Status == nil {
		return Status{}, errors.New("the gateway answered without its status")
	}
	return *a.Status, nil
}

// Usage returns an agent's last 30 days, oldest first. Hours without a call are left out.
func (l *Link) Usage(ctx context.Context, agent string) ([]HourUsage, error) {
	a, err := l.ask(ctx, question{Ask: askUsage, Agent: agent})
	return a.Usage, err
}

// Exited reports that the agent's container was gone by that time, which clears the work that it had begun. A late or
// repeated call is harmless. So on a new link, pass each running container's start time to cover missed exits.
func (l *Link) Exited(ctx context.Context, agent string, at time.Time) error {
	_, err := l.ask(ctx, question{Ask: askExited, Agent: agent, At: at})
	return err
}

func (l *Link) ask(ctx context.Context, q question) (answer, error) {
	reply := make(chan answer, 1)
	l.mu.Lock()
	l.lastID++
	q.ID, l.waiting[l.lastID] = l.lastID, reply
	l.mu.Unlock()
	defer l.forget(q.ID)
	for send := l.questions; ; send = nil {
		select {
		case send <- q:
		case a := <-reply:
			if a.Unsupported {
				return answer{}, ErrUnsupported
			} else if a.Error != "" {
				return answer{}, errors.New("the gateway refused: " + a.Error)
			}
			return a, nil
		case <-l.life.Done():
			return answer{}, fmt.Errorf("%w: %v", ErrLinkClosed, context.Cause(l.life))
		case <-ctx.Done():
			return answer{}, fmt.Errorf("no answer from the gateway: %w", ctx.Err())
		}
	}
}

// forget stops waiting for an answer, and returns where it was to go, or nil.
func (l *Link) forget(id uint64) chan answer {
	l.mu.Lock()
	defer l.mu.Unlock()
	reply := l.waiting[id]
	delete(l.waiting, id)
	return reply
}

func (l *Link) deliver(a answer) error {
	if a.Changed {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
	if reply := l.forget(a.ID); reply != nil {
		reply <- a
	}
	return nil
}
