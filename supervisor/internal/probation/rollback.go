package probation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// request is what the rollback must still know once the agent's record has moved on.
type request struct {
	Revision   roster.Key      `json:"revision"`
	Move       roster.Move     `json:"move"`
	Cause      verdict.Verdict `json:"cause"`
	Data       bool            `json:"data,omitempty"`       // it is the second try, which rewinds
	Checkpoint string          `json:"checkpoint,omitempty"` // the data from before the revision
}

// submitRollback begins the first try or, if that has failed, the second. Where neither is of use, it tells a person.
func (w *Watcher) submitRollback(e roster.Entry) {
	p := e.Probation
	req := request{Revision: e.Good.Key, Cause: p.Failed, Data: p.Rewinds, Checkpoint: p.Back.Checkpoint}
	req.Move.From, req.Move.To = history.Versions(&p.Back, *e.Good)
	_, inTime := plan.Rewinds(plan.Setback{Worked: true, After: e.Now.Sub(p.Since), Probation: p.Until.Sub(p.Since)}, nil)
	switch told := w.about(e.Spec.Name, "", req); {
	case history.BeforeProbation(e.Agent).Key == e.Good.Key:
		w.conclude(req, told.Agent, told.Shows(told.NoWayBack(e.Running())))
	case p.Rewinds && !inTime && worksWell(e): // the second try has had to wait
		w.conclude(req, told.Agent, told.Shows(told.TooLateToRewind(true)))
	default:
		w.logRefusal(w.Runner.Submit(ops.Submission{
			Kind: api.KindProbation, Caller: ops.System, Agent: e.Spec.Name, Request: req,
			Admit: func(tx *store.Tx, _ *ops.Op) error { return w.Halt.Refuse(tx, e.Spec) },
		}))
	}
}

// secondTries maps each agent whose data a second try is going to rewind to the one member of its group that asks for that.
func (w *Watcher) secondTries() map[string]string {
	all, askers := w.Roster.All(), map[string]string{}
	groups := sync.OnceValue(func() group.Groups { return group.Find(all) })
	for _, e := range all {
		if name := e.Spec.Name; e.OwedSecondTry() && askers[name] == "" && (e.Probation == nil || !e.Probation.Failed.Reached()) {
			for _, member := range append(groups().Of(name).Names(), name) {
				askers[member] = name
			}
		}
	}
	return askers
}

// trySecond rewinds what the first try after a failed gate left, as an ordinary restore. An agent that has since come up,
// or that a person has stopped, is no longer owed that.
func (w *Watcher) trySecond(e roster.Entry) {
	try := e.Failure.SecondTry
	if _, err := w.runs.Path.Data.Parts(e.Spec.Name, try.Checkpoint); worksWell(e) || e.Desired == api.StateStopped || api.CodeOf(err) == api.NotFound {
		w.Roster.Update(e.Spec.Name, func(_ *store.Tx, a *roster.Agent) error {
			history.MayRewind(a, nil)
			return nil
		})
		return
	}
	action := fleet.Action{Load: &checkpoints.Load{ID: try.Checkpoint, Paths: try.Paths}}
	w.logRefusal(w.runs.SubmitOne(ops.System, api.KindRestore, e.Spec, action, []string{
		"the previous release did not come up after " + e.Failure.Operation + ", so drover rewinds what that had left as it was",
	}))
}

func (w *Watcher) logRefusal(_ api.Operation, err error) {
	if err != nil {
		w.Log.Warn().Err(err).Msg("the way back from a failed release could not be started")
	}
}

func (w *Watcher) rollBack(_ context.Context, op *ops.Op) error {
	req, err := ops.Request[request](op)
	if err != nil {
		return err
	}
	var logs string
	if e, _ := w.Roster.Get(op.Agent); e.Named != nil && roster.KeyOf(e.Named) == req.Revision {
		logs = w.runs.Path.Swap.LastLines(e.Named.ID, req.Cause)
	}
	err = w.runs.RunOne(op, change.Request{
		Back: history.Back{Probation: true}, Request: plan.Request{Verb: plan.DoEndProbation, Restores: req.Data, AwaitReady: true},
	})
	result, told := op.Record().Result, w.about(op.Agent, op.ID, req)
	e, known := w.Roster.Get(op.Agent)
	told.Restored, told.Grouped, told.HasData = result.Restored, result.Group != "", known && e.HasVolumes()
	switch code := api.CodeOf(err); {
	case !known || result.Outcome == api.Unchanged || toldOtherwise(err):
	case err == nil:
		account := told.RolledBack()
		op.Update(func(r *ops.Record) { r.Result.Account, r.Result.Logs = account, logs })
		w.conclude(req, op.Agent, told.Shows(account))
	case onlyWaits(err) || failedInOutage(e, op.ID),
		code == api.CheckpointFailed || code == api.RestoreFailed || code == api.Invalid && w.has(op.Agent, req.Checkpoint): // a full disk, or another writer
		w.Roster.RaiseOnce(e, told.Shows(told.NotRolledBack(e.Running(), true)))
	case code != api.GateFailed || req.Data || !w.has(op.Agent, req.Checkpoint):
		w.conclude(req, op.Agent, told.Shows(told.NotRolledBack(e.Running(), false)))
	case !mayRewind(e, req.Cause):
		w.conclude(req, op.Agent, told.Shows(told.TooLateToRewind(e.Running())))
	default:
		return errors.Join(err, w.Set(op, op.Agent, func(a *roster.Agent) {
			if a.Probation != nil && a.Good.Key == req.Revision {
				history.OweRewind(a)
			}
		}))
	}
	return err
}

// failedInOutage reports whether the old release has failed its gate for want of its model. No rewind would mend that.
func failedInOutage(e roster.Entry, operation string) bool {
	f := e.Failure
	return f != nil && f.Operation == operation && (f.Excuse == verdict.Outage || f.Excuse == verdict.OverBudget)
}

func mayRewind(e roster.Entry, cause verdict.Verdict) bool {
	setback := plan.Setback{Worked: true, Probation: time.Duration(e.Spec.Settings.Probation)}
	if cause.Unwatched { // any other failure came within the probation
		setback.After = cause.Into
	}
	_, secondTry := plan.Rewinds(setback, nil)
	return secondTry
}

func (w *Watcher) has(agent, checkpoint string) bool {
	_, err := w.runs.Path.Data.Parts(agent, checkpoint)
	return api.CodeOf(err) != api.NotFound && checkpoint != ""
}

func (w *Watcher) about(agent, operation string, req request) attention.Setback {
	return attention.Setback{
		Agent: agent, Operation: operation, From: req.Move.From, To: req.Move.To, Cause: req.Cause, Checkpoint: req.Checkpoint,
		Others: w.othersOn(req.Revision.Image, agent),
	}
}

// conclude ends a failed probation, and tells a person what came of it.
func (w *Watcher) conclude(req request, agent string, told api.Attention) {
	w.Roster.Update(agent, func(tx *store.Tx, a *roster.Agent) error {
		if a.Good != nil && a.Good.Key == req.Revision {
			history.EndProbation(a)
		}
		return w.Roster.Raise(tx, a, api.System, told)
	})
}

// toldOtherwise reports whether the rollback has to wait for something that a person has done, or is told of anyway.
func toldOtherwise(err error) bool {
	_, superseded := errors.AsType[*queue.Superseded](err)
	return superseded || errors.Is(err, ops.ErrShutdown) || slices.Contains([]api.Code{api.Halted, api.EngineUnavailable, api.StoreUnavailable}, api.CodeOf(err))
}

// onlyWaits reports whether the rollback only has to wait. If a person cancels it, it is given up.
func onlyWaits(err error) bool {
	return slices.Contains([]api.Code{api.Busy, api.LeaseHeld, api.NotRunning}, api.CodeOf(err))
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
