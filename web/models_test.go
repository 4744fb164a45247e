package web

import (
	"context"
	"net"
	"net/http"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/gateway"
)

// tourModels links a real gateway, whose provider's key holds planted.
func (s *site) tourModels(planted string) {
	const name = "hop-drover-gateway"
	s.engine.Build("example/caller", enginetest.Behaviour{Check: true})
	apply := as[api.Operation](s.call(s.admin, "POST /apply", `{"project": {"name": "hop",
		"x-drover-project": {"models": {"anthropic": {"key": "sk-0123456789abcdef`+planted+`"}}},
		"services": {"caller": {"image": "example/caller", "x-drover": {"models": ["anthropic"], "api": true, "min_uptime": "0s"}}}}}`).want(http.StatusAccepted))
	s.eventually("the gateway's container exists", func() bool {
		_, found := s.engine.Container(name)
		return found
	})
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	options := gateway.Options{Dir: s.t.TempDir(), Listener: must(net.Listen("tcp", "127.0.0.1:0")), Dial: gateway.Dialer(s.url, s.tokenOf(name))}
	ended := make(chan error, 1)
	go func() { ended <- gateway.Run(ctx, options) }()
	if op := read[api.Operation](s, s.viewer, "/operations/"+apply.ID+"?wait=100s"); op.State != api.OpSucceeded {
		s.t.Errorf("the apply ended as %+v", op)
	}

	s.call(s.tokenOf("hop-caller-1"), "GET /gateway/link", "", "Upgrade", "drover-gateway").refused(api.Forbidden)
	s.call(s.operator, "GET /agents/caller/models", "").want(http.StatusOK)
	s.call(s.viewer, "GET /agents/caller/usage", "").want(http.StatusOK)
	s.call(s.viewer, "GET /agents/caller", "").want(http.StatusOK)
	stop()
	if err := <-ended; err != nil {
		s.t.Error(err)
	}
	s.eventually("the link is counted", func() bool { return strings.Contains(s.call(s.viewer, "GET //metrics", "").body, `status="101"`) })
}
