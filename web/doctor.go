package web

import "github.com/drover/drover/internal/api"

func (s *Server) checkFleet(r *request) (api.Checkup, error) {
	return s.cfg.Supervisor.Doctor.Fleet(r.ctx)
}

func (s *Server) checkAgent(r *request) (api.AgentCheckup, error) {
	return s.cfg.Supervisor.Doctor.Agent(r.ctx, r.param("name"))
}
