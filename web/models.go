package web

import (
	"io"
	"net/http"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

func (s *Server) usage(r *request) (api.UsageHistory, error) {
	return s.cfg.Supervisor.Models.Usage(r.ctx, r.param("name"))
}

func (s *Server) modelURLs(r *request) (api.List[api.ModelURL], error) {
	urls, err := s.cfg.Supervisor.Models.URLs(r.param("name"))
	return list(urls), err
}

func (s *Server) rotate(r *request, req api.RotateRequest) (api.Operation, error) {
	return s.cfg.Supervisor.Models.Rotate(r.ctx, r.caller, r.param("name"), req)
}

func (s *Server) gatewayLink(r *request, _ none) error {
	return s.cfg.Supervisor.Models.Link(r.ctx, r.caller, func() (io.ReadWriteCloser, error) {
		conn, err := gateway.Accept(r.Response(), r.Request())
		if err == nil {
			r.Response().Status = http.StatusSwitchingProtocols // for the metrics
		}
		return conn, err
	})
}
