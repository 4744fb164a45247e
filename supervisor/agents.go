package supervisor

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/drain"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/rollover"
	"github.com/drover/drover/supervisor/internal/roster"
)

const defaultProject = "default"

// Agents reads and changes one agent at a time.
type Agents struct {
	core.Core
	engine   Engine
	fleet    *fleet.Fleet
	drain    *drain.Drain
	roller   *rollover.Roller
	keeper   *checkpoints.Keeper
	outputs  history.Outputs
	tokens   *tokens
	gateways *models.Gateways
}

// Act starts, stops, restarts or rolls back an agent.
func (a *Agents) Act(c api.Caller, kind api.Kind, name string, req api.ActRequest) (api.Operation, error) {
	e, err := a.Roster.Find(name)
	if err == nil {
		err = a.check(kind, e, req)
	}
	if err != nil {
		return api.Operation{}, err
	}
	return a.fleet.SubmitOne(c, kind, e.Spec, fleet.Action{ActRequest: req}, nil)
}

// check refuses a request that cannot be met for that agent.
func (a *Agents) check(kind api.Kind, e roster.Entry, req api.ActRequest) error {
	switch {
	case !slices.Contains(api.ActKinds, kind):
		return api.Invalidf("kind", "%q is not start, stop, restart or rollback", kind)
	case kind != api.KindRollback && (req.Data || req.To != 0 || req.KeepSettings || req.DryRun):
		return api.Errorf(api.Invalid, "data, to, keep_settings and dry_run are for a rollback only")
	case req.Data && req.NoCheckpoint:
		return api.Invalidf("no_checkpoint", "it cannot be combined with data: drover always saves the present data before it restores older data")
	case req.AcceptData && kind != api.KindStart:
		return api.Invalidf("accept_data", "it is for a start only")
	case kind != api.KindRollback:
		return nil
	}
	target, err := a.fleet.Path.RollbackTarget(e, history.Back{To: req.To, KeepSettings: req.KeepSettings}, req.Data)
	if api.CodeOf(err) == api.Invalid && req.To == 0 {
		return cmp.Or(a.mateToAsk(e, req.Data), err)
	}
	return cmp.Or(err, a.gateways.CheckProviders(target.Spec))
}

// mateToAsk is the refusal for a member that has no way back of its own, if another member's would take its group back.
func (a *Agents) mateToAsk(e roster.Entry, data bool) error {
	g, flag := group.Find(a.Roster.All()).Of(e.Spec.Name), ""
	if data {
		flag = " --data"
	}
	for _, m := range slices.Backward(g.Members) { // those that start last are the services that people know
		mate, known := a.Roster.Get(m.Agent)
		if !known || mate.Good == nil {
			continue
		}
		if back, err := a.fleet.Path.RollbackTarget(mate, history.Back{}, data); err == nil && back.Image != mate.Good.Image {
			return api.Errorf(api.Invalid, "%s has no such change of its own to take back; it goes back with its group, %s, by `drover rollback %s%s`",
				e.Spec.Name, g.Name, m.Agent, flag)
		}
	}
	return nil
}

// Put creates or updates an agent from one Compose service.
func (a *Agents) Put(c api.Caller, name string, body []byte) (api.Operation, error) {
	project, service := defaultProject, name
	if e, known := a.Roster.Get(name); known && e.Spec.IsGateway() {
		return api.Operation{}, api.Invalidf("name", "%s is a model gateway, whose spec only drover can change", name)
	} else if known {
		project, service = e.Spec.Project, e.Spec.Service
	}
	s, warnings, err := spec.ParseService(name, project, service, body)
	if err != nil {
		return api.Operation{}, err
	}
	if err := roomFor(a.Roster, []spec.Spec{s}); err != nil {
		return api.Operation{}, err
	}
	return a.fleet.SubmitOne(c, api.KindPut, s, fleet.Action{Spec: &s}, warnings)
}

// Delete removes an agent and, unless it is to be kept, its container. Volumes always stay.
func (a *Agents) Delete(c api.Caller, name string, req api.DeleteRequest) (api.Operation, error) {
	e, err := a.Roster.Find(name)
	if err != nil {
		return api.Operation{}, err
	}
	if s := e.Spec; req.Keep && !req.Force && s.FileImage != "" {
		return api.Operation{}, api.Errorf(api.Invalid, "%s has followed a release, so Compose would start the older %s on its data; "+
			"first write `image: %s` in its file and run `drover apply`, or add --force", s.Name, s.FileImage, s.Image)
	}
	var notes []string
	if req.Keep {
		notes = []string{"drover only forgets it; its container stays as it is"}
	}
	if len(a.keeper.List(e.Spec.Name)) > 0 {
		notes = append(notes, "its checkpoints stay, in "+a.keeper.Folder(e.Spec.Name)+"; `drover checkpoint ls "+e.Spec.Name+"` lists them")
	}
	more, admit := a.gateways.Removing(e, req.Keep)
	return a.fleet.SubmitOne(c, api.KindDelete, e.Spec, fleet.Action{ActRequest: api.ActRequest{Force: req.Force}, Keep: req.Keep, Admit: admit}, append(notes, more...))
}

// Logs copies an agent's output to w.
func (a *Agents) Logs(ctx context.Context, name string, q api.LogQuery, w io.Writer) error {
	e, err := a.Roster.Find(name)
	if err != nil {
		return err
	}
	if q.Previous != 0 {
		return a.outputs.Copy(e.Spec.Name, q, w)
	}
	if err := a.Roster.NeedEngine(); err != nil {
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
