package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestTheServerDoesNotStartOnPodman(t *testing.T) {
	podman := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		_, _ = io.WriteString(w, `{"Version": "4.3.1", "Components": [{"Name": "Podman Engine"}]}`)
	}))
	defer podman.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+podman.Listener.Addr().String())
	dir := t.TempDir()
	if _, err := Open(Config{DataDir: dir, Listen: "127.0.0.1:0"}); err == nil || !strings.Contains(err.Error(), "it is Podman") {
		t.Errorf("got %v", err)
	}
	if made, err := os.ReadDir(dir); err != nil || len(made) > 0 {
		t.Errorf("it made %v (%v)", made, err)
	}
}
