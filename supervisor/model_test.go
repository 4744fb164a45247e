package supervisor_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

// The reference model. It knows nothing of drains, leases or swaps: it takes an agent's requests one at a time,
// in the order of their admission, and says what the agent may be like afterwards.

// agentHistory is all that the model is told about one name.
type agentHistory struct {
	name     string
	job      bool
	requests []pastRequest   // in the order of admission
	made     []madeContainer // in the order of creation
	atRest   restingAgent
}

// pastRequest is an operation, or one agent's part in a run. An apply's part has no mark if it is a prune.
type pastRequest struct {
	id      string
	kind    api.Kind
	mark    string // of the spec that it asks for
	effect  requestEffect
	outcome api.Outcome
}

// requestEffect is what drover's answer says about a request.
type requestEffect string

const (
	tookEffect requestEffect = "took effect"
	noEffect   requestEffect = "had no effect"            // it was skipped or rolled back
	anyEffect  requestEffect = "may have had an effect"   // it failed or was cancelled, perhaps half way
	onlyAdds   requestEffect = "may have added the agent" // its image was rejected, so a new agent stays down, as after a failed first gate
)

type madeContainer struct {
	by    string // a request's ID
	mark  string
	image int  // a later build has a higher number
	stood bool // it became the agent's container, and was not given up at its gate
}

// restingAgent is what drover and the engine show once nothing more happens.
type restingAgent struct {
	exists, stopped bool
	mark            string
	container       *madeContainer
	runs            bool
}

func (r restingAgent) String() string {
	text := modelState{exists: r.exists, stopped: r.stopped, mark: r.mark}.String()
	if r.container == nil {
		return text + ", with no container"
	}
	return fmt.Sprintf("%s, with a container (running: %v) of spec %s on image %d", text, r.runs, r.container.mark, r.container.image)
}

// modelState is one way that an agent may be.
type modelState struct {
	exists, stopped bool
	mark            string
	unproven        bool // no container of it is known to have passed a gate, so it may be down
	lagging         bool // its container may still have an earlier spec
}

func (s modelState) String() string {
	switch {
	case !s.exists:
		return "gone"
	case s.stopped:
		return "stopped on spec " + s.mark
	}
	return "running on spec " + s.mark
}

// after returns the state once a request has had its effect.
func (s modelState) after(r pastRequest) modelState {
	replaced := r.effect == tookEffect && (r.outcome == api.Created || r.outcome == api.Recreated)
	switch r.kind {
	case api.KindDelete:
		s.exists = false
	case api.KindStop:
		s.stopped = true
	case api.KindStart, api.KindRestart:
		s.exists, s.stopped = s.exists || r.effect == tookEffect, false
	case api.KindPut:
		if !s.exists {
			s = modelState{exists: true, unproven: true}
		}
		fallthrough
	case api.KindRollback:
		s.lagging = !replaced && (s.lagging || s.mark != r.mark)
		s.mark = r.mark
	}
	s.unproven = s.unproven && !replaced
	return s
}

func (s modelState) allows(seen restingAgent, job bool) bool {
	switch {
	case !s.exists:
		return !seen.exists && seen.container == nil
	case !seen.exists || seen.stopped != s.stopped || seen.mark != s.mark:
		return false
	case s.stopped:
		return !seen.runs
	case !seen.runs && !job:
		return s.unproven
	}
	return s.lagging || seen.container != nil && seen.container.mark == s.mark
}

// plain turns an apply's part into a put or a delete, and gives a rollback the spec of the container that it made.
func (h agentHistory) plain(r pastRequest) pastRequest {
	switch {
	case r.kind == api.KindApply && r.mark != "":
		r.kind = api.KindPut
	case r.kind == api.KindApply:
		r.kind = api.KindDelete
		if r.outcome == api.Skipped {
			r.effect = noEffect
		}
	case r.kind == api.KindRollback:
		for _, c := range h.made {
			if c.by == r.id {
				r.mark = c.mark
			}
		}
		if r.mark == "" {
			r.effect = noEffect
		}
	}
	return r
}

// possibleStates replays the requests. Each one whose effect is unknown forks the answer.
func (h agentHistory) possibleStates() []modelState {
	states := []modelState{{}}
	for _, r := range h.requests {
		r = h.plain(r)
		var next []modelState
		add := func(s modelState) {
			if !slices.Contains(next, s) {
				next = append(next, s)
			}
		}
		for _, s := range states {
			if r.effect != tookEffect {
				add(s)
			}
			if r.effect != noEffect && (r.effect != onlyAdds || !s.exists) {
				add(s.after(r))
			}
			if r.effect == anyEffect && r.kind == api.KindDelete { // it stops the agent first
				add(s.after(pastRequest{kind: api.KindStop}))
			}
		}
		states = next
	}
	return states
}

// faults says where the history departs from the model.
func (h agentHistory) faults() []string {
	faults := h.imageFaults()
	states := h.possibleStates()
	if !slices.ContainsFunc(states, func(s modelState) bool { return s.allows(h.atRest, h.job) }) {
		var wanted []string
		for _, s := range states {
			wanted = append(wanted, s.String())
		}
		slices.Sort(wanted)
		faults = append(faults, fmt.Sprintf("%s is %s, but its requests leave it %s", h.name, h.atRest, strings.Join(slices.Compact(wanted), " or ")))
	}
	return faults
}

// imageFaults follows the containers that stood. Only a rollback may go to an older image,
// and no request from before a rollback may leave the image that it went to.
func (h agentHistory) imageFaults() (faults []string) {
	var image, rollback int // rollback is the place of the one that chose this image, or else 0
	for _, c := range h.made {
		place := slices.IndexFunc(h.requests, func(r pastRequest) bool { return r.id == c.by })
		if place < 0 {
			continue
		}
		switch r := h.requests[place]; {
		case r.kind == api.KindRollback && c.stood:
			image, rollback = c.image, place
		case r.kind == api.KindRollback && r.effect == anyEffect:
			image, rollback = min(image, c.image), 0
		case !c.stood || c.image == image:
		case c.image < image:
			faults = append(faults, fmt.Sprintf("%s went back from image %d to image %d, by the %s %s", h.name, image, c.image, r.kind, r.id))
			image, rollback = c.image, 0
		case place < rollback:
			faults = append(faults, fmt.Sprintf("the rollback %s of %s was undone by the earlier %s %s", h.requests[rollback].id, h.name, r.kind, r.id))
			fallthrough
		default:
			image, rollback = c.image, 0
		}
	}
	if c := h.atRest.container; c != nil && c.image < image && h.atRest.runs {
		faults = append(faults, fmt.Sprintf("%s rests on image %d, though it had moved to image %d", h.name, c.image, image))
	}
	return faults
}

// effectOf reads an operation's answer for one agent. concerns is false if it has none.
func effectOf(op api.Operation, name string) (effect requestEffect, outcome api.Outcome, concerns bool) {
	change, failed := op.Result.Change, op.State != api.OpSucceeded
	if run := op.Result.Run; run != nil {
		if run.DryRun {
			return noEffect, "", false
		}
		row := sim.RowOf(op, name)
		if row.Agent == "" {
			return anyEffect, "", slices.ContainsFunc(run.Remaining, func(row api.Row) bool { return row.Agent == name })
		}
		change, failed = row.Change, row.Error != nil
	}
	switch {
	case change.Outcome == api.RolledBack:
		effect = noEffect
		if op.Kind == api.KindStart || op.Kind == api.KindRestart { // the old container runs in place of the new one
			effect = anyEffect
		}
	case change.Reason == api.SkipRejected && op.Kind == api.KindApply && failed:
		effect = onlyAdds
	case change.Outcome == api.Skipped && change.Reason != api.SkipStopped: // a stopped agent still gets its spec
		effect = noEffect
	case failed:
		effect = anyEffect
	}
	return cmp.Or(effect, tookEffect), change.Outcome, op.Result.Run != nil || op.Agent == name
}
