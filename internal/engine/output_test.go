package engine_test

import (
	"bytes"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/test/enginetest"
)

func startAgent(t *testing.T, d *engine.Docker, image string, process spec.Process) string {
	t.Helper()
	name := enginetest.Name()
	s := spec.Spec{Name: name, Image: image, Process: process, Network: spec.Network{NetworkMode: "none"}}
	id, err := d.Create(t.Context(), engine.Blueprint{Name: name, Image: image, Spec: s})
	succeed(t, err)
	succeed(t, d.Start(t.Context(), id))
	return id
}

func TestLogsHoldStandardErrorWithOrWithoutATerminal(t *testing.T) {
	d := enginetest.Real(t)
	image := enginetest.Build(t, enginetest.Name(), enginetest.Behaviour{})
	for tty, want := range map[bool]string{false: "oh dear\n", true: "oh dear\r\n"} {
		id := startAgent(t, d, image, spec.Process{Command: []string{"warn", "oh dear"}, TTY: tty})
		var logs bytes.Buffer
		succeed(t, d.Logs(t.Context(), id, api.LogQuery{Tail: -1, Follow: true}, &logs))
		if logs.String() != want {
			t.Errorf("tty %v: got %q", tty, &logs)
		}
	}
}

func TestAFileIsReadThroughItsLinks(t *testing.T) {
	d := enginetest.Real(t)
	id := startAgent(t, d, enginetest.Build(t, enginetest.Name(), enginetest.Behaviour{}), spec.Process{})
	for _, args := range [][]string{{"write", "/notes/today", "text"}, {"link", "today", "/notes/last"}, {"link", "/notes/last", "/handover"}, {"link", "/absent", "/dangling"}} {
		execID, err := d.ExecCreate(t.Context(), id, append([]string{enginetest.Agent}, args...), nil)
		succeed(t, err)
		_, err = d.ExecRun(t.Context(), execID, nil, nil, nil)
		succeed(t, err)
	}
	if file, err := d.ReadFile(t.Context(), id, "/handover", 100); !file.Regular || string(file.Data) != "text" {
		t.Errorf("got %+v, %v", file, err)
	}
	_, err := d.ReadFile(t.Context(), id, "/dangling", 100)
	failWith(t, err, api.NotFound)
}

func TestMemoryLeavesOutTheCacheUnderEitherCgroupVersion(t *testing.T) {
	for want, stats := range map[uint64]map[string]uint64{
		70:  {"total_inactive_file": 30, "inactive_file": 5},
		95:  {"inactive_file": 5},
		100: {"inactive_file": 101},
	} {
		if got := engine.UsageOf(container.StatsResponse{MemoryStats: container.MemoryStats{Usage: 100, Stats: stats}}).Memory; got != want {
			t.Errorf("%v: got %d, want %d", stats, got, want)
		}
	}
}
