package web

import (
	"archive/tar"
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/checkpoint"
	"github.com/drover/drover/internal/engine/enginetest"
)

// addKeeper adds an agent with a volume and checkpoints of it, and returns its token.
func (s *site) addKeeper(name string) string {
	s.engine.OnDisk(s.volumes)
	s.engine.Program(checkpoint.Command, func(ctx context.Context, call enginetest.WorkerCall) int {
		if checkpoint.ServeAt(ctx, call.Stdin, call.Stdout, call.Disk.Path) != nil {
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
	served := s.call(s.viewer, "GET //metrics", "").body
	for _, name := range []string{"drover_agent_checkpoint_bytes", "drover_agent_checkpoint_age_seconds"} {
		if !strings.Contains(served, name+`{agent="ann"`) || strings.Contains(served, name+`{agent="ann",project="default"} 0`+"\n") {
			t.Errorf("%s is missing, or zero", name)
		}
	}
}
