package supervisor

import (
	"cmp"
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/queue"
)

// action is an operation that changes one agent, through package change.
type action struct {
	verb          plan.Verb
	place, forced queue.Kind // its kind in the agent's queue, without and with force; forced may be empty
	failOpen      bool       // it is admitted while the store cannot be written
	urgent        bool       // it is never refused for room
	duringHalt    bool       // it is admitted during a halt
	acceptsData   bool       // it may give up a restore that cannot finish
	viaAct        bool       // Agents.Act may ask for it
}

var actions = map[api.Kind]action{
	api.KindStart:    {verb: plan.DoStart, place: queue.Start, failOpen: true, viaAct: true, acceptsData: true},
	api.KindRestart:  {verb: plan.DoRestart, place: queue.Restart, forced: queue.ForcedRestart, failOpen: true, viaAct: true},
	api.KindRollback: {verb: plan.DoRollback, place: queue.Rollback, viaAct: true},
	api.KindStop:     {verb: plan.DoStop, place: queue.Stop, forced: queue.ForcedStop, failOpen: true, urgent: true, duringHalt: true, viaAct: true},
	api.KindPut:      {verb: plan.DoApply, place: queue.Put},
	api.KindRestore:  {verb: plan.DoRestore, place: queue.Restore},
	api.KindRotate:   {verb: plan.DoHeal, place: queue.Restart, forced: queue.ForcedRestart},
	api.KindDelete:   {verb: plan.DoDelete, place: queue.Delete, forced: queue.ForcedDelete, duringHalt: true},
}

// actionRequest is the stored request of an action.
type actionRequest struct {
	api.ActRequest
	Keep bool              `json:"keep,omitempty"`
	Spec *spec.Spec        `json:"spec,omitempty"`
	Load *checkpoints.Load `json:"load,omitempty"`

	admit func(*store.Tx) error // if set, it admits the action in place of the halt's check
}

func registerActions(runner *ops.Runner, order *queue.Queue, path *change.Path, gateways *models.Gateways) {
	for kind, a := range actions {
		runner.Register(kind, ops.Kind{
			FailOpen: a.failOpen, Urgent: a.urgent,
			Enter: func(op *ops.Op) { order.Enter(op, a.placeOf(op)) },
			Run:   func(_ context.Context, op *ops.Op) error { return a.run(path, gateways, order.Of(op)) },
		})
	}
}

func (a action) placeOf(op *ops.Op) queue.Kind {
	if req, err := ops.Request[actionRequest](op); err == nil && req.DryRun {
		return queue.DryRun
	}
	if op.Record().Force {
		return cmp.Or(a.forced, a.place)
	}
	return a.place
}

func (a action) run(path *change.Path, gateways *models.Gateways, place *queue.Place) error {
	req, err := ops.Request[actionRequest](place.Op)
	if err != nil {
		return err
	}
	c := &change.Change{
		Place: place, Spec: req.Spec, Force: req.Force, StopTimeout: req.StopTimeout, Load: req.Load, AcceptData: req.AcceptData,
		Back: history.Back{To: req.To, KeepSettings: req.KeepSettings},
		Request: plan.Request{
			Verb: a.verb, AwaitReady: true, Retry: req.Retry || req.To != 0, Keep: req.Keep, NoCheckpoint: req.NoCheckpoint, Restores: req.Data || req.Load != nil,
		},
	}
	if c.Removes() && !req.Keep {
		c.Hooks.Decided = func() error { return gateways.Erase(place.Op) }
	}
	if req.DryRun {
		return path.DryRunAlone(c)
	}
	err = path.RunWithRelated(c)
	place.Op.Update(func(r *ops.Record) {
		if r.Result.Reason == api.SkipStopped { // a put of a stopped agent has stored the spec, so it is no skip
			r.Result.Outcome = api.Unchanged
		}
	})
	return err
}
