package web

import (
	"time"

	"github.com/drover/drover/internal/api"
)

// healthz is well with the engine or the store in trouble too: restarting drover would mend neither.
func (s *Server) healthz(*request) (api.Health, error) { return api.Health{OK: true}, nil }

func (s *Server) status(*request) (api.Status, error) { return s.currentStatus(), nil }

func (s *Server) currentStatus() api.Status {
	status := s.cfg.Supervisor.Status()
	status.Version, status.Notify = s.cfg.Version, s.cfg.Notify.Status()
	return status
}

func (s *Server) testNotify(r *request, _ none) (api.List[api.Receiver], error) {
	return list(s.cfg.Notify.Test(r.ctx)), nil
}

// backup is audited first, so that a copy which leaves only in part is on record too.
func (s *Server) backup(r *request, out *stream) error {
	s.cfg.Audit.Record(api.Entry{Actor: r.caller.Name, Action: api.ActionBackup, Outcome: "requested"})
	out.filename = "drover-" + time.Now().UTC().Format("20060102-150405") + ".db"
	return s.cfg.Store.Backup(out)
}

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
