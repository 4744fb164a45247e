package probation

import (
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// request is what the rollback must still know once the agent's record has moved on.
type request struct {
	Revision roster.Key      `json:"revision"`
	Move     roster.Move     `json:"move"`
	Cause    verdict.Verdict `json:"cause"`
	Data     bool            `json:"data,omitempty"`
}

func requestFor(e roster.Entry) request {
	req := request{Revision: e.Good.Key, Cause: e.Probation.Failed, Data: e.Previous.Checkpoint != ""}
	req.Move.From, req.Move.To = history.Versions(e.Previous, *e.Good)
	return req
}

func (w *Watcher) rollBack(_ context.Context, op *ops.Op) error {
	req, err := ops.Request[request](op)
	if err != nil {
		return err
	}
	err = w.fleet.RunOne(op, change.Request{
		Request: plan.Request{Verb: plan.DoEndProbation, Restores: req.Data && w.fleet.Path.HasDataToGoBackTo(op.Agent), AwaitReady: true},
	})
	result := op.Record().Result
	if triesAgain(err) || result.Outcome == api.Unchanged {
		return err
	}
	data := ""
	if result.Restored != nil {
		data = checkpoints.Sentence(*result.Restored)
	}
	told := attention.FailedProbation(op.ID, req.Move.String(), req.Cause, err == nil, data, w.othersOn(req.Revision.Image, op.Agent))
	w.Roster.Update(op.Agent, func(tx *store.Tx, a *roster.Agent) error {
		if a.Good != nil && a.Good.Key == req.Revision {
			history.EndProbation(a)
		}
		return w.Roster.Raise(tx, a, api.System, told)
	})
	return err
}

// triesAgain reports whether the rollback only has to wait. If a person cancels it, it is given up.
func triesAgain(err error) bool {
	_, superseded := errors.AsType[*queue.Superseded](err)
	return superseded || errors.Is(err, ops.ErrShutdown) ||
		slices.Contains([]api.Code{api.Busy, api.LeaseHeld, api.Halted, api.EngineUnavailable, api.StoreUnavailable, api.NotRunning}, api.CodeOf(err))
}

// othersOn returns the other agents that have an image which failed this one's probation.
func (w *Watcher) othersOn(image, agent string) (names []string) {
	if e, known := w.Roster.Get(agent); !known || e.FailedProbation != image {
		return nil
	}
	for _, e := range w.Roster.All() {
		if e.Spec.Name != agent && e.Named != nil && e.Named.ImageID == image {
			names = append(names, e.Spec.Name)
		}
	}
	return names
}
