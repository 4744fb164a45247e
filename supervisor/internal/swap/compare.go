package swap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/worker/ports"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// answerTimeout is how long one request of a gate may take.
const answerTimeout = 10 * time.Second

// demands is what a container's ports must do.
type demands struct {
	ports     []roster.OpenPort // it must listen on one of them
	moved     []int             // or on one of these, which only it publishes or exposes
	onDemand  []roster.OpenPort // not asked for, but watched
	published []int
	knownURL  string // its image's, which the old container answered
	readyURL  string // its setting
}

// demandsOn returns what a note asks of a container.
func demandsOn(c *engine.Container, n roster.Note, onDemand []int, readyURL string) demands {
	d := demands{published: c.Published, readyURL: readyURL}
	if readyURL == "" && (!slices.Contains(n.Exposed, ports.PortOf(n.ReadyURL)) || slices.Contains(c.Exposed, ports.PortOf(n.ReadyURL))) {
		d.knownURL = n.ReadyURL
	}
	if slices.Contains(onDemand, ports.PortOf(d.knownURL)) {
		d.knownURL = ""
	}
	for _, p := range n.Open {
		switch {
		case c.ID != n.Container && !slices.Contains(c.Exposed, p.Number):
		case slices.Contains(onDemand, p.Number):
			d.onDemand = append(d.onDemand, p)
		default:
			d.ports = append(d.ports, p)
		}
	}
	if c.ID != n.Container && len(n.Exposed) > 0 {
		d.moved = slices.DeleteFunc(slices.Clone(c.Exposed), func(port int) bool { return slices.Contains(n.Exposed, port) })
	}
	return d
}

func (d demands) any() bool { return len(d.ports) > 0 || d.knownURL != "" || d.readyURL != "" }

func (d demands) urls() []string {
	urls := []string{d.knownURL, d.readyURL}
	for _, p := range slices.Concat(d.ports, d.onDemand) {
		if p.Answers && slices.Contains(d.published, p.Number) {
			urls = append(urls, frontPage(p.Number))
		}
	}
	return slices.DeleteFunc(urls, func(url string) bool { return url == "" })
}

// finding is how one look compares with the demands.
type finding struct {
	unmet   verdict.Verdict
	lenient bool     // what is unmet may be an honest difference, so it is waited for and then only mentioned
	met     []string // each completes "it …"
	open    []int
	closed  []int // open in the old container
}

func (d demands) judge(s ports.Sight) (f finding) {
	var loopback []int
	for _, p := range slices.Concat(d.ports, d.onDemand) {
		switch open, outside := s.Open(p.Number); {
		case !open:
			f.closed = append(f.closed, p.Number)
		case p.Outside && !outside:
			f.closed, loopback = append(f.closed, p.Number), append(loopback, p.Number)
		default:
			f.open = append(f.open, p.Number)
		}
	}
	hasMoved := false
	for _, port := range d.moved {
		if _, outside := s.Open(port); outside && len(f.closed) > 0 {
			f.open, hasMoved = append(f.open, port), true
		}
	}
	switch {
	case len(f.open) > 0:
		f.met = append(f.met, "listened on "+portList(f.open, "and"))
	case len(loopback) > 0:
		f.unmet = verdict.Verdict{Kind: verdict.LoopbackOnly, Detail: portList(loopback, "and")}
		return f
	case len(d.ports) > 0:
		f.unmet = verdict.Verdict{Kind: verdict.PortClosed, Detail: portList(f.closed[:len(d.ports)], "or")}
		return f
	}
	answers := func(address string, good func(int) bool) bool {
		request, status := describeRequest(address), s.Statuses[address]
		switch {
		case good(status):
			f.met = append(f.met, fmt.Sprintf("answered %s with %d", request, status))
			return true
		case status == 0:
			f.unmet = verdict.Verdict{Kind: verdict.BadAnswer, Detail: request}
		default:
			f.unmet = verdict.Verdict{Kind: verdict.BadAnswer, Detail: request, Code: &status}
		}
		return false
	}
	for _, port := range f.open {
		if slices.Contains(d.urls(), frontPage(port)) && frontPage(port) != d.readyURL && !answers(frontPage(port), works) {
			return f
		}
	}
	if listens, _ := s.Open(ports.PortOf(d.knownURL)); d.knownURL != "" && (listens || !hasMoved) && !answers(d.knownURL, succeeds) {
		f.lenient = works(s.Statuses[d.knownURL]) // the release may have moved that page, or put a login before it
	}
	if d.readyURL != "" {
		answers(d.readyURL, succeeds)
	}
	return f
}

// describeRequest leaves out a URL's query, which may hold a token.
func describeRequest(address string) string {
	path := "/"
	if u, err := url.Parse(address); err == nil {
		path = cmp.Or(u.EscapedPath(), path)
	}
	return fmt.Sprintf("GET %s on port %d", path, ports.PortOf(address))
}

func portList(numbers []int, conjunction string) string {
	var words []string
	for _, n := range numbers {
		words = append(words, strconv.Itoa(n))
	}
	if len(words) > 1 && conjunction == "and" {
		return "ports " + list(words, conjunction)
	}
	return "port " + list(words, conjunction)
}

func list(words []string, conjunction string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + conjunction + " " + words[len(words)-1]
}

// compare looks at the container's ports once, and reports whether they do as they must.
func (t *trial) compare(ctx context.Context) (bool, error) {
	if !t.demands.any() && len(t.demands.onDemand) == 0 {
		return true, nil
	}
	sight, err := t.look(ctx, t.demands.urls()...)
	if err == nil {
		t.found, t.listening = t.demands.judge(sight), sight.Listening
		return !t.found.unmet.Reached() || t.found.lenient && time.Since(t.since) >= t.timeout, nil
	}
	const tries = 3 // the container may just have ended, which the next inspection tells
	switch t.blindLooks++; {
	case errors.Is(err, engine.ErrUnknown):
		return false, err
	case t.blindLooks < tries:
		return false, nil
	case t.demands.readyURL != "":
		return false, &failure{Verdict: verdict.Verdict{Kind: verdict.Untested, Detail: "ready_url"}, detail: err}
	}
	t.Log.Warn().Err(err).Str("agent", t.spec.Name).Msg("its ports cannot be looked at, so they are not compared")
	t.demands, t.found, t.note.Unseen = demands{}, finding{}, true
	return true, nil
}

func (t *trial) look(ctx context.Context, urls ...string) (sight ports.Sight, err error) {
	if t.lookout == nil {
		t.lookout = t.newLookout(t.now)
	}
	if sight, err = t.lookout.look(ctx, answerTimeout, urls...); err != nil {
		t.lookout.close()
		t.lookout = nil
	}
	return sight, err
}

// pause waits for that long or, while the container's ports fall short, until it opens one. Such a look is no call to the engine.
func (t *trial) pause(ctx context.Context, d time.Duration) error {
	until := time.Now().Add(d)
	for t.lookout != nil && t.found.unmet.Reached() && time.Until(until) > 0 {
		if err := tasks.Sleep(ctx, min(portPauseAt(time.Since(t.since)), time.Until(until))); err != nil {
			return context.Cause(ctx)
		}
		if sight, err := t.look(ctx); err != nil || !slices.Equal(sight.Listening, t.listening) {
			return nil
		}
	}
	if err := tasks.Sleep(ctx, time.Until(until)); err != nil {
		return context.Cause(ctx)
	}
	return nil
}
