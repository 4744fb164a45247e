package web

import (
	"context"
	"encoding/json"
	"io"

	"github.com/drover/drover/internal/api"
)

func (s *Server) listAgents(*request) (api.List[api.Agent], error) {
	return list(s.cfg.Supervisor.Agents.List()), nil
}

func (s *Server) getAgent(r *request) (api.Agent, error) {
	return s.cfg.Supervisor.Agents.Get(r.param("name"))
}

func (s *Server) putAgent(r *request, service json.RawMessage) (api.Operation, error) {
	return s.cfg.Supervisor.Agents.Put(r.caller, r.param("name"), service)
}

func (s *Server) deleteAgent(r *request, _ none) (api.Operation, error) {
	req := api.DeleteRequest{Force: r.query.flag("force"), Keep: r.query.flag("keep")}
	if r.query.err != nil {
		return api.Operation{}, r.query.err
	}
	return s.cfg.Supervisor.Agents.Delete(r.caller, r.param("name"), req)
}

func (s *Server) act(kind api.Kind) func(*request, api.ActRequest) (api.Operation, error) {
	return func(r *request, req api.ActRequest) (api.Operation, error) {
		return s.cfg.Supervisor.Agents.Act(r.caller, kind, r.param("name"), req)
	}
}

func (s *Server) logs(r *request, out *stream) error {
	agents, name := s.cfg.Supervisor.Agents, r.param("name")
	q := api.LogQuery{Tail: -1, Since: r.query.since(), Follow: r.query.flag("follow"), Timestamps: r.query.flag("timestamps")}
	q.Previous = r.query.number("previous", 0)
	if r.query.Get("tail") != "all" {
		q.Tail = r.query.number("tail", -1)
	}
	if r.query.err != nil {
		return r.query.err
	}
	if q.Follow {
		// A silent agent must not hold the headers back, so ask for no lines first, to learn of a refusal.
		if err := agents.Logs(r.ctx, name, api.LogQuery{}, io.Discard); err != nil {
			return err
		}
		if err := out.goLive(); err != nil {
			return err
		}
	}
	if err := agents.Logs(r.ctx, name, q, out); err != nil {
		return err
	}
	return context.Cause(r.ctx)
}

func (s *Server) agentStats(r *request) (api.Stats, error) {
	return s.cfg.Supervisor.Stats.Agent(r.ctx, r.param("name"))
}

func (s *Server) allStats(*request) (api.List[api.Stats], error) {
	return list(s.cfg.Supervisor.Stats.All()), nil
}

func (s *Server) send(r *request, req api.Text) (api.Operation, error) {
	return s.cfg.Supervisor.Messages.Send(r.caller, r.param("name"), req.Text, r.wait > 0)
}

func (s *Server) openRollover(r *request, req api.RolloverRequest) (api.Operation, error) {
	return s.cfg.Supervisor.Rollovers.Open(r.caller, r.param("name"), req.Reason)
}

func (s *Server) busy(r *request, req api.BusyRequest) (api.Lease, error) {
	return s.cfg.Supervisor.Drain.Busy(r.caller, req)
}

func (s *Server) idle(r *request, req api.BusyRequest) (api.Released, error) {
	released, err := s.cfg.Supervisor.Drain.Idle(r.caller, req)
	return api.Released{Released: released}, err
}

func (s *Server) alert(r *request, req api.Text) error {
	return s.cfg.Supervisor.Agents.Alert(r.caller, r.param("name"), req.Text)
}

func (s *Server) clearAlert(r *request, _ none) error {
	return s.cfg.Supervisor.Agents.ClearAlert(r.caller, r.param("name"))
}

func (s *Server) bootstrap(r *request) (api.Text, bool, error) {
	text, found, err := s.cfg.Supervisor.Rollovers.Bootstrap(r.ctx, r.caller)
	return api.Text{Text: text}, found, err
}
