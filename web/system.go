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
