package web

import (
	"io"

	"github.com/drover/drover/internal/api"
)

func (s *Server) listCheckpoints(r *request) (api.List[api.Checkpoint], error) {
	all, err := s.cfg.Supervisor.Checkpoints.List(r.param("name"))
	return list(all), err
}

func (s *Server) createCheckpoint(r *request, req api.CheckpointRequest) (api.Operation, error) {
	return s.cfg.Supervisor.Checkpoints.Create(r.caller, r.param("name"), req)
}

func (s *Server) restoreCheckpoint(r *request, req api.RestoreRequest) (api.Operation, error) {
	return s.cfg.Supervisor.Checkpoints.Restore(r.caller, r.param("name"), r.param("id"), req)
}

func (s *Server) diffCheckpoint(r *request) (api.Diff, error) {
	return s.cfg.Supervisor.Checkpoints.Diff(r.ctx, r.param("name"), r.param("id"), r.query.Get("to"))
}

func (s *Server) exportCheckpoint(r *request, out *stream) error {
	out.filename = r.param("id") + ".tar" // sent only once the ID has proved to be a checkpoint's
	return s.cfg.Supervisor.Checkpoints.Export(r.ctx, r.caller, r.param("name"), r.param("id"), out)
}

func (s *Server) importCheckpoint(r *request, archive io.Reader) (api.Checkpoint, error) {
	return s.cfg.Supervisor.Checkpoints.Import(r.ctx, r.caller, r.param("name"), archive)
}

func (s *Server) verifyCheckpoint(r *request) (api.CheckpointVerdict, error) {
	return s.cfg.Supervisor.Checkpoints.Verify(r.ctx, r.param("name"), r.param("id"))
}

func (s *Server) deleteCheckpoint(r *request, _ none) error {
	return s.cfg.Supervisor.Checkpoints.Delete(r.ctx, r.caller, r.param("name"), r.param("id"))
}
