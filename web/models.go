package web

import (
	"io"
	"net/http"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway"
)

func (s *Server) modelRoutes() []route {
	return []route{
		{get + "/agents/:name/usage", viewerOrSelf, "", "Read an agent's model calls of the last 30 days, by the hour and by model", reads(s.usage)},
		{get + "/agents/:name/models", operatorOrSelf, "", "Read the URLs at which an agent reaches its providers", reads(s.modelURLs)},
		{http.MethodGet + " " + gateway.LinkPath, access{agents: true}, "", "Open a model gateway's link; for no other caller", typed(s.gatewayLink, nil, http.StatusSwitchingProtocols)},
	}
}

func (s *Server) usage(r *request) (api.UsageHistory, error) {
	return s.cfg.Supervisor.Models.Usage(r.ctx, r.param("name"))
}

func (s *Server) modelURLs(r *request) (api.List[api.ModelURL], error) {
	urls, err := s.cfg.Supervisor.Models.URLs(r.param("name"))
	return list(urls), err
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
