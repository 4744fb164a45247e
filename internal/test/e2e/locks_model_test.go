package e2e

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/drover/drover/internal/api"
)

// leaseCall is one request and its reply, as a client saw them. Times run from the start of the test.
type leaseCall struct {
	verb, key string
	token     string // sent with a refresh or release; returned by an acquire
	ttl       time.Duration
	fence     uint64
	result    api.Code // "" for success; a release that found nothing of its own is api.LeaseAbsent

	sent, answered time.Duration
}

// unanswered is the result of a call that drover's death cut off: it may or may not have happened.
const unanswered api.Code = "unanswered"

// leaseState is one key. A client cannot know when within its call the lease began, so the expiry is a range.
type leaseState struct {
	token            string // empty while the key is free
	fence            uint64 // the highest that was seen
	earliest, latest time.Duration
}

// clockSlack allows for the step between the wall clock and the monotonic one at a boot.
const clockSlack = 20 * time.Millisecond

// next returns every state in which call could have left s.
func (s leaseState) next(call leaseCall) (states []any) {
	var before []leaseState
	if s.token != "" && call.sent <= s.latest {
		before = append(before, s)
	}
	if s.token == "" || call.answered >= s.earliest {
		before = append(before, leaseState{fence: s.fence})
	}
	for _, s := range before {
		after, result := s.apply(call)
		switch call.result {
		case unanswered:
			states = append(states, s, after)
		case result:
			if fresh := call.verb == "acquire" && result == ""; !fresh || call.fence > s.fence {
				states = append(states, after)
			}
		}
	}
	return states
}

// apply is the specification of a lease, with expiry already taken into account.
func (s leaseState) apply(call leaseCall) (leaseState, api.Code) {
	held := leaseState{call.token, max(s.fence, call.fence), call.sent + call.ttl - clockSlack, call.answered + call.ttl + clockSlack}
	switch mine := s.token == call.token; {
	case call.verb == "acquire" && s.token != "":
		return s, api.LeaseHeld
	case call.verb == "acquire", call.verb == "refresh" && mine:
		return held, ""
	case call.verb == "release" && mine:
		return leaseState{fence: s.fence}, ""
	case call.verb == "refresh" && s.token != "":
		return s, api.LeaseForeign
	default:
		return s, api.LeaseAbsent
	}
}

func checkLeaseHistory(calls []leaseCall) porcupine.CheckResult {
	model := porcupine.NondeterministicModel{
		Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
			byKey := map[string][]porcupine.Operation{}
			for _, op := range history {
				key := op.Input.(leaseCall).key
				byKey[key] = append(byKey[key], op)
			}
			return slices.Collect(maps.Values(byKey))
		},
		Init: func() []any { return []any{leaseState{}} },
		Step: func(state, call, _ any) []any { return state.(leaseState).next(call.(leaseCall)) },
	}
	var history []porcupine.Operation
	for _, call := range calls {
		history = append(history, porcupine.Operation{Input: call, Call: int64(call.sent), Return: int64(call.answered)})
	}
	return porcupine.CheckOperationsTimeout(model.ToModel(), history, patience)
}

func TestTheLeaseModelRejectsBadHistories(t *testing.T) {
	t.Parallel()
	at := func(second time.Duration, verb, token string, fence uint64, result api.Code) leaseCall {
		return leaseCall{verb, "k", token, 10 * time.Second, fence, result, second * time.Second, second*time.Second + time.Millisecond}
	}
	first := at(0, "acquire", "a", 1, "")
	for name, c := range map[string]struct {
		then []leaseCall
		want porcupine.CheckResult
	}{
		"a second holder after the expiry":     {[]leaseCall{at(11, "acquire", "b", 2, ""), at(12, "refresh", "a", 0, api.LeaseForeign)}, porcupine.Ok},
		"a cut-off release that happened":      {[]leaseCall{at(1, "release", "a", 0, unanswered), at(2, "acquire", "b", 2, "")}, porcupine.Ok},
		"a cut-off release that did not":       {[]leaseCall{at(1, "release", "a", 0, unanswered), at(2, "refresh", "a", 0, "")}, porcupine.Ok},
		"two holders":                          {[]leaseCall{at(9, "acquire", "b", 2, "")}, porcupine.Illegal},
		"a repeated fence":                     {[]leaseCall{at(1, "release", "a", 0, ""), at(2, "acquire", "b", 1, "")}, porcupine.Illegal},
		"a lease that was lost":                {[]leaseCall{at(1, "refresh", "a", 0, api.LeaseAbsent)}, porcupine.Illegal},
		"a refresh that was lost":              {[]leaseCall{at(9, "refresh", "a", 0, ""), at(11, "acquire", "b", 2, "")}, porcupine.Illegal},
		"a lease that outlives its TTL":        {[]leaseCall{at(11, "acquire", "b", 0, api.LeaseHeld)}, porcupine.Illegal},
		"a refresh that revives a lease":       {[]leaseCall{at(11, "refresh", "a", 0, "")}, porcupine.Illegal},
		"a stalled holder ends the next lease": {[]leaseCall{at(11, "acquire", "b", 2, ""), at(12, "release", "a", 0, "")}, porcupine.Illegal},
	} {
		if got := checkLeaseHistory(append([]leaseCall{first}, c.then...)); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}
