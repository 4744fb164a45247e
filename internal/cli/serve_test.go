package cli

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/drover/drover/internal/server"
)

// testServer is a real server in this process, with no engine to find.
type testServer struct {
	env
	dir, url string
	stop     func() result
}

func startServer(t *testing.T, args ...string) *testServer {
	return startServerIn(t, t.TempDir(), args...)
}

func startServerIn(t *testing.T, dir string, args ...string) *testServer {
	t.Helper()
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "none"))
	s := &testServer{env: env{"DROVER_DATA_DIR": dir, "DROVER_LISTEN": "127.0.0.1:0"}, dir: dir}
	_ = os.Remove(filepath.Join(dir, server.URLFile)) // absent at the first boot
	ctx, cancel := context.WithCancel(t.Context())
	wait := s.start(ctx, append([]string{"serve"}, args...)...)
	s.stop = func() result {
		cancel()
		return wait()
	}
	t.Cleanup(func() { s.stop().want(t, 0) })
	s.url = awaitFile(t, filepath.Join(dir, server.URLFile))
	return s
}

func TestServeWithNoEngineAnswersAndSaysWhereItLooked(t *testing.T) {
	s := startServer(t)
	s.run(t, "health").want(t, 0, "ok")
	s.run(t, "status").want(t, 1, "unreachable", "none")
	s.run(t, "ps").want(t, 0, "drover apply", "unreachable")
	s.run(t, "open").want(t, 0, s.url+"/#signin=")
	s.run(t, "busy").want(t, 2, "inside an agent")
	s.run(t, "notify", "test").want(t, 1, "--notify")

	s.run(t, "serve").want(t, 1, filepath.Join(s.dir, server.DatabaseFile), "in use")
	s.run(t, "health").want(t, 0) // the second left the first's socket alone

	s.stop().want(t, 0, `"level":"info"`)
	s.run(t, "health").want(t, 1, "Is `drover serve` running?")
}

func TestTheAgentsFolderIsOpenToAnyUserAndOutlivesARestart(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can reach a socket at so long a path, or give agents its own binary")
	}
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	folder := filepath.Join(dir, server.AgentFolder)
	startServerIn(t, dir).stop()
	before, err := os.Open(folder) // held open, as a mount would, so that its inode is not used again
	if err != nil {
		t.Fatal(err)
	}
	defer before.Close() //nolint:errcheck // read-only

	s := startServerIn(t, dir)
	s.run(t, "token", "ls").want(t, 0, "admin")
	if names, err := before.Readdirnames(0); len(names) < 2 {
		t.Errorf("the folder that agents mounted holds %q: %v", names, err)
	}
	for name, want := range map[string]os.FileMode{".": 0o755, server.SocketFile: 0o666, "drover": 0o755, "..": 0o700, "../" + server.TokenFile: 0o600} {
		if info, err := os.Stat(filepath.Join(folder, name)); err != nil {
			t.Error(err)
		} else if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", name, info.Mode().Perm(), want)
		}
	}
}

func TestServeSpeaksTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := func(kind string, der []byte) string {
		return writeFile(t, filepath.Join(t.TempDir(), "pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	s := startServer(t, "--tls-cert", file("CERTIFICATE", donor.Certificate().Raw), "--tls-key", file("PRIVATE KEY", key))
	resp, err := donor.Client().Get(s.url + "/healthz")
	if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK || resp.TLS == nil {
		t.Fatalf("%s answered %+v: %v", s.url, resp, err)
	}
	env{"DROVER_URL": s.url}.run(t, "health").want(t, 1, "SSL_CERT_FILE")
}

func TestABadSettingInTheEnvironmentIsNamed(t *testing.T) {
	env{"DROVER_KEEP_AUDIT": "lots", "DROVER_DATA_DIR": t.TempDir()}.run(t, "serve").want(t, 2, "DROVER_KEEP_AUDIT", "lots")
}

func TestTokensBackupsAndExportsWorkWithAndWithoutTheServer(t *testing.T) {
	s := startServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var followed lockedBuffer
	following := make(chan error)
	go func() {
		following <- newApp(nil, &followed, &lockedBuffer{}, s.env.lookup).run(ctx, []string{"audit", "-f", "--action", "token"})
	}()

	viewer := env{"DROVER_DATA_DIR": s.dir, "DROVER_TOKEN": s.run(t, "token", "create", "ci", "--role", "viewer").want(t, 0).stdout}
	viewer.run(t, "token", "ls").want(t, 1)
	backup := filepath.Join(t.TempDir(), "backup")
	viewer.run(t, "backup", backup).want(t, 1)
	if left, _ := filepath.Glob(backup + "*"); len(left) > 0 {
		t.Errorf("a refused backup left %q", left)
	}
	s.run(t, "backup", filepath.Join(s.dir, server.DatabaseFile)).want(t, 2, "the database itself")
	s.run(t, "backup", backup).want(t, 0)
	s.run(t, "token", "rm", "ci").want(t, 0)
	viewer.run(t, "ps").want(t, 1)
	eventually(t, "audit -f has shown the revocation", func() bool { return strings.Contains(followed.String(), "revoked, ci") })
	if out := followed.String(); strings.Count(out, "created, ci") != 1 || strings.Contains(out, "backup") {
		t.Errorf("audit -f --action token printed:\n%s", out)
	}
	cancel()
	if err := <-following; err != nil {
		t.Error(err)
	}

	s.run(t, "audit", "verify").want(t, 0, "seq 1 to", "head")
	export := s.run(t, "audit", "export").want(t, 0).stdout
	s.run(t, "restore", backup).want(t, 1, "in use")
	s.run(t, "token", "reset").want(t, 1, "in use")
	s.stop()

	s.drover(t.Context(), export, "audit", "verify", "-").want(t, 0, "seq 1 to")
	s.drover(t.Context(), strings.Replace(export, `"ci"`, `"cd"`, 1), "audit", "verify", "-").want(t, 1, "broken at seq")
	s.run(t, "restore", backup).want(t, 0, "before-restore", "ci: stays revoked")
	s.run(t, "restore", "--exact", backup).want(t, 0)
	old := env{"DROVER_DATA_DIR": s.dir, "DROVER_TOKEN": awaitFile(t, filepath.Join(s.dir, server.TokenFile))}
	s.run(t, "token", "reset").want(t, 0)

	s = startServerIn(t, s.dir)
	s.run(t, "token", "ls").want(t, 0, "ci")
	viewer.run(t, "ps").want(t, 0)
	old.run(t, "ps").want(t, 1)
}
