package web

import "github.com/drover/drover/internal/api"

func (s *Server) listAudit(r *request) (api.List[api.Entry], error) {
	q := api.AuditQuery{
		After: uint64(r.query.number("after", 0)), Limit: r.query.limit(), Descending: r.query.choice("order") == "desc",
		Agent: r.query.Get("agent"), Action: r.query.Get("action"), Actor: r.query.Get("actor"),
		Operation: r.query.Get("operation"), Since: r.query.since(),
	}
	if r.query.err != nil {
		return api.List[api.Entry]{}, r.query.err
	}
	return s.cfg.Audit.List(q)
}

func (s *Server) exportAudit(r *request, out *stream) error {
	out.filename = "drover-audit.jsonl"
	return s.cfg.Audit.Export(r.ctx, out)
}

func (s *Server) verifyAudit(r *request) (api.Verification, error) {
	return s.cfg.Audit.Verify(r.ctx)
}
