package web

import (
	"archive/tar"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/worker/tree"
)

// addKeeper adds an agent with a volume and checkpoints of it, and returns its token.
func (s *site) addKeeper(name string) string {
	s.engine.OnDisk(s.volumes)
	s.engine.Program(tree.Command, func(ctx context.Context, call enginetest.WorkerCall) int {
		if tree.ServeAt(ctx, call.Stdin, call.Stdout, call.Disk.Path) != nil {
			return 1
		}
		return 0
	})
	s.engine.Build("example/keeper", enginetest.Behaviour{})
	s.finish(s.admin, "PUT /agents/"+name, `{"image": "example/keeper", "volumes": [{"type": "volume", "target": "/data"}],
		"x-drover": {"min_uptime": "1ms", "api": true, "checkpoint": true}}`)
	return s.tokenOf(name)
}

func TestAnAgentSavesItsDataAndAnOperatorBringsItBack(t *testing.T) {
	s := newSite(t, options{})
	own := s.addKeeper("ann")
	s.engine.Disk("ann").Write("/data/config", "sound")
	id := s.finish(own, "POST /agents/ann/checkpoints", `{"note": "before an edit"}`).Result.Checkpoint
	if got := read[api.List[api.Checkpoint]](s, own, "/agents/ann/checkpoints").Items[0]; got.ID != id || got.Reason != "agent" || got.Note != "before an edit" {
		t.Errorf("it lists %+v", got)
	}
	s.engine.Disk("ann").Write("/data/config", "wrecked")
	at := "/agents/ann/checkpoints/" + id
	if diff := read[api.Diff](s, s.operator, at+"/diff"); diff.Modified != 1 || diff.Changes[0].Path != "/data/config" {
		t.Errorf("the diff is %+v", diff)
	}
	s.call(s.operator, "GET "+at+"/diff?to=none", "").refused(api.NotFound)
	s.call(s.admin, "GET /agents/ann/checkpoints/..%2Fann/export", "").refused(api.NotFound)
	export := s.call(s.admin, "GET "+at+"/export", "").want(http.StatusOK).body
	if first := must(tar.NewReader(strings.NewReader(export)).Next()); !strings.HasPrefix(first.Name, id+"/") || !strings.Contains(export, "sound") {
		t.Errorf("the export begins with %s, and has %d bytes", first.Name, len(export))
	}
	s.finish(s.operator, "POST "+at+"/restore", `{"paths": ["/data/config"]}`)
	if got := s.engine.Disk("ann").Read("/data/config"); got != "sound" {
		t.Errorf("its config is %q", got)
	}
}

func TestMetricsGiveTheSizeOfCheckpointsAndTheAgeOfTheNewest(t *testing.T) {
	s := newSite(t, options{})
	s.addKeeper("ann")
	save := func(path string, size int) string {
		s.engine.Disk("ann").Write(path, strings.Repeat("x", size))
		return s.finish(s.operator, "POST /agents/ann/checkpoints", "").Result.Checkpoint
	}
	oldest := save("/data/a", 1000)
	save("/data/b", 200)
	save("/data/c", 30)
	s.call(s.admin, "DELETE /agents/ann/checkpoints/"+oldest, "").want(http.StatusNoContent) // the others still hold /data/a
	taken := read[api.List[api.Checkpoint]](s, s.viewer, "/agents/ann/checkpoints").Items[0].CreatedAt

	before := time.Since(taken).Seconds()
	values := s.scrape()
	after := time.Since(taken).Seconds()
	const labels = `{agent="ann",project="default"}`
	if got := values["drover_agent_checkpoint_bytes"+labels]; got != 1230 {
		t.Errorf("the checkpoints take %v bytes, want each file once: 1230", got)
	}
	if age := values["drover_agent_checkpoint_age_seconds"+labels]; age < before || age > after {
		t.Errorf("the age is %v s, but the newest was between %v and %v s old during the scrape", age, before, after)
	}
}
