package supervisor_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestTheModelAcceptsGoodHistoriesAndNamesTheFaultInBadOnes(t *testing.T) {
	done := func(id string, kind api.Kind, mark string) pastRequest {
		return pastRequest{id: id, kind: kind, mark: mark, effect: tookEffect, outcome: api.Recreated}
	}
	with := func(effect requestEffect, r pastRequest) pastRequest {
		r.effect = effect
		return r
	}
	running := func(mark string, image int) restingAgent {
		return restingAgent{exists: true, mark: mark, runs: true, container: &madeContainer{mark: mark, image: image}}
	}
	type (
		requests = []pastRequest
		made     = []madeContainer
	)
	// Each history begins with the request "a", which makes the agent from spec 1 and image 2.
	for name, c := range map[string]struct {
		requests requests
		made     made
		atRest   restingAgent
		fault    string
	}{
		"the last put stands": {
			requests{done("b", api.KindPut, "2"), done("c", api.KindPut, "3")}, nil, running("3", 2), "",
		},
		"a lost spec": {
			requests{done("b", api.KindPut, "2"), done("c", api.KindPut, "1")}, nil, running("2", 2), "leave it running on spec 1",
		},
		"a spec that is stored and never run": {
			requests{done("b", api.KindPut, "2")}, nil,
			restingAgent{exists: true, mark: "2", runs: true, container: &madeContainer{mark: "1", image: 2}}, "of spec 1",
		},
		"a put that failed late":  {requests{with(anyEffect, done("b", api.KindPut, "2"))}, nil, running("2", 2), ""},
		"a put that failed early": {requests{with(anyEffect, done("b", api.KindPut, "2"))}, nil, running("1", 2), ""},
		"a put that was rolled back, and stands": {
			requests{with(noEffect, done("b", api.KindPut, "2"))}, nil, running("2", 2), "leave it running on spec 1",
		},
		"a rejected apply whose spec stands": {
			requests{with(onlyAdds, done("b", api.KindApply, "2"))}, nil, running("2", 2), "leave it running on spec 1",
		},
		"a new agent whose image is rejected": {
			requests{done("b", api.KindDelete, ""), with(onlyAdds, done("c", api.KindApply, "2"))}, nil, restingAgent{exists: true, mark: "2"}, "",
		},
		"a removed agent that is back": {
			requests{done("b", api.KindPut, "2"), done("c", api.KindDelete, "")}, nil, running("2", 2), "leave it gone",
		},
		"a prune that removed an agent which was put since": {
			requests{done("b", api.KindApply, ""), done("c", api.KindPut, "2")}, nil, restingAgent{}, "leave it running on spec 2",
		},
		"an agent that vanished":     {nil, nil, restingAgent{}, "is gone"},
		"an agent that is left down": {nil, nil, restingAgent{exists: true, mark: "1"}, "no container"},
		"a stopped agent that a put started": {
			requests{done("b", api.KindStop, ""), done("c", api.KindPut, "2")}, nil, running("2", 2), "leave it stopped on spec 2",
		},
		"a downgrade": {
			requests{done("b", api.KindFleetRestart, ""), done("c", api.KindRestart, "")},
			made{{"c", "1", 4, true}, {"b", "1", 3, true}}, running("1", 3), "back from image 4 to image 3",
		},
		"a downgrade that no request made": {
			requests{done("b", api.KindRestart, "")}, made{{"b", "1", 3, true}}, running("1", 2), "rests on image 2",
		},
		"an upgrade that failed": {
			requests{with(noEffect, done("b", api.KindFleetRestart, ""))}, made{{"b", "1", 3, false}}, running("1", 2), "",
		},
		"a rollback": {requests{done("b", api.KindRollback, "")}, made{{"b", "0", 1, true}}, running("0", 1), ""},
		"a rollback that an earlier restart undoes": {
			requests{done("b", api.KindRestart, ""), done("c", api.KindRollback, "")},
			made{{"c", "1", 1, true}, {"b", "1", 3, true}}, running("1", 3), "undone by the earlier restart b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			faults := agentHistory{
				name: "ann", requests: append(requests{done("a", api.KindPut, "1")}, c.requests...),
				made: append(made{{"a", "1", 2, true}}, c.made...), atRest: c.atRest,
			}.faults()
			if c.fault == "" && faults != nil {
				t.Errorf("a good history has the faults %q", faults)
			}
			sim.ExpectText(t, strings.Join(faults, "; "), c.fault)
		})
	}
}
