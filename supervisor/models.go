package supervisor

import (
	"context"
	"io"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/ops"
)

// Models shows what agents spend on their models, and talks to the gateways that count it.
type Models struct {
	agents   *Agents
	gateways *models.Gateways
}

// Usage returns an agent's last 30 days, from its gateway.
func (m *Models) Usage(ctx context.Context, name string) (api.UsageHistory, error) {
	e, err := m.agents.Roster.Find(name)
	if err != nil {
		return api.UsageHistory{}, err
	}
	return m.gateways.History(ctx, e)
}

// URLs returns the base URLs at which an agent reaches its providers. They hold its secret.
func (m *Models) URLs(name string) ([]api.ModelURL, error) {
	e, err := m.agents.Roster.Find(name)
	if err != nil {
		return nil, err
	}
	return m.gateways.URLs(e.Spec), nil
}

// Rotate gives an agent new URLs. The old ones are refused at once, since whoever has them could otherwise keep the
// agent busy for good. The operation then replaces its container, on the same revision.
func (m *Models) Rotate(ctx context.Context, c api.Caller, name string, req api.RotateRequest) (api.Operation, error) {
	e, err := m.agents.Roster.Find(name)
	if err != nil {
		return api.Operation{}, err
	}
	admit := func(tx *store.Tx) error { return m.gateways.Rotate(tx, e) }
	note := "its old URLs no longer work; if one is in a file of its own, put the new one there, from `drover show " + e.Spec.Name + "`"
	op, err := m.agents.fleet.SubmitOne(c, api.KindRotate, e.Spec, fleet.Action{ActRequest: api.ActRequest{Force: req.Force}, Admit: admit}, []string{note})
	if err != nil {
		return op, err
	}
	if gw, _ := m.agents.Roster.Get(spec.GatewayName(e.Spec.Project)); gw.Up() { // one that is down is told as it starts
		err = m.gateways.Sync(ctx, e.Spec.Project)
	}
	return op, err
}

// Link serves a gateway until its connection or ctx ends. accept is called only if the caller is one.
func (m *Models) Link(ctx context.Context, c api.Caller, accept func() (io.ReadWriteCloser, error)) error {
	return m.gateways.Serve(ctx, c, accept)
}

func (m *Models) start() {
	a := m.agents
	submit := func(kind api.Kind, s spec.Spec, admit func(*store.Tx) error) (string, error) {
		op, err := a.fleet.SubmitOne(ops.System, kind, s, fleet.Action{ActRequest: api.ActRequest{Force: true}, Admit: admit}, nil)
		return op.ID, err
	}
	(&models.Reconciler{Gateways: m.gateways, Submit: submit}).Start()
}
