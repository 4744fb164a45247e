package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

const modelKey = "sk-the-real-key-0123456789"

// modelsFile has an agent and the stand-in, its provider, on an internal network.
func modelsFile(key string, requests int) string {
	return fmt.Sprintf(`
x-drover-project:
  models:
    anthropic: {url: "http://model", key: %[1]s}
networks:
  inner: {internal: true}
services:
  model:
    image: ${P}-agent
    entrypoint: [/run/drover/drover, gateway, stand-in, --key, %[3]s]
    networks: [inner]
    x-drover: {api: true, min_uptime: 0s}
  scout:
    image: ${P}-agent
    environment: {ANTHROPIC_API_KEY: %[1]s, HEADER: Bearer %[1]s}
    networks: [inner]
    x-drover: {models: [anthropic], budget: {requests_per_hour: %[2]d}, activity: {settle: 0s}, min_uptime: 0s}
`, key, requests, modelKey)
}

func serveModels(t *testing.T, requests int) (s *server, gateway string) {
	s = serve(t)
	s.image("agent", enginetest.Behaviour{Env: map[string]string{"NO_PROXY": "db"}})
	gateway = s.project + "-drover-gateway"
	s.mustApply(modelsFile(modelKey, requests))
	eventually(t, "the stand-in listens", func() bool {
		return strings.Contains(s.exec(s.name("model"), "/run/drover/drover", "gateway", "health").stderr, "401")
	})
	return s, gateway
}

// callModel is scout's request to its model, which must end with that status.
func (s *server) callModel(status int, content string) string {
	s.t.Helper()
	body := `{"model": "m", "tools": [{"name": "search"}], "messages": [{"role": "user", "content": ` + content + `}]}`
	r := s.exec(s.name("scout"), enginetest.Agent, "post", "ANTHROPIC_BASE_URL", "/v1/messages", body)
	if !strings.HasPrefix(r.stdout, fmt.Sprint("HTTP/1.0 ", status)) {
		s.t.Fatalf("want the status %d: %s", status, r)
	}
	return r.stdout
}

func toolResult(id string) string { return `[{"type": "tool_result", "tool_use_id": "` + id + `"}]` }

func TestARestartWaitsForAToolCallAndTheKeyStaysInTheGateway(t *testing.T) {
	t.Parallel()
	s, gateway := serveModels(t, 100)
	scout, ctx := s.name("scout"), context.Background()
	starts := func() string { return s.inspect(scout).State.StartedAt + s.inspect(gateway).State.StartedAt }
	before := starts()

	s.mustApply(modelsFile("sk-a-rotated-key-0123456789", 100))
	s.callModel(401, `"hello"`)
	eventually(t, "the dead key is shown", func() bool {
		at := s.agent(scout).Attention
		return at != nil && at.Code == api.AttentionModelRefused
	})
	s.mustApply(modelsFile(modelKey, 100))

	call := regexp.MustCompile(`toolu_\w+`).FindString(s.callModel(200, `"hello"`))
	op, err := s.api.Act(ctx, api.KindRestart, scout, api.ActRequest{})
	check(t, err)
	eventually(t, "the restart waits", func() bool { return len(s.agent(scout).Waiting) > 0 })
	if ps := s.must("show", scout); starts() != before || !strings.Contains(ps, "running the tool search") || !strings.Contains(ps, "http://"+gateway) {
		t.Fatalf("something was restarted, or the cause or the URL is not shown:\n%s", ps)
	}
	s.exec(scout, enginetest.Agent, "post", "ANTHROPIC_BASE_URL", "/v1/messages", `{"messages": [{"role": "user", "content": `+toolResult(call)+`}]}`)
	if op = s.wait(op, nil); op.Result.Outcome != api.Restarted {
		t.Fatalf("the restart ended as %+v", op)
	}

	seen, err := json.Marshal([]any{s.inspect(scout), s.inspect(gateway), s.log(), s.audit(api.AuditQuery{}), s.must("logs", gateway)})
	check(t, err)
	if strings.Contains(string(seen), modelKey) {
		t.Errorf("the key is in %s", seen)
	}
	if labels := fmt.Sprint(s.inspect(gateway).Config.Labels); strings.Contains(labels, "com.docker.compose") {
		t.Errorf("the gateway has Compose's labels: %s", labels)
	}
	env := strings.Join(s.inspect(scout).Config.Env, " ")
	s.must("rotate", scout)
	s.callModel(200, toolResult("none"))
	if now := strings.Join(s.inspect(scout).Config.Env, " "); now == env || !strings.Contains(now, "NO_PROXY=db,"+gateway) {
		t.Errorf("after a rotation it has the same URLs, or no NO_PROXY of its image and its gateway: %s", now)
	}
	s.must("rm", scout)
	eventually(t, "the gateway goes", func() bool { return len(s.containers()) == 1 })
}

func TestBudgetsHoldWithoutDroverAndTheCountsAreWholeAfterwards(t *testing.T) {
	t.Parallel()
	s, gateway := serveModels(t, 3)
	s.callModel(200, toolResult("none"))
	s.must("restart", gateway)
	s.callModel(200, toolResult("none"))
	s.kill()
	s.callModel(200, toolResult("none"))
	s.callModel(429, toolResult("none"))

	s.boot()
	eventually(t, "the budget is shown as spent", func() bool {
		at := s.agent("scout").Attention
		return at != nil && at.Code == api.AttentionOverBudget
	})
	history, err := s.api.Usage(context.Background(), "scout")
	check(t, err)
	if day := history.Usage.Day; day.Requests != 3 || day.Tokens == 0 || day.Estimated {
		t.Errorf("the counts are %+v", history)
	}
	s.mustApply(modelsFile(modelKey, 4))
	s.callModel(200, toolResult("none"))
	s.terminate() // an open link does not hold a shutdown up
}
