package enginetest_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/filters"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	. "github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/worker/procs"
)

// TestMain lets this binary be the workers' program, as drover's is.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "copier":
		os.Exit(copier(context.Background(), WorkerCall{Disk: Disk{"/from": "/from", "/to": "/to"}, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}))
	case len(os.Args) > 1 && os.Args[1] == procs.Command:
		if err := procs.Main(context.Background(), os.Args[2:], os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		m.Run()
		RemoveWorkerImage()
	}
}

// copier copies each file that a line of its input names, and answers with its text.
func copier(_ context.Context, call WorkerCall) int {
	for names := bufio.NewScanner(call.Stdin); names.Scan(); {
		text := call.Disk.Read("/from/" + names.Text())
		if text == "" {
			_, _ = fmt.Fprintln(call.Stderr, "no", names.Text())
			return 3
		}
		call.Disk.Write("/to/"+names.Text(), text)
		_, _ = fmt.Fprintln(call.Stdout, text)
	}
	return 0
}

// copier describes a worker that is removed when the test ends.
func (w *world) copier(mounts ...engine.WorkerMount) engine.Worker {
	name := Name()
	if w.fake != nil {
		w.fake.Program("copier", copier)
	} else {
		raw := Raw(w)
		w.Cleanup(func() { RemoveContainers(w, raw, filters.Arg("label", "drovertest.worker="+name)) })
	}
	return engine.Worker{Args: []string{"copier"}, Labels: map[string]string{"drovertest.worker": name}, Mounts: mounts, Capabilities: []string{"DAC_OVERRIDE"}}
}

func (w *world) startWorker(ctx context.Context, worker engine.Worker) engine.WorkerStream {
	w.Helper()
	stream, err := w.StartWorker(ctx, worker)
	w.ok(err)
	w.Cleanup(func() { w.ok(stream.Close()) })
	return stream
}

func (w *world) workers(worker engine.Worker) (statuses []engine.Status) {
	w.Helper()
	found, err := w.Workers(w.ctx, worker.Labels)
	w.ok(err)
	for _, c := range found {
		statuses = append(statuses, c.Status)
	}
	return statuses
}

func TestAWorkerSharesAnAgentsVolumeAndDroversFolder(t *testing.T) {
	onBoth(t, func(w *world) {
		if w.fake != nil {
			w.fake.OnDisk(w.TempDir())
		}
		id, dir := w.run(w.blueprint(Behaviour{Volumes: []string{"/data"}})), w.TempDir()
		w.agent(id, "write", "/data/memory", "remembered")
		stream := w.startWorker(w.ctx, w.copier(
			engine.WorkerMount{Volume: w.inspect(id).Volumes["/data"], Target: "/from"}, engine.WorkerMount{OwnPath: dir, Target: "/to", Writable: true}))
		_, err := io.WriteString(stream, "memory\n")
		w.ok(err)
		answer, err := bufio.NewReader(stream).ReadString('\n')
		w.equal("its answer", []any{answer, err}, []any{"remembered\n", nil})
		w.ok(stream.CloseWrite())
		w.ok(stream.Wait(w.ctx))
		saved, err := os.ReadFile(filepath.Join(dir, "memory"))
		w.equal("the copy", []any{string(saved), err}, []any{"remembered", nil})
		mounts := w.inspect(stream.ID()).Mounts
		w.equal("writable", []bool{mounts[0].Writable, mounts[1].Writable}, []bool{false, true})
	})
}

func TestAWorkersFailureComesWithItsWords(t *testing.T) {
	onBoth(t, func(w *world) {
		worker := w.copier()
		worker.User = "1000:1000"
		stream := w.startWorker(w.ctx, worker)
		_, err := io.WriteString(stream, "such file\n")
		w.ok(err)
		failed, _ := errors.AsType[*engine.WorkerError](stream.Wait(w.ctx))
		w.equal("its end", failed, &engine.WorkerError{Exit: 3, Stderr: "no such file"})
	})
}

func TestAWorkerEndsWhenItsCallerLeaves(t *testing.T) {
	onBoth(t, func(w *world) {
		ctx, leave := context.WithCancel(w.ctx)
		worker := w.copier()
		stream := w.startWorker(ctx, worker)
		w.equal("at first", w.workers(worker), []engine.Status{engine.Running})
		leave()
		_, err := io.ReadAll(stream)
		w.is(err, context.Canceled)
		w.until("it has ended", func() bool { return w.workers(worker)[0] == engine.Exited })
		w.equal("by itself", w.inspect(stream.ID()).ExitCode, 0)
	})
}

func TestAKilledWorkerStaysUntilItIsRemovedAndNoAgentIsKilled(t *testing.T) {
	onBoth(t, func(w *world) {
		worker, agent := w.copier(), w.run(w.blueprint(Behaviour{}))
		stream := w.startWorker(w.ctx, worker)
		for range 2 {
			w.ok(w.KillWorker(w.ctx, stream.ID()))
			w.equal("killed", w.workers(worker), []engine.Status{engine.Exited})
		}
		w.equal("its end", stream.Wait(w.ctx), &engine.WorkerError{Exit: 137})
		for range 2 {
			w.ok(w.RemoveWorker(w.ctx, stream.ID()))
			w.equal("removed", len(w.workers(worker)), 0)
		}
		w.equal("an agent", []any{api.CodeOf(w.RemoveWorker(w.ctx, agent)), w.inspect(agent).Status}, []any{api.Invalid, engine.Running})
	})
}

func TestAWorkerNeverMakesWhatItIsToMount(t *testing.T) {
	onBoth(t, func(w *world) {
		if w.fake != nil {
			w.fake.OnDisk(w.TempDir())
		}
		for code, mount := range map[api.Code]engine.WorkerMount{
			api.NotFound:      {Volume: Name(), Target: "/from"},
			api.EngineRefused: {HostPath: filepath.Join(w.TempDir(), "absent"), Target: "/from"},
			api.Invalid:       {Target: "/from"},
		} {
			worker := w.copier(mount)
			_, err := w.StartWorker(w.ctx, worker)
			w.equal(fmt.Sprint(err), []any{api.CodeOf(err), len(w.workers(worker))}, []any{code, 0})
			if missing, known := errors.AsType[*engine.MissingSourceError](err); code != api.Invalid {
				w.equal("its missing source is named", known && missing.Source == mount.Volume+mount.HostPath, true)
			}
		}
	})
}

// It does not run beside the other tests, which need the image.
func TestAWorkerIsConfinedAndItsImageIsMadeWheneverItIsMissing(t *testing.T) {
	w, raw := &world{T: t, Engine: Real(t), ctx: t.Context()}, Raw(t)
	own, err := engine.WorkerImage()
	w.ok(err)
	for range 2 {
		_, err = w.Forget(w.ctx, own)
		w.ok(err)
		older := Build(t, Name(), Behaviour{Labels: map[string]string{engine.WorkerLabel: "another binary"}})
		id := w.startWorker(w.ctx, w.copier()).ID()
		c, err := raw.ContainerInspect(w.ctx, id)
		w.ok(err)
		host := c.HostConfig
		w.equal("its confinement",
			fmt.Sprintln(host.NetworkMode, host.ReadonlyRootfs, host.RestartPolicy.IsNone(), host.LogConfig.Type, host.CapDrop, len(host.CapAdd), len(c.Config.Labels)),
			"none true true none [ALL] 1 2\n")
		w.ok(w.RemoveWorker(w.ctx, id))
		_, err = w.Image(w.ctx, older)
		w.is(err, engine.ErrNotFound)
	}
}

func TestACommandIsFoundAndEndedByItsEnvironment(t *testing.T) {
	for _, user := range []string{"root", "1000"} {
		t.Run(user, func(t *testing.T) {
			onBoth(t, func(w *world) {
				bp := w.blueprint(Behaviour{})
				bp.Spec.User = strings.TrimPrefix(user, "root")
				id := w.run(bp)
				runs := func(entry string) bool {
					found, err := w.ProcessRuns(w.ctx, id, entry)
					w.ok(err)
					return found
				}
				ended := make(chan error, 2)
				for _, entry := range []string{"TASK=1", "TASK=12"} {
					execID, err := w.ExecCreate(w.ctx, id, []string{Agent, "sleep", "1h"}, []string{entry})
					w.ok(err)
					go func() {
						_, err := w.ExecRun(w.ctx, execID, nil, nil, nil)
						ended <- err
					}()
					w.until("it runs", func() bool { return runs(entry) })
				}
				w.ok(w.EndProcesses(w.ctx, id, "TASK=1", time.Minute))
				w.ok(<-ended)
				w.equal("the ended one and the other", []bool{runs("TASK=1"), runs("TASK=12")}, []bool{false, true})
				w.equal("no entry", api.CodeOf(w.EndProcesses(w.ctx, id, "TASK", 0)), api.Invalid)
				w.ok(w.Stop(w.ctx, id, 0))
				w.equal("once stopped", runs("TASK=12"), false)
			})
		})
	}
}
