package supervisor_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/supervisor/internal/sim"
)

// chaosRecord keeps what a random history asked for and what the engine saw, for the model and for a reader.
type chaosRecord struct {
	w         *sim.World
	began     time.Time
	pruned    map[string]bool              // the job's containers that a prune removed
	published bool                         // images are pushed to a registry and pulled, not only built here
	specs     map[string]map[string]string // by operation, then by agent: the mark that a put or an apply asks for

	guard  sync.Mutex
	lines  []string
	images map[string]int // by ID
	seen   map[string]*madeContainer
	made   map[string][]*madeContainer // by agent
}

func newChaosRecord(w *sim.World) *chaosRecord {
	r := &chaosRecord{
		w: w, began: time.Now(), pruned: map[string]bool{}, specs: map[string]map[string]string{},
		images: map[string]int{}, seen: map[string]*madeContainer{}, made: map[string][]*madeContainer{},
	}
	r.disturbCalls(nil)
	w.Fake.OnStart(func(running []engine.Summary) {
		w.CheckNeverTwice(running)
		r.noteContainers()
	})
	return r
}

// disturbCalls is intercept for events: the record goes on seeing each container that is made.
func (r *chaosRecord) disturbCalls(around func(call string, do func() error) error) {
	r.w.Intercept(func(call string, do func() error) error {
		if call == "Create" {
			defer r.noteContainers()
		}
		if around == nil {
			return do()
		}
		return around(call, do)
	})
}

func (r *chaosRecord) note(format string, args ...any) {
	r.guard.Lock()
	defer r.guard.Unlock()
	r.noteLocked(format, args...)
}

func (r *chaosRecord) noteLocked(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf("%7.2fs  ", time.Since(r.began).Seconds())+fmt.Sprintf(format, args...))
}

func (r *chaosRecord) noteAnswer(op api.Operation, err error) {
	if err != nil {
		r.note("    refused: %s", api.CodeOf(err))
		return
	}
	r.note("    %s %s", op.Kind, op.ID)
}

// build moves a tag to a new image.
func (r *chaosRecord) build(tag string, does enginetest.Behaviour, called string) {
	r.guard.Lock()
	defer r.guard.Unlock()
	var id string
	if r.published {
		id = r.w.Fake.Publish(tag, does)
		if err := r.w.Fake.Client(nil).Pull(context.Background(), spec.Spec{Image: tag}, nil, nil); err != nil {
			r.w.T.Fatalf("pulling %s: %v", tag, err)
		}
	} else {
		id = r.w.Fake.Build(tag, does)
	}
	r.images[id] = len(r.images) + 1
	r.noteLocked("    %s is now image %d, which is %s", tag, r.images[id], called)
}

func (r *chaosRecord) noteContainers() {
	r.guard.Lock()
	defer r.guard.Unlock()
	for _, c := range slices.Backward(r.w.Fake.Containers()) {
		if _, seen := r.seen[c.ID]; seen {
			continue
		}
		agent := c.Labels["drover.agent"]
		made := &madeContainer{by: c.Labels["drover.operation"], mark: r.w.ContainerMark(c.ID), image: r.images[c.ImageID]}
		if !r.w.Exists(c.ID) { // it was removed meanwhile, so its mark may be missing
			continue
		}
		r.seen[c.ID], r.made[agent] = made, append(r.made[agent], made)
		if replaced := r.seen[c.Labels["drover.replaces"]]; replaced != nil {
			replaced.stood = true
		}
		r.noteLocked("        %s makes %s from spec %s and image %d", made.by, agent, made.mark, made.image)
	}
}

// noteStood marks the container that an operation settled on. One that was cut off may have made several,
// and a heal that finishes another's swap has made none.
func (r *chaosRecord) noteStood(id, agent string) {
	for _, made := range slices.Backward(r.made[agent]) {
		if made.by == id {
			made.stood = true
			return
		}
	}
}

// operations returns them all, drover's own too, in the order of their admission.
func (r *chaosRecord) operations() (all []api.Operation) {
	for q := (api.OperationQuery{Limit: api.MaxPage}); ; {
		page := sim.Must(r.w.Operations.List(sim.Admin, q))
		for _, op := range page.Items {
			all = append(all, r.w.Current(op))
		}
		if q.After = page.Next; q.After == "" {
			slices.Reverse(all)
			return all
		}
	}
}

// histories puts the record into the model's terms.
func (r *chaosRecord) histories() (all []agentHistory) {
	operations := r.operations()
	r.guard.Lock()
	defer r.guard.Unlock()
	for _, name := range fleetNames {
		h := agentHistory{name: name, job: name == chaosJob}
		for _, op := range operations {
			effect, outcome, concerns := effectOf(op, name)
			if !concerns {
				continue
			}
			h.requests = append(h.requests, pastRequest{id: op.ID, kind: op.Kind, mark: r.specs[op.ID][name], effect: effect, outcome: outcome})
			if effect == tookEffect && (outcome == api.Created || outcome == api.Recreated) {
				r.noteStood(op.ID, name)
			}
		}
		if agent, err := r.w.Agents.Get(name); err == nil {
			h.atRest = restingAgent{exists: true, stopped: agent.Desired == api.StateStopped, mark: sim.MarkAmong(agent.Spec.Environment...)}
		}
		if c, found := r.w.Fake.Container(name); found {
			made := r.seen[c.ID]
			made.stood = made.stood || c.Status == engine.Running
			h.atRest.container, h.atRest.runs = new(*made), c.Status == engine.Running
		} else if e, known := r.w.Roster().Get(name); known && r.pruned[e.Container] {
			h.atRest.container = new(*r.seen[e.Container]) // a prune is no reason to run a job again
		}
		for _, made := range r.made[name] {
			h.made = append(h.made, *made)
		}
		all = append(all, h)
	}
	return all
}

// story is the history in words: what happened when, then how each operation ended.
func (r *chaosRecord) story() string {
	operations := r.operations()
	r.guard.Lock()
	defer r.guard.Unlock()
	lines := append(slices.Clone(r.lines), "the operations, in the order of their admission:")
	for _, op := range operations {
		line := fmt.Sprintf("%7.2fs  %s %s %s by %s: %s", op.CreatedAt.Sub(r.began).Seconds(), op.ID, op.Kind, op.Agent, op.Actor, op.State)
		if op.FinishedAt != nil {
			line += fmt.Sprintf(" at %.2fs", op.FinishedAt.Sub(r.began).Seconds())
		}
		if op.Error != nil {
			line += " as " + string(op.Error.Code)
		}
		if line += " (" + sim.Outcomes(op) + ")"; op.Kind == api.KindProbation && op.Result.Account != nil {
			line += ": " + op.Result.Account.String()
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
