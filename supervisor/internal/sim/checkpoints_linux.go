package sim

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

// The calls to a worker that tests intercept. A restore of two mounts is two calls, with half the data restored between.
const (
	CallFirstPass   = InWorker + "first pass"
	CallSecondPass  = InWorker + "second pass"
	CallCommit      = InWorker + "commit"
	CallSave        = InWorker + "save"
	CallDryRestore  = InWorker + "dry restore"
	CallHalfRestore = InWorker + "half restore"
	CallRestore     = InWorker + "restore"
	CallSync        = InWorker + "sync"
)

// ErrWorkerDies is an interceptor's answer that ends the worker without a reply.
var ErrWorkerDies = errors.New("the worker dies")

// KeepData gives the fake engine real folders and a checkpoint worker, and boots drover with a checkpoint folder.
// It returns the root of the fake's host.
func (w *World) KeepData() (host string) {
	host = storetest.DirInMemory(w.T)
	w.Fake.OnDisk(host)
	w.Fake.Program(tree.Command, w.serveCheckpoints)
	if filepath.Dir(w.Config.CheckpointDir) == filepath.Dir(w.Path) { // no test has chosen another
		w.Config.CheckpointDir = filepath.Join(host, "checkpoints")
	}
	w.Crash()
	return host
}

// serveCheckpoints is the real worker, with the world's interceptor around each call. It finishes a call that it has
// begun, even if drover dies.
func (w *World) serveCheckpoints(life context.Context, c enginetest.WorkerCall) int {
	life, die := context.WithCancel(life)
	defer die()
	in := patientInput{c.Stdin, make(chan struct{}, 1)}
	intercepted := func(verb string, do func() error) error {
		_, noPause := os.Readlink(c.Disk.Path("/checkpoints/paused")) // a pause may be given up during the call
		send := func() error {
			if err := tasks.Sleep(life, Latency); err != nil {
				return err
			}
			if noPause != nil {
				w.checkStill(c, InWorker+verb)
			}
			return do()
		}
		w.mu.Lock()
		around := w.onCall
		w.mu.Unlock()
		if around == nil {
			return send()
		}
		err := around(InWorker+verb, send)
		if late, ok := errors.AsType[LateInWorker](err); ok {
			_ = tasks.Sleep(life, time.Duration(late)) // send notices a kill
			return send()
		}
		if errors.Is(err, ErrWorkerDies) {
			die()
		}
		return err
	}
	err := tree.ServeAround(life, in, c.Stdout, c.Disk.Path, func(verb string, restore *tree.RestoreRequest, do func() error) error {
		in.busy <- struct{}{}
		defer func() { <-in.busy }()
		switch {
		case restore != nil && restore.DryRun:
			verb = "dry restore"
		case restore != nil && len(restore.Mounts) > 1:
			skip := restore.Skip
			restore.Skip = append(slices.Clip(skip), restore.Mounts[1].Name)
			if err := intercepted("half restore", do); err != nil {
				return err
			}
			restore.Skip = skip
		}
		return intercepted(verb, do)
	})
	if err != nil {
		return 1
	}
	return 0
}

// patientInput ends only between two calls.
type patientInput struct {
	io.Reader
	busy chan struct{}
}

func (in patientInput) Read(data []byte) (int, error) {
	n, err := in.Reader.Read(data)
	if err != nil {
		in.busy <- struct{}{}
		<-in.busy
	}
	return n, err
}

// checkStill fails the test if a worker is about to finish a copy of data that is in use, or to write over it.
func (w *World) checkStill(c enginetest.WorkerCall, call string) {
	if !slices.Contains([]string{CallSecondPass, CallSave, CallHalfRestore, CallRestore}, call) {
		return
	}
	record := w.Record(c.Labels["drover.data-of"])
	for _, other := range w.Fake.Containers() {
		if slices.Contains(append(record.Agents(), c.Labels["drover.data-of"]), agentOf(other)) && other.Status == engine.Running {
			w.T.Errorf("%s, while %s runs", call, other.Name)
		}
	}
}

func agentOf(c engine.Summary) string {
	return strings.TrimSuffix(strings.TrimSuffix(c.Name, roster.SuffixNew), roster.SuffixParked)
}

// CheckpointWith is the x-drover key of a service with those checkpoint settings.
func CheckpointWith(members string) string { return XDrover(`"checkpoint": {` + members + `}`) }

func (w *World) Folder(agent string) string { return filepath.Join(w.Config.CheckpointDir, agent) }

// Record returns an agent's open record, read from the disk. Its Phase is empty if there is none.
func (w *World) Record(agent string) roster.Record {
	for _, path := range Must(filepath.Glob(filepath.Join(w.Config.CheckpointDir, ".changes", "*.*"))) {
		var r roster.Record
		if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &r) == nil { // or its phase has just changed
			if r.Phase = roster.Phase(filepath.Ext(path)[1:]); slices.ContainsFunc(r.Members, func(m roster.Member) bool { return m.Agent == agent }) {
				return r
			}
		}
	}
	return roster.Record{}
}

// Restoring returns the checkpoint that an unfinished restore of an agent must end on, or "".
func (w *World) Restoring(agent string) string {
	if r := w.Record(agent); r.Phase == roster.Restoring {
		return r.Member(agent).Checkpoint
	}
	return ""
}

func (w *World) Saved(agent string) []tree.Manifest {
	return Must(tree.List(w.Folder(agent)))
}

// Reasons lists an agent's checkpoints in a line, oldest first.
func (w *World) Reasons(agent string) string {
	var all []string
	for _, m := range slices.Backward(w.Saved(agent)) {
		all = append(all, string(m.Reason))
	}
	return strings.Join(all, " ")
}

func (w *World) Checkpoint(agent string) (api.Operation, error) {
	return w.Checkpoints.Create(Admin, agent, api.CheckpointRequest{})
}

func (w *World) Restore(agent, id string, paths ...string) (api.Operation, error) {
	return w.Checkpoints.Restore(Admin, agent, id, api.RestoreRequest{Paths: paths})
}

func (w *World) RollBackWithData(agent string) (api.Operation, error) {
	return w.Agents.Act(Admin, api.KindRollback, agent, api.ActRequest{Data: true})
}

// Quick keeps gates short, and with them the number of calls.
var Quick = XDrover(`"checkpoint": true`, `"min_uptime": "100ms"`)
