package backup

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/roster"
)

// tries is how often a backup begins, if an agent's mounts change under it each time.
const tries = 3

// streamBuffer is the size of the writes to a backup's receiver.
const streamBuffer = 256 << 10

var errMountsChanged = api.Errorf(api.CheckpointFailed, "the agents' mounts kept changing during the backup; try again once the changes have ended")

// Send writes a backup to a client. It counts as whole only once the client has said that it has Stored it.
func (b *Backups) Send(ctx context.Context, out io.Writer) error {
	takenAt, err := b.take(ctx, func(write func(io.Writer) error) error { return write(out) })
	if err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.sent = append(b.sent[max(len(b.sent)-15, 0):], takenAt)
	}
	return err
}

// Stored is a client's word that it has the backup that was taken then, whole.
func (b *Backups) Stored(actor string, takenAt time.Time) error {
	b.mu.Lock()
	wasSent := slices.ContainsFunc(b.sent, takenAt.Equal)
	b.mu.Unlock()
	if !wasSent {
		return api.Invalidf("taken_at", "drover has lately sent no whole backup that was taken then")
	}
	b.succeeded(actor, takenAt)
	return nil
}

func (b *Backups) succeeded(actor string, takenAt time.Time) {
	b.edit(func(r *record) { r.LastWhole = takenAt.UTC() })
	b.Audit.Record(api.Entry{Actor: actor, Action: api.ActionBackup, Outcome: string(api.OpSucceeded)})
}

// take makes the copies, and then has deliver call write. So nearly all that can fail does so before the first byte.
func (b *Backups) take(ctx context.Context, deliver func(write func(io.Writer) error) error) (takenAt time.Time, err error) {
	if b.isRestoring() {
		return takenAt, api.Errorf(api.RestoreFailed, "a restore is unfinished, so a backup would lack data; see `drover status`")
	}
	for range tries {
		t := &taking{Backups: b, contents: archive.Contents{TakenAt: time.Now().UTC()}, seen: map[string]roster.Entry{}, copies: map[string]string{}}
		if err = t.run(ctx, deliver); !errors.Is(err, errMountsChanged) && !errors.Is(err, tree.ErrReplaced) {
			return t.contents.TakenAt, err
		}
	}
	return takenAt, err
}

// taking is one try at a backup.
type taking struct {
	*Backups
	contents archive.Contents
	copier   *checkpoints.Copier
	seen     map[string]roster.Entry // each agent as it was when its data was copied
	copies   map[string]string       // by place: the ID of the copy that has it
}

func (t *taking) run(ctx context.Context, deliver func(write func(io.Writer) error) error) error {
	agents := t.Roster.All()
	own, volumes, err := t.data.Host(ctx)
	if err != nil {
		return err
	}
	l := layOut(agents, host{own: own, volumes: volumes, realPath: realPath, groupOf: groupsOf(agents)})
	var sources []tree.Source
	for _, p := range l.places {
		sources = append(sources, p.source())
	}
	if t.copier, err = t.data.NewCopier(ctx, sources); err != nil {
		return err
	}
	defer t.copier.Close()
	if err := t.copyData(ctx, l); err != nil {
		return err
	}
	for _, planned := range agents {
		if err := t.addAgent(ctx, planned, volumes); err != nil {
			return err
		}
	}
	return t.Store.WithCopy(func(database *io.SectionReader) error {
		return deliver(func(out io.Writer) error { return t.write(ctx, out, database) })
	})
}

// groupsOf also finds those among the specs of an earlier release, which are upgraded one by one until their next apply.
func groupsOf(agents []roster.Entry) func(agent string) []string {
	var specs []spec.Spec
	for _, e := range agents {
		specs = append(specs, e.Spec)
		specs[len(specs)-1].SafeDefaults = true
	}
	groups := group.Find(agents, specs...)
	return func(agent string) []string { return groups.Of(agent).Names() }
}

// realPath follows links where drover can read them, so that two names of one folder are seen to be the same.
func realPath(name string) string {
	if real, err := filepath.EvalSymlinks(name); err == nil {
		return real
	}
	return name
}

func (t *taking) copyData(ctx context.Context, l layout) error {
	copied := map[string]tree.Source{}
	for _, p := range l.parts {
		m, seen, err := t.copier.Copy(ctx, p.places, p.agents)
		if err != nil {
			return err
		}
		for _, e := range seen {
			t.seen[e.Spec.Name] = e
		}
		for _, source := range m.Sources {
			copied[source.Name], t.copies[source.Name] = source, m.ID
		}
	}
	t.contents.LeftOut = l.leftOut
	lacks := map[string][]string{}
	for _, p := range l.places {
		source, has := copied[p.Name]
		if !has {
			t.leaveOut(p.String(), "it does not exist, or is a socket or a device")
			continue
		}
		p.IsFile, p.Bytes = source.Content.IsFile(), source.Content.Bytes
		t.contents.Mounts, lacks[p.Name] = append(t.contents.Mounts, p.Mount), source.MountPoints
		for _, point := range source.MountPoints[len(p.without):] {
			t.leaveOut(point, "it is another file system, mounted inside "+p.String())
		}
	}
	t.contents.LeftOut = append(t.contents.LeftOut, link(t.contents.Mounts, lacks, realPath)...)
	return nil
}

func (t *taking) leaveOut(name, reason string) {
	t.contents.LeftOut = append(t.contents.LeftOut, archive.LeftOut{Name: name, Reason: reason})
}

// addAgent adds an agent's record, and its image if no registry has that.
func (t *taking) addAgent(ctx context.Context, planned roster.Entry, volumes map[string]map[string]string) error {
	name := planned.Spec.Name
	e, wasPaused := t.seen[name]
	if !wasPaused {
		_, seen, err := t.copier.Copy(ctx, nil, []string{name})
		if len(seen) == 0 {
			return err
		}
		e = seen[0]
	}
	places := func(e roster.Entry) (names []string) {
		for _, m := range checkpoints.Mounts(e) {
			names = union(names, m.Place(volumes[m.Source]))
		}
		return slices.DeleteFunc(names, func(name string) bool { return name == "" })
	}
	if !slices.Equal(places(e), places(planned)) {
		return errMountsChanged
	}
	record, err := json.Marshal(e.Agent)
	if err != nil {
		return err
	}
	good := e.Good
	t.contents.Agents = append(t.contents.Agents, archive.Agent{Name: name, Up: e.Up(), Tagged: good != nil && e.TagImage == good.Image, Record: record})
	if good == nil || good.Spec.IsGateway() {
		return nil
	}
	switch image, err := t.engine.Image(ctx, good.Image); {
	case good.Digest != "" && good.Spec.PullPolicy != "never" && (!image.Unsure || t.remote.Confirm(ctx, good.Digest, nil) == nil):
	case errors.Is(err, engine.ErrNotFound):
		t.leaveOut("the image of "+name, "it is no longer on the host")
	case err != nil:
		return err
	default:
		t.contents.Images = union(t.contents.Images, good.Image)
	}
	return nil
}

func (t *taking) write(ctx context.Context, out io.Writer, database *io.SectionReader) error {
	buffered := bufio.NewWriterSize(out, streamBuffer)
	err := archive.Write(buffered, t.contents, archive.Sources{
		Database: database,
		Image:    func(id string) (io.ReadCloser, error) { return t.engine.SaveImage(ctx, id) },
		Mount: func(m archive.Mount, entries io.Writer) error {
			return t.copier.Pack(ctx, tree.PackRequest{ID: t.copies[m.Name], Source: m.Name, Section: m.Section}, entries)
		},
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}
