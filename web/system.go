package web

import (
	"time"

	"github.com/drover/drover/internal/api"
)

// healthz succeeds even if the engine or the store is failing, because restarting drover would fix neither.
func (s *Server) healthz(*request) (api.Health, error) { return api.Health{OK: true}, nil }

func (s *Server) status(*request) (api.Status, error) { return s.currentStatus(), nil }

func (s *Server) currentStatus() api.Status {
	status := s.cfg.Supervisor.Status()
	status.Version, status.Notify = s.cfg.Version, s.cfg.Notify.Status()
	status.AutoUpgrade = s.cfg.Supervisor.Releases.Covered()
	return status
}

func (s *Server) testNotify(r *request, _ none) (api.List[api.Receiver], error) {
	return list(s.cfg.Notify.Test(r.ctx)), nil
}

// backup writes its audit entry first, so that a partial download is recorded too.
func (s *Server) backup(r *request, out *stream) error {
	withData := r.query.flag("data")
	if r.query.err != nil {
		return r.query.err
	}
	s.cfg.Audit.Record(api.Entry{Actor: r.caller.Name, Action: api.ActionBackup, Outcome: "requested"})
	out.filename = "drover-" + time.Now().UTC().Format("20060102-150405")
	if withData {
		out.filename += ".tar"
		return s.cfg.Supervisor.Backups.Send(r.ctx, out)
	}
	out.filename += ".db"
	return s.cfg.Store.Backup(out)
}

func (s *Server) backupStored(r *request, receipt api.BackupReceipt) error {
	return s.cfg.Supervisor.Backups.Stored(r.caller.Name, receipt.TakenAt)
}
