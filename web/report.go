package web

import "github.com/drover/drover/internal/api"

func (s *Server) report(r *request) (api.Report, error) {
	q := api.ReportQuery{Since: r.query.since(), Cached: r.query.flag("cached")}
	if r.query.err != nil {
		return api.Report{}, r.query.err
	}
	return s.cfg.Supervisor.Reports.Report(r.ctx, r.caller, q)
}
