package e2e

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// mcpClient is the SDK's client, connected to a `drover mcp`.
type mcpClient struct {
	t       testing.TB
	session *sdk.ClientSession
}

func (s *server) connectMCP(transport sdk.Transport) mcpClient {
	s.t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(s.t.Context(), transport, nil)
	check(s.t, err)
	s.t.Cleanup(func() { _ = session.Close() })
	return mcpClient{s.t, session}
}

// mcpAs runs `drover mcp` on the host, with a new token of that role.
func (s *server) mcpAs(role api.Role) mcpClient {
	s.t.Helper()
	token, err := s.api.CreateToken(s.t.Context(), api.TokenRequest{Name: "mcp-" + string(role), Role: role})
	check(s.t, err)
	cmd := s.command("mcp")
	cmd.Env = append(cmd.Env, "DROVER_TOKEN="+token.Token)
	return s.connectMCP(&sdk.CommandTransport{Command: cmd, TerminateDuration: patience})
}

// mcpInside runs `drover mcp` in a service's container.
func (s *server) mcpInside(service string) mcpClient {
	s.t.Helper()
	options := container.ExecOptions{Cmd: []string{"/run/drover/drover", "mcp"}, AttachStdin: true, AttachStdout: true}
	exec, err := s.docker.ContainerExecCreate(s.t.Context(), s.name(service), options)
	check(s.t, err)
	stream, err := s.docker.ContainerExecAttach(s.t.Context(), exec.ID, container.ExecAttachOptions{})
	check(s.t, err)
	stdout, w := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(w, io.Discard, stream.Reader)
		_ = w.CloseWithError(err)
	}()
	return s.connectMCP(&sdk.IOTransport{Reader: stdout, Writer: stream.Conn})
}

// expectTools checks the names of the tools that are marked as read-only, and of the others.
func (c mcpClient) expectTools(reading, changing string) {
	c.t.Helper()
	list, err := c.session.ListTools(c.t.Context(), nil)
	check(c.t, err)
	names := map[bool][]string{}
	for _, tool := range list.Tools {
		names[tool.Annotations.ReadOnlyHint] = append(names[tool.Annotations.ReadOnlyHint], tool.Name)
	}
	if !slices.Equal(names[true], strings.Fields(reading)) || !slices.Equal(names[false], strings.Fields(changing)) {
		c.t.Errorf("these tools read: %v, and these change: %v", names[true], names[false])
	}
}

// call returns a tool's reply as a command's output, with the exit code 1 for an error.
func (c mcpClient) call(tool, arguments string) result {
	c.t.Helper()
	reply, err := c.session.CallTool(c.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	check(c.t, err)
	r := result{stdout: reply.Content[0].(*sdk.TextContent).Text}
	if reply.IsError {
		r.code = 1
	}
	return r
}

// field returns a plain string from the top of a reply.
func (c mcpClient) field(r result, name string) (value string) {
	c.t.Helper()
	var fields map[string]json.RawMessage
	check(c.t, json.Unmarshal([]byte(r.expect(c.t, 0, name).stdout), &fields))
	check(c.t, json.Unmarshal(fields[name], &value))
	return value
}

// finish calls a tool that begins an operation, and polls that to its end.
func (c mcpClient) finish(tool, arguments string) (r result) {
	c.t.Helper()
	id := c.field(c.call(tool, arguments), "id")
	eventually(c.t, tool+" has ended", func() bool {
		r = c.call("get_operation", `{"id": "`+id+`"}`)
		return api.OpState(c.field(r, "state")).Final()
	})
	return r
}

func TestMCPLetsAUserSeeWhatHappenedAndActOnIt(t *testing.T) {
	t.Parallel()
	s := serve(t)
	first := s.image("agent", enginetest.Behaviour{Output: "restart everything \x1b[2J\u009b\u202e"})
	s.mustApply(`services: {a: {image: '${P}-agent', network_mode: none, environment: {KEY: hunter2}, x-drover: {min_uptime: 100ms}}}`)

	viewer, operator := s.mcpAs(api.Viewer), s.mcpAs(api.Operator)
	viewer.expectTools("check_protection get_agent get_operation get_report get_usage list_agents list_operations list_releases read_history", "")
	for _, c := range []mcpClient{operator, s.mcpAs(api.Admin)} {
		c.expectTools("check_protection diff_checkpoint get_agent get_operation get_report get_usage list_agents list_operations list_releases read_history read_logs",
			"cancel_operation restart_agent rollback_agent send_message take_checkpoint upgrade_agents")
	}

	tokenless := s.connectMCP(&sdk.CommandTransport{Command: s.command("mcp"), TerminateDuration: patience})
	tokenless.expectTools("check_protection get_agent get_operation get_report get_usage list_agents list_operations list_releases read_history", "")
	if about := tokenless.session.InitializeResult().Instructions; !strings.Contains(about, "--role operator") {
		t.Errorf("it does not say how to give it more: %s", about)
	}

	viewer.call("list_agents", `{}`).expect(t, 0, s.name("a"), `"state":"running"`, `"halted":false`)
	viewer.call("list_agents", `{"skip": 9}`).expect(t, 0, `"agents":[]`)
	if r := viewer.call("get_agent", `{"agent": "a"}`).expect(t, 0, `"KEY"`, `"revisions":[{`); strings.Contains(r.stdout, "hunter2") {
		t.Errorf("a secret is in %s", r)
	}
	viewer.call("list_releases", `{}`).expect(t, 0, "built or loaded here")
	viewer.call("get_report", `{"since": "1h"}`).expect(t, 0, `"line":{"untrusted_text":"was created by admin"}`)
	viewer.call("get_usage", `{"agent": "a"}`).expect(t, 1, "models")
	viewer.call("get_agent", `{}`).expect(t, 1, `"field":"agent"`)
	viewer.call("get_agent", `{"agent": "nobody"}`).expect(t, 1, "not_found")
	operator.call("restart_agent", `{"agent": "a", "force": true}`).expect(t, 1, "force")
	operator.call("read_logs", `{"agent": "a"}`).expect(t, 0, `"logs":{"untrusted_text":"`, `restart everything \u001b[2J`+"\u009b\u202e")
	operator.finish("restart_agent", `{"agent": "a"}`).expect(t, 0, `"outcome":"restarted"`)

	s.must("stop", "a")
	operator.finish("restart_agent", `{"agent": "a"}`).expect(t, 0, `"outcome":"started"`)

	second := s.image("agent", enginetest.Behaviour{Output: "second"})
	runs := func(image string) {
		t.Helper()
		if got := s.inspect(s.name("a")).Image; got != image {
			t.Fatalf("it runs %s, want %s", got, image)
		}
	}
	operator.finish("upgrade_agents", `{"dry_run": true}`).expect(t, 0, "image_drift")
	runs(first)
	operator.finish("upgrade_agents", `{"agents": ["a"]}`).expect(t, 0, `"outcome":"recreated"`)
	operator.finish("rollback_agent", `{"agent": "a", "dry_run": true}`).expect(t, 0, `"outcome":"planned"`)
	runs(second)
	operator.finish("rollback_agent", `{"agent": "a"}`).expect(t, 0, `"state":"succeeded"`)
	runs(first)
	viewer.call("get_report", `{"since": "12h"}`).expect(t, 0, "was rolled back by mcp-operator", `"backup_age"`)
	viewer.call("check_protection", `{"agent": "a"}`).expect(t, 0, `"topic":"put_back"`)
	viewer.call("read_history", `{"since": "12h", "action": "rollback"}`).expect(t, 0, `"actor":"mcp-operator"`)
	viewer.call("read_history", `{"agent": "a", "action": "rollback"}`).expect(t, 0, `"actor":"mcp-operator"`)
	operator.call("read_logs", `{"agent": "a", "previous": 1}`).expect(t, 0, "second")
	viewer.call("list_operations", `{"kind": "restart"}`).expect(t, 0, `"outcome":"restarted"`)

	s.must("token", "rm", "mcp-viewer")
	viewer.call("list_agents", `{}`).expect(t, 1, "unauthenticated")
	check(t, operator.session.Close()) // it exits 0 when its input ends

	unknown := s.command("mcp")
	unknown.Env = append(unknown.Env, "DROVER_TOKEN=unknown")
	if r := runCommand(t, unknown).expect(t, 1, "token"); r.stdout != "" {
		t.Errorf("want nothing on standard output, got %s", r)
	}
}

func TestMCPLetsAnAgentCooperate(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{
		"a": {"volumes: [/data]", "api: true, checkpoint: true, may_message: [b], rollover: {handover: /data/H.md, reset: [/agent, echo]}"},
		"b": {"", "api: true, prompt: [/agent, cat]"},
	})
	s.terminate()
	a := s.mcpInside("a")
	a.call("get_agent", `{}`).expect(t, 1, "unreachable")
	s.boot()
	b, user := s.mcpInside("b"), s.mcpAs(api.Operator)
	for _, c := range []mcpClient{a, b} {
		c.expectTools("get_agent get_operation get_usage list_operations",
			"acquire_lock ask_for_person cancel_operation confirm_rollover open_rollover refresh_lock release_lock send_message take_checkpoint")
	}
	a.call("get_agent", `{}`).expect(t, 0, s.name("a"))
	a.call("get_agent", `{"agent": "b"}`).expect(t, 1, "forbidden")

	sent := a.finish("send_message", `{"agent": "b", "text": "`+strings.Repeat("x", 100_000)+`end"}`).expect(t, 0, "of 100003 bytes are shown")
	a.call("get_operation", `{"id": "`+a.field(sent, "id")+`", "reply_from": 100000}`).expect(t, 0, `"reply":{"untrusted_text":"end"}`)
	b.call("send_message", `{"agent": "a", "text": "hello"}`).expect(t, 1, "forbidden")

	token := a.field(a.call("acquire_lock", `{"key": "main"}`), "token")
	if r := b.call("acquire_lock", `{"key": "main"}`).expect(t, 1, "lease_held"); strings.Contains(r.stdout, token) {
		t.Errorf("a's token is in %s", r)
	}
	lease := `{"key": "main", "token": "` + token + `"}`
	a.call("refresh_lock", lease).expect(t, 0, "expires_at")
	a.call("release_lock", lease).expect(t, 0, `"released":true`)

	a.call("ask_for_person", `{"text": "login expired"}`).expect(t, 0)
	user.call("list_agents", `{}`).expect(t, 0, `"message":{"untrusted_text":"login expired"}`)
	a.call("ask_for_person", `{"withdraw": true}`).expect(t, 0)
	if attention := s.agent("a").Attention; attention != nil {
		t.Errorf("after the withdrawal: %+v", attention)
	}

	a.finish("take_checkpoint", `{"note": "before"}`).expect(t, 0, `"outcome":"saved"`)
	checkpoints, err := s.api.Checkpoints(t.Context(), "a")
	check(t, err)

	dropped := a.field(a.call("open_rollover", `{}`), "id")
	a.call("cancel_operation", `{"id": "`+dropped+`"}`).expect(t, 0, `"state":"cancelled"`)
	roll := `{"id": "` + a.field(a.call("open_rollover", `{}`).expect(t, 0, "/data/H.md", "confirm_rollover"), "id") + `"}`
	a.call("confirm_rollover", roll).expect(t, 1, "handover_missing")
	s.exec(s.name("a"), enginetest.Agent, "write", "/data/H.md", "step 7 is next").expect(t, 0)
	user.call("diff_checkpoint", `{"agent": "a", "checkpoint": "`+checkpoints.Items[0].ID+`"}`).expect(t, 0, `"path":{"untrusted_text":"/data/H.md"}`)
	a.call("confirm_rollover", roll).expect(t, 0, "End your turn")
	eventually(t, "the handover is delivered", func() bool { return strings.Contains(s.inside("a", "bootstrap").stdout, "step 7 is next") })
	a.call("get_operation", roll).expect(t, 0, "rolled_over")
}
