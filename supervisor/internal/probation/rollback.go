package probation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// request is what the rollback must still know once the agent's record has moved on.
type request struct {
	Revision roster.Key  `json:"revision"`
	Move     roster.Move `json:"move"`
	Cause    string      `json:"cause"`
	Data     bool        `json:"data,omitempty"`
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
	err = w.Path.RunWithRelated(&change.Change{
		Place: w.Queue.Of(op), Request: plan.Request{Verb: plan.DoEndProbation, Restores: req.Data && w.Path.HasDataToGoBackTo(op.Agent), AwaitReady: true},
	})
	result := op.Record().Result
	if triesAgain(err) || result.Outcome == api.Unchanged {
		return err
	}
	fate := "so it was rolled back"
	if err != nil {
		fate = "and could not be rolled back; `drover ops " + op.ID + "` says why"
	} else if result.Restored != nil {
		fate += ", and its data " + checkpoints.Sentence(*result.Restored)
	}
	message := fmt.Sprintf("%s: it %s, %s", req.Move, req.Cause, fate)
	if others := w.othersOn(req.Revision.Image, op.Agent); others != nil {
		message += ". That image was left running on " + strings.Join(others, ", ")
	}
	w.Roster.Update(op.Agent, func(tx *store.Tx, a *roster.Agent) error {
		if a.Good != nil && a.Good.Key == req.Revision {
			a.Probation = nil
		}
		return w.Roster.Raise(tx, a, api.System, api.Attention{Code: api.AttentionRolledBack, Operation: op.ID, Message: message})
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
