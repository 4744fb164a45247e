package supervisor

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
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	gatewayName = "lab-drover-gateway"
	modelKey    = "sk-the-real-key-0123456789"
	withModels  = `"models": ["anthropic"]`

	plainCall  = `{"model": "m", "messages": [{"role": "user", "content": "hello"}]}`
	toolAsking = `{"model": "m", "tools": [{"name": "search"}], "messages": [{"role": "user", "content": "hello"}]}`
)

// hop plays the process in a gateway's container: a real gateway, with the stand-in as its provider.
type hop struct {
	w      *world
	name   string
	dir    string
	drover atomic.Pointer[process]
	mute   atomic.Bool // this life of it opens no link
	wg     sync.WaitGroup

	mu      sync.Mutex
	life    roster.Life
	gateway *gateway.Gateway
	unlink  context.CancelFunc
	linked  context.Context
}

// playGateway runs a gateway whenever the container of that name does.
func (w *world) playGateway(name string) *hop {
	h := &hop{w: w, name: name, dir: w.t.TempDir()}
	h.linked, h.unlink = context.WithCancel(context.Background())
	h.unlink()
	h.drover.Store(w.process)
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
			c, _ := w.fake.Container(name)
			if c.Status != engine.Running {
				c, _ = w.fake.Container(name + roster.SuffixParked)
			}
			h.follow(c)
		}
	})
	return h
}

func (h *hop) follow(c engine.Container) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.gateway != nil && (c.Status != engine.Running || roster.LifeOf(&c) != h.life) {
		h.unlink()
		if err := h.gateway.Close(); err != nil {
			h.w.t.Error(err)
		}
		h.gateway = nil
		h.mute.Store(false)
	}
	if c.Status != engine.Running {
		return
	}
	if h.gateway == nil {
		h.life, h.gateway = roster.LifeOf(&c), must(gateway.Open(gateway.Options{Dir: h.dir, Transport: h}))
	}
	p := h.drover.Load()
	if h.mute.Load() || p.isDead() {
		h.unlink()
		return
	}
	if h.linked.Err() == nil {
		return
	}
	caller, known := p.Agents.Authenticate(h.w.fake.Blueprint(c.ID).Env["DROVER_TOKEN"])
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

func (h *hop) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	standin.Server{Key: modelKey}.ServeHTTP(reply, r)
	return reply.Result(), nil
}

// call is an agent's request to its model, at the URL in its container.
func (h *hop) call(agent, body string) *httptest.ResponseRecorder {
	h.w.t.Helper()
	shared := slices.ContainsFunc(h.w.container(agent).Networks, func(network string) bool {
		return slices.Contains(h.w.container(h.name).Networks, network)
	})
	if !shared {
		h.w.t.Errorf("%s shares no network with its gateway", agent)
	}
	return h.post(h.w.fake.Blueprint(agent).Env["ANTHROPIC_BASE_URL"], body)
}

func (h *hop) post(url, body string) *httptest.ResponseRecorder {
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

// beginTool has the model ask an agent for a tool, and returns the call that answers it.
func (h *hop) beginTool(agent string) (answer func()) {
	h.w.t.Helper()
	_, id, asked := strings.Cut(h.call(agent, toolAsking).Body.String(), "toolu_")
	if !asked {
		h.w.t.Fatalf("the model asked %s for no tool", agent)
	}
	id, _, _ = strings.Cut(id, `"`)
	return func() {
		h.call(agent, fmt.Sprintf(`{"messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_%s"}]}]}`, id))
	}
}

func (h *hop) hasKey() bool {
	config, _ := os.ReadFile(filepath.Join(h.dir, "config.json"))
	return strings.Contains(string(config), modelKey)
}

// modelProject is project, with the provider anthropic.
func modelProject(key string, services ...string) api.ApplyRequest {
	req := project(services...)
	req.Project = fmt.Appendf(nil, `{"x-drover-project": {"models": {"anthropic": {"key": %q}}}, %s`, key, req.Project[1:])
	return req
}

func (w *world) applyModels(services ...string) (api.Operation, error) {
	return w.Fleet.Apply(admin, modelProject(modelKey, services...))
}

// deployModels is deploy, with a gateway.
func (w *world) deployModels(services ...string) *hop {
	w.t.Helper()
	h := w.playGateway(gatewayName)
	w.fake.Build(image, good)
	w.succeed(w.applyModels(services...))
	return h
}

// modelAgent is a service with models, and more members of x-drover.
func modelAgent(name string, settings ...string) string {
	return service(name, xDrover(append(settings, withModels)...))
}

func (w *world) exists(name string) bool {
	_, found := w.fake.Container(name)
	return found
}
