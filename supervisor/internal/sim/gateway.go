package sim

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/internal/gateway/standin"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	GatewayName = "lab-drover-gateway"
	ModelKey    = "sk-the-real-key-0123456789"
	WithModels  = `"models": ["anthropic"]`

	PlainCall  = `{"model": "m", "messages": [{"role": "user", "content": "hello"}]}`
	ToolAsking = `{"model": "m", "tools": [{"name": "search"}], "messages": [{"role": "user", "content": "hello"}]}`
)

// Gateway plays the process in a gateway's container: a real gateway, with the stand-in as its provider.
type Gateway struct {
	w      *World
	name   string
	Dir    string
	drover atomic.Pointer[Process]
	Mute   atomic.Bool // this life of it opens no link
	Outage atomic.Bool // its provider answers 529
	wg     sync.WaitGroup

	mu      sync.Mutex
	life    roster.Life
	gateway *gateway.Gateway
	unlink  context.CancelFunc
	linked  context.Context
}

// PlayGateway runs a gateway whenever the container of that name does.
func (w *World) PlayGateway(name string) *Gateway {
	h := &Gateway{w: w, name: name, Dir: storetest.DirInMemory(w.T)}
	h.linked, h.unlink = context.WithCancel(context.Background())
	h.unlink()
	h.drover.Store(w.Process)
	done := make(chan struct{})
	w.onBoot, w.onClose = h.drover.Store, func() {
		close(done)
		h.wg.Wait()
	}
	h.wg.Go(func() {
		defer h.follow(engine.Container{})
		for {
			select {
			case <-done:
				return
			case <-time.After(250 * time.Millisecond):
			}
			c, _ := w.Fake.Container(name)
			if c.Status != engine.Running {
				c, _ = w.Fake.Container(name + roster.SuffixParked)
			}
			h.follow(c)
		}
	})
	return h
}

func (h *Gateway) follow(c engine.Container) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.gateway != nil && (c.Status != engine.Running || roster.LifeOf(&c) != h.life) {
		h.unlink()
		if err := h.gateway.Close(); err != nil {
			h.w.T.Error(err)
		}
		h.gateway = nil
		h.Mute.Store(false)
	}
	if c.Status != engine.Running {
		return
	}
	if h.gateway == nil {
		h.life, h.gateway = roster.LifeOf(&c), Must(gateway.Open(gateway.Options{Dir: h.Dir, Transport: h}))
	}
	p := h.drover.Load()
	if h.Mute.Load() || p.IsDead() {
		h.unlink()
		return
	}
	if h.linked.Err() == nil {
		return
	}
	caller, known := p.Agents.Authenticate(h.w.Fake.Blueprint(c.ID).Env["DROVER_TOKEN"])
	if !known {
		return
	}
	ctx, unlink := context.WithCancel(p.serving)
	h.linked, h.unlink = ctx, unlink
	ours, theirs := net.Pipe()
	g := h.gateway
	h.wg.Go(func() {
		defer unlink()
		_ = g.ServeLink(ctx, theirs)
	})
	h.wg.Go(func() {
		defer unlink()
		_ = p.Models.Link(ctx, caller, func() (io.ReadWriteCloser, error) { return ours, nil })
	})
}

func (h *Gateway) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	if h.Outage.Load() {
		reply.WriteHeader(529)
	} else {
		standin.Server{Key: ModelKey}.ServeHTTP(reply, r)
	}
	return reply.Result(), nil
}

// Call is an agent's request to its model, at the URL in its container.
func (h *Gateway) Call(agent, body string) *httptest.ResponseRecorder {
	h.w.T.Helper()
	shared := slices.ContainsFunc(h.w.Container(agent).Networks, func(network string) bool {
		return slices.Contains(h.w.Container(h.name).Networks, network)
	})
	if !shared {
		h.w.T.Errorf("%s shares no network with its gateway", agent)
	}
	return h.Post(h.w.Fake.Blueprint(agent).Env["ANTHROPIC_BASE_URL"], body)
}

func (h *Gateway) Post(url, body string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	h.mu.Lock()
	g := h.gateway
	h.mu.Unlock()
	if g == nil {
		reply.Code = 0
		return reply
	}
	g.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, cmp.Or(url, "http://none")+"/v1/messages", strings.NewReader(body)))
	return reply
}

// BeginTool has the model ask an agent for a tool, and returns the call that answers it.
func (h *Gateway) BeginTool(agent string) (answer func()) {
	h.w.T.Helper()
	_, id, asked := strings.Cut(h.Call(agent, ToolAsking).Body.String(), "toolu_")
	if !asked {
		h.w.T.Fatalf("the model asked %s for no tool", agent)
	}
	id, _, _ = strings.Cut(id, `"`)
	return func() {
		h.Call(agent, fmt.Sprintf(`{"messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_%s"}]}]}`, id))
	}
}

func (h *Gateway) HasKey() bool {
	config, _ := os.ReadFile(filepath.Join(h.Dir, "config.json"))
	return strings.Contains(string(config), ModelKey)
}

// ModelProject is Project, with the provider anthropic.
func ModelProject(key string, services ...string) api.ApplyRequest {
	req := Project(services...)
	req.Project = fmt.Appendf(nil, `{"x-drover-project": {"models": {"anthropic": {"key": %q}}}, %s`, key, req.Project[1:])
	return req
}

func (w *World) ApplyModels(services ...string) (api.Operation, error) {
	return w.Fleet.Apply(Admin, ModelProject(ModelKey, services...))
}

// DeployModels is Deploy, with a gateway.
func (w *World) DeployModels(services ...string) *Gateway {
	w.T.Helper()
	h := w.PlayGateway(GatewayName)
	w.Fake.Build(Image, Good)
	w.Succeed(w.ApplyModels(services...))
	return h
}

// ModelAgent is a service with models, and more members of x-drover.
func ModelAgent(name string, settings ...string) string {
	return Service(name, XDrover(append(settings, WithModels)...))
}
