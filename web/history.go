package web

import "github.com/drover/drover/internal/api"

func (s *Server) revisions(r *request) (api.List[api.Revision], error) {
	all, err := s.cfg.Supervisor.Agents.Revisions(r.param("name"))
	return list(all), err
}

func (s *Server) keptOutputs(r *request) (api.List[api.KeptOutput], error) {
	all, err := s.cfg.Supervisor.Agents.KeptOutputs(r.param("name"))
	return list(all), err
}

func (s *Server) releases(r *request) (api.List[api.Releases], error) {
	q := api.ReleaseQuery{Refresh: r.query.flag("refresh")}
	if r.query.err != nil {
		return api.List[api.Releases]{}, r.query.err
	}
	all, err := s.cfg.Supervisor.Releases.List(r.ctx, q)
	return list(all), err
}
