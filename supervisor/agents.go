package supervisor

import (
	"cmp"
	"context"
	"io"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/change"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/halt"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/rollover"
	"github.com/drover/drover/supervisor/internal/roster"
)

const defaultProject = "default"

// Agents reads and changes one agent at a time.
type Agents struct {
	db       *store.DB
	engine   Engine
	roster   *roster.Roster
	runner   *ops.Runner
	halt     *halt.Flag
	drain    *drain.Drain
	roller   *rollover.Roller
	keeper   *checkpoints.Keeper
	path     *change.Path
	outputs  history.Outputs
	tokens   *tokens
	gateways *models.Gateways
}

// Act starts, stops, restarts or rolls back an agent.
func (a *Agents) Act(c api.Caller, kind api.Kind, name string, req api.ActRequest) (api.Operation, error) {
	action := actions[kind]
	if !action.viaAct {
		return api.Operation{}, api.Invalidf("kind", "%q is not start, stop, restart or rollback", kind)
	}
	e, err := a.roster.Find(name)
	if err != nil {
		return api.Operation{}, err
	}
	goesBack := plan.Request{Verb: action.verb}.GoesBack()
	switch {
	case !goesBack && (req.Data || req.To != 0 || req.KeepSettings || req.DryRun):
		err = api.Errorf(api.Invalid, "data, to, keep_settings and dry_run are for a rollback only")
	case req.Data && req.NoCheckpoint:
		err = api.Invalidf("no_checkpoint", "it cannot be combined with data: drover always saves the present data before it restores older data")
	case req.AcceptData && !action.acceptsData:
		err = api.Invalidf("accept_data", "it is for a start only")
	case goesBack:
		var target roster.Revision
		target, err = a.path.RollbackTarget(e, history.Back{To: req.To, KeepSettings: req.KeepSettings}, req.Data)
		err = cmp.Or(err, a.gateways.CheckProviders(target.Spec))
	}
	if err != nil {
		return api.Operation{}, err
	}
	return a.submit(c, kind, e.Spec, actionRequest{ActRequest: req}, nil)
}

// Put creates or updates an agent from one Compose service.
func (a *Agents) Put(c api.Caller, name string, body []byte) (api.Operation, error) {
	project, service := defaultProject, name
	if e, known := a.roster.Get(name); known && e.Spec.IsGateway() {
		return api.Operation{}, api.Invalidf("name", "%s is a model gateway, whose spec only drover can change", name)
	} else if known {
		project, service = e.Spec.Project, e.Spec.Service
	}
	s, warnings, err := spec.ParseService(name, project, service, body)
	if err != nil {
		return api.Operation{}, err
	}
	if err := roomFor(a.roster, []spec.Spec{s}); err != nil {
		return api.Operation{}, err
	}
	return a.submit(c, api.KindPut, s, actionRequest{Spec: &s}, warnings)
}

// Delete removes an agent and, unless it is to be kept, its container. Volumes always stay.
func (a *Agents) Delete(c api.Caller, name string, req api.DeleteRequest) (api.Operation, error) {
	e, err := a.roster.Find(name)
	if err != nil {
		return api.Operation{}, err
	}
	var notes []string
	if req.Keep {
		notes = []string{"drover only forgets it; its container stays as it is"}
	}
	if len(a.keeper.List(e.Spec.Name)) > 0 {
		notes = append(notes, "its checkpoints stay, in "+a.keeper.Folder(e.Spec.Name))
	}
	more, admit := a.gateways.Removing(e, req.Keep)
	return a.submit(c, api.KindDelete, e.Spec, actionRequest{ActRequest: api.ActRequest{Force: req.Force}, Keep: req.Keep, admit: admit}, append(notes, more...))
}

func (a *Agents) submit(c api.Caller, kind api.Kind, s spec.Spec, req actionRequest, notes []string) (api.Operation, error) {
	if err := a.roster.NeedEngine(); err != nil {
		return api.Operation{}, err
	}
	submission := ops.Submission{Kind: kind, Caller: c, Agent: s.Name, Force: req.Force, Request: req}
	submission.Result.Notes = notes
	if req.admit != nil {
		submission.Admit = func(tx *store.Tx, _ *ops.Op) error { return req.admit(tx) }
	} else if !actions[kind].duringHalt && !req.DryRun {
		submission.Admit = func(tx *store.Tx, _ *ops.Op) error { return a.halt.Refuse(tx, s) }
	}
	record, err := a.runner.Submit(submission)
	return visibleTo(c, record), err
}

// Logs copies an agent's output to w.
func (a *Agents) Logs(ctx context.Context, name string, q api.LogQuery, w io.Writer) error {
	e, err := a.roster.Find(name)
	if err != nil {
		return err
	}
	if q.Previous != 0 {
		return a.outputs.Copy(e.Spec.Name, q, w)
	}
	if err := a.roster.NeedEngine(); err != nil {
		return err
	}
	own := e.Own()
	if len(own) == 0 {
		return api.Errorf(api.NotRunning, "%s has no container, so it has no logs; see `drover show %[1]s`", e.Spec.Name)
	}
	return a.engine.Logs(ctx, own[0].ID, q, w)
}

// Authenticate returns the agent that a token acts for, while the container that was given it exists.
func (a *Agents) Authenticate(token string) (api.Caller, bool) { return a.tokens.caller(token) }

// roomFor refuses specs that would take the fleet past its limit.
func roomFor(agents *roster.Roster, specs []spec.Spec) error {
	count := len(agents.All())
	for _, s := range specs {
		if _, known := agents.Get(s.Name); !known {
			count++
		}
	}
	if count > api.MaxAgents {
		return api.Errorf(api.TooMany, "that would make %d agents, and the limit is %d", count, api.MaxAgents)
	}
	return nil
}
