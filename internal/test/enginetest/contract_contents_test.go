package enginetest_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	. "github.com/drover/drover/internal/test/enginetest"
)

func TestAnExecPassesBytesAndItsExitCode(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.run(w.blueprint(Behaviour{Env: map[string]string{"FROM": "the image"}}))
		input := bytes.Repeat([]byte("\x00\xff\r\nünïcode\n"), 50_000) // more than any pipe holds
		var stdout bytes.Buffer
		exit, err := w.ExecRun(w.ctx, w.execID(id, Agent, "cat"), input, &stdout, nil)
		w.ok(err)
		w.equal("cat", []any{exit, bytes.Equal(stdout.Bytes(), input)}, []any{0, true})

		exit, err = w.ExecRun(w.ctx, w.execID(id, Agent, "exit", "127"), input, nil, nil)
		w.equal("a command that reads nothing and exits 127", []any{exit, err}, []any{127, nil})

		given, _ := w.agent(id, "env", "GIVEN")
		from, _ := w.agent(id, "env", "FROM")
		w.equal("environment", given+from, "to the exec\nthe image\n")

		for _, command := range []string{"absent", "/absent"} {
			_, err = w.ExecRun(w.ctx, w.execID(id, command), nil, nil, nil)
			w.is(err, engine.ErrNoCommand)
		}
	})
}

func TestAnExecOutlivesItsClientButNotItsContainer(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.run(w.blueprint(Behaviour{}))
		state := func(execID string) engine.ExecState {
			state, err := w.ExecInspect(w.ctx, execID)
			w.ok(err)
			return state
		}
		short := w.execID(id, Agent, "exit", "0")
		w.equal("created", state(short), engine.ExecState{})
		_, err := w.ExecRun(w.ctx, short, nil, nil, nil)
		w.ok(err)
		w.equal("ended", state(short), engine.ExecState{Started: true})

		long, unused := w.execID(id, Agent, "sleep", "1h"), w.execID(id, Agent, "echo")
		ctx, leave := context.WithCancelCause(w.ctx)
		left := make(chan error)
		go func() {
			_, err := w.ExecRun(ctx, long, nil, nil, nil)
			left <- err
		}()
		w.until("it runs", func() bool { return state(long).Running })
		leave(api.Errorf(api.Halted, "the caller's own reason"))
		w.is(<-left, engine.ErrUnknown)
		w.equal("abandoned", state(long), engine.ExecState{Started: true, Running: true})

		w.ok(w.Stop(w.ctx, id, time.Minute))
		w.until("it has ended or is forgotten", func() bool {
			state, err := w.ExecInspect(w.ctx, long)
			return api.CodeOf(err) == api.NotFound || err == nil && !state.Running
		})
		_, err = w.ExecRun(w.ctx, unused, nil, nil, nil)
		w.is(err, engine.ErrNotFound)
		_, err = w.ExecCreate(w.ctx, id, []string{Agent, "echo"}, nil)
		w.refuses("an exec in a stopped container", err)
	})
}

func TestAFileIsReadWithinItsLimit(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.run(w.blueprint(Behaviour{}))
		w.agent(id, "write", "/notes/handover.md", "twelve bytes")
		w.ok(w.Stop(w.ctx, id, time.Minute))

		file, err := w.ReadFile(w.ctx, id, "/notes/handover.md", 12)
		w.ok(err)
		w.equal("at the limit", []any{file.Regular, file.Size, string(file.Data)}, []any{true, int64(12), "twelve bytes"})
		c := w.inspect(id)
		if file.ModTime.Before(c.StartedAt.Add(-time.Second)) || file.ModTime.After(c.FinishedAt) || file.ModTime.Nanosecond() == 0 {
			w.Errorf("written at %v by a container that ran from %v to %v", file.ModTime, c.StartedAt, c.FinishedAt)
		}
		file, err = w.ReadFile(w.ctx, id, "/notes/handover.md", 11)
		w.equal("past the limit", []any{file.Regular, file.Size, file.Data, err}, []any{true, int64(12), []byte(nil), nil})
		file, err = w.ReadFile(w.ctx, id, "/notes", 12)
		w.equal("a folder", []any{file.Regular, err}, []any{false, nil})
		for _, path := range []string{"/notes/absent", "/notes/handover.md/below"} {
			_, err = w.ReadFile(w.ctx, id, path, 12)
			w.is(err, engine.ErrNotFound)
		}
	})
}

func TestAnAnonymousVolumeIsCarriedAndTheRestIsLost(t *testing.T) {
	onBoth(t, func(w *world) {
		bp := w.blueprint(Behaviour{Volumes: []string{"/srv/data"}})
		id := w.run(bp)
		w.agent(id, "write", "/srv/data/memory", "kept")
		w.agent(id, "write", "/home/agent/login", "lost")
		lost, err := w.Diff(w.ctx, id)
		w.equal("diff", []any{lost, err}, []any{[]string{"/home/agent/login"}, nil})

		volumes := w.inspect(id).Volumes
		bp.Name = Name()
		if fresh := w.inspect(w.create(bp)).Volumes; len(volumes) != 1 || fresh["/srv/data"] == volumes["/srv/data"] {
			w.Errorf("two containers have the volumes %v and %v", volumes, fresh)
		}
		bp.Name, bp.Carry = Name(), volumes
		heir := w.create(bp)
		w.ok(w.Stop(w.ctx, id, time.Minute))
		w.ok(w.Remove(w.ctx, id))
		w.equal("a carried volume is still anonymous", w.inspect(heir).Volumes, volumes)
		file, err := w.ReadFile(w.ctx, heir, "/srv/data/memory", 100)
		w.equal("its file", []any{string(file.Data), err}, []any{"kept", nil})
	})
}

func TestLogsAreSelectedAndFollowedToTheEnd(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.run(w.blueprint(Behaviour{Output: "hello", Exits: true, ExitAfter: 100 * time.Millisecond}))
		w.equal("followed", w.logs(id, api.LogQuery{Tail: -1, Follow: true}), "hello\n")
		w.until("it exits", func() bool { return w.inspect(id).Status == engine.Exited })
		between := time.Now()
		w.ok(w.Start(w.ctx, id))
		w.until("it exits again", func() bool { return w.inspect(id).Status == engine.Exited })

		w.equal("all", w.logs(id, api.LogQuery{Tail: -1}), "hello\nhello\n")
		w.equal("the last", w.logs(id, api.LogQuery{Tail: 1}), "hello\n")
		w.equal("none", w.logs(id, api.LogQuery{}), "")
		stamp, line, _ := strings.Cut(w.logs(id, api.LogQuery{Tail: -1, Since: between, Timestamps: true}), " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		w.equal("since", []any{line, at.After(between), err}, []any{"hello\n", true, nil})
	})
}

func TestUsageIsZeroOnceItHasStopped(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.runReady(Behaviour{})
		u, err := w.Usage(w.ctx, id)
		if err != nil || u.CPU <= 0 || u.Memory == 0 || u.MemoryLimit < u.Memory || u.Time.IsZero() {
			w.Errorf("running: %+v, %v", u, err)
		}
		w.ok(w.Stop(w.ctx, id, time.Minute))
		u, err = w.Usage(w.ctx, id)
		w.equal("stopped", []any{u.CPU, u.Memory, err}, []any{time.Duration(0), uint64(0), nil})
	})
}

func TestAnImageIsFoundUnderAnySpelling(t *testing.T) {
	onBoth(t, func(w *world) {
		name, keep := Name(), Name()
		old := w.build(name, Behaviour{})
		w.ok(w.Tag(w.ctx, old, keep+":previous"))
		id := w.build(name, Behaviour{})
		want := map[string]string{name: id, name + ":latest": id, "library/" + name: id, "docker.io/library/" + name + ":latest": id, old: old}
		refs := []string{name + ":absent", "Not A Name"}
		for ref := range want {
			refs = append(refs, ref)
		}
		images, err := w.Images(w.ctx, refs, keep)
		w.equal("images", []any{images.IDs, images.Kept, err}, []any{want, map[string]string{keep + ":previous": old}, nil})

		image, err := w.Image(w.ctx, name)
		w.equal("image", []any{image.ID, image.FromRemote, err}, []any{id, false, nil})
		_, err = w.Image(w.ctx, name+":absent")
		w.is(err, engine.ErrNotFound)
		w.refuses("a tag in upper case", w.Tag(w.ctx, id, "Upper"))
	})
}

func TestAnImageIsForgottenOnlyOnceNothingNeedsIt(t *testing.T) {
	onBoth(t, func(w *world) {
		bp, kept := w.blueprint(Behaviour{}), Name()
		forget := func(why, ref string, removed, stays bool) {
			w.Helper()
			got, err := w.Forget(w.ctx, ref)
			_, missing := w.Image(w.ctx, ref)
			w.equal(why, []any{got, missing == nil, err}, []any{removed, stays, nil})
		}
		id := w.create(bp)
		w.ok(w.Tag(w.ctx, bp.ImageID, kept))
		forget("a container was made from it", bp.Image, false, true)
		forget("another tag needs the image", kept, false, false)
		forget("a container needs it", bp.Image, false, true)
		w.ok(w.Tag(w.ctx, bp.ImageID, kept))
		w.ok(w.Remove(w.ctx, id))
		forget("another tag needs it", bp.Image, false, false)
		forget("nothing needs it", kept, true, false)
		forget("it has gone", kept, false, false)
		_, err := w.Image(w.ctx, bp.ImageID)
		w.is(err, engine.ErrNotFound)
	})
}
