package web

import (
	"cmp"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/locks"
)

func (s *Server) listLocks(r *request) (api.List[api.Lease], error) {
	limit := r.query.limit()
	if r.query.err != nil {
		return api.List[api.Lease]{}, r.query.err
	}
	return s.cfg.Locks.List(r.query.Get("prefix"), r.query.Get("after"), limit), nil
}

func (s *Server) acquire(r *request, req api.AcquireRequest) (api.Lease, error) {
	r.lockKey, r.force = req.Key, req.Force
	// A maintenance hold under any name but an agent's own would guard nothing.
	if name := locks.AgentOf(req.Key); name != "" && r.caller.Role == api.Admin {
		if agent, err := s.cfg.Supervisor.Agents.Get(name); err != nil {
			return api.Lease{}, err
		} else if agent.Name != name {
			return api.Lease{}, api.Invalidf("key", "a hold needs the agent's own name, not its service's: use the key %s", strings.TrimSuffix(req.Key, name)+agent.Name)
		}
	}
	req.Wait = cmp.Or(req.Wait, api.Duration(r.wait))
	return s.cfg.Locks.Acquire(r.ctx, r.caller, req)
}

func (s *Server) refresh(r *request, req api.RefreshRequest) (api.Lease, error) {
	r.lockKey = req.Key
	return s.cfg.Locks.Refresh(r.caller, req)
}

func (s *Server) release(r *request, req api.ReleaseRequest) (api.Released, error) {
	r.lockKey, r.force = req.Key, req.Force
	released, err := s.cfg.Locks.Release(r.caller, req)
	return api.Released{Released: released}, err
}
