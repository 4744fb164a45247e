package web

import "github.com/drover/drover/internal/api"

func (s *Server) apply(r *request, req api.ApplyRequest) (api.Operation, error) {
	return s.cfg.Supervisor.Fleet.Apply(r.caller, req)
}

func (s *Server) restartFleet(r *request, req api.FleetRequest) (api.Operation, error) {
	return s.cfg.Supervisor.Fleet.Restart(r.caller, req)
}

func (s *Server) actOnSeveral(kind api.Kind) func(*request, api.SeveralRequest) (api.Operation, error) {
	return func(r *request, req api.SeveralRequest) (api.Operation, error) {
		return s.cfg.Supervisor.Agents.ActOnSeveral(r.caller, kind, req)
	}
}

func (s *Server) halt(r *request, _ none) (api.Operation, error) {
	return s.cfg.Supervisor.Fleet.Halt(r.caller)
}

func (s *Server) resume(r *request, _ none) (api.Operation, error) {
	return s.cfg.Supervisor.Fleet.Resume(r.caller)
}

func (s *Server) listOperations(r *request) (api.List[api.Operation], error) {
	q := api.OperationQuery{
		Agent: r.query.Get("agent"), Kind: api.Kind(r.query.choice("kind")), State: api.OpState(r.query.choice("state")),
		After: r.query.Get("after"), Limit: r.query.limit(),
	}
	if r.query.err != nil {
		return api.List[api.Operation]{}, r.query.err
	}
	return s.cfg.Supervisor.Operations.List(r.caller, q)
}

func (s *Server) getOperation(r *request, _ none) (api.Operation, error) {
	return s.cfg.Supervisor.Operations.Get(r.caller, r.param("id"))
}

func (s *Server) cancel(r *request, _ none) (api.Operation, error) {
	return s.cfg.Supervisor.Operations.Cancel(r.caller, r.param("id"))
}

func (s *Server) approve(r *request, _ none) (api.Operation, error) {
	return s.cfg.Supervisor.Rollovers.Approve(r.caller, r.param("id"))
}

func (s *Server) confirm(r *request, _ none) (api.Operation, error) {
	if r.caller.Role == api.Self {
		r.wait = 0 // the rollover waits for this agent to be idle, so the agent must not wait for it
	}
	return s.cfg.Supervisor.Rollovers.Confirm(r.ctx, r.caller, r.param("id"))
}

func (s *Server) followReply(r *request, out *stream) error {
	offset := r.query.number("offset", 0)
	if r.query.err != nil {
		return r.query.err
	}
	copyTo, err := s.cfg.Supervisor.Messages.Reply(r.caller, r.param("id"), offset)
	if err != nil {
		return err
	}
	if err := out.goLive(); err != nil {
		return err
	}
	return copyTo(r.ctx, out)
}
