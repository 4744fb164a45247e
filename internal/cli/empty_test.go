package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/internal/server"
)

func TestAnEmptyValueNeverMeansAWiderDefault(t *testing.T) {
	dir := t.TempDir()
	nowhere := "unix://" + filepath.Join(dir, "none.sock")
	writeFile(t, filepath.Join(dir, server.URLFile), "http://127.0.0.1:0")
	writeFile(t, filepath.Join(dir, server.TokenFile), "secret\n")
	for _, name := range []string{"DROVER_TOKEN", "DROVER_URL", "DROVER_DATA_DIR"} {
		for _, command := range []string{"ps", "mcp"} {
			e := env{"DROVER_DATA_DIR": dir, "DROVER_URL": nowhere}
			e[name] = " \n"
			e.drover(t.Context(), "", command).want(t, 2, name+" is set but empty")
		}
	}
	e := env{"DROVER_DATA_DIR": dir}
	for _, line := range []string{"open --role", "ps --data-dir", "upgrade --project", "checkpoint restore a b --path", "apply --env-file"} {
		args := strings.Fields(line)
		e.drover(t.Context(), "", append(args, "")...).want(t, 2, args[len(args)-1]+" is empty")
	}
	writeFile(t, filepath.Join(dir, server.TokenFile), "\n")
	e.drover(t.Context(), "", "ps").want(t, 1, "admin.token is empty")
}
