package engine_test

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
)

// ownProject returns a project's name, and a function that lists its networks and volumes. They go when the test ends.
func ownProject(t *testing.T) (string, func() []string) {
	cli, project, ctx := enginetest.Raw(t), enginetest.Name(), context.Background()
	each := func(visit func(kind, id, name string, labels map[string]string)) {
		named := filters.NewArgs(filters.Arg("name", project))
		networks, err := cli.NetworkList(ctx, network.ListOptions{Filters: named})
		volumes, err2 := cli.VolumeList(ctx, volume.ListOptions{Filters: named})
		if err = errors.Join(err, err2); err != nil {
			t.Fatal(err)
		}
		for _, n := range networks {
			visit("network", n.ID, n.Name, n.Labels)
		}
		for _, v := range volumes.Volumes {
			visit("volume", v.Name, v.Name, v.Labels)
		}
	}
	t.Cleanup(func() {
		each(func(kind, id, _ string, _ map[string]string) {
			remove := cli.NetworkRemove
			if kind == "volume" {
				remove = func(ctx context.Context, id string) error { return cli.VolumeRemove(ctx, id, false) }
			}
			if err := remove(ctx, id); err != nil && strings.Contains(err.Error(), "has active endpoints") {
				t.Logf("left behind: %v", err) // Engine 20.10 can lose count of a network's endpoints
			} else if err != nil {
				t.Error(err)
			}
		})
	})
	return project, func() (all []string) {
		each(func(_, _, name string, labels map[string]string) {
			all = append(all, strings.NewReplacer(project, "P", "com.docker.compose.", "").Replace(fmt.Sprint(name, " ", labels)))
		})
		return all
	}
}

func TestCheckTellsWhatPrepareThenMakesOnce(t *testing.T) {
	d, ctx := enginetest.Real(t), t.Context()
	project, made := ownProject(t)
	absent := filepath.Join(t.TempDir(), "absent")
	keys := fmt.Sprintf(`"image": "app", "volumes": ["data:/data", "%s:/short", {"type": "bind", "source": %[1]q, "target": "/tall"}]`, absent)
	s := specIn(t, project, `"volumes": {"data": {"labels": {"own": "1"}}}`, keys)

	notes, err := d.Check(ctx, s)
	want := []string{"_default will be created", "_data will be created", "will be created as an empty folder", "does not exist; create it first"}
	if info, _ := d.Ping(ctx); info.Self != "" || !strings.HasPrefix(d.Endpoint(), "unix://") { // the host's files are out of sight
		want = want[:2]
	}
	if _, missing := os.Stat(absent); err != nil || !slices.EqualFunc(notes, want, strings.HasSuffix) || made() != nil || missing == nil {
		t.Fatalf("got %v, %q, and it made %q", err, notes, made())
	}

	var prepares errgroup.Group
	for range 8 {
		prepares.Go(func() error { return d.Prepare(ctx, s) })
	}
	want = []string{"P_default map[network:default project:P]", "P_data map[project:P volume:data own:1]"}
	if err := prepares.Wait(); err != nil || !slices.Equal(made(), want) {
		t.Fatalf("got %v, and it made %q", err, made())
	}

	notes, err = d.Check(ctx, specIn(t, project, `"networks": {"default": {"internal": true}}`, `"image": "app"`))
	if err != nil || len(notes) != 1 || !strings.Contains(notes[0], "exists with other settings") {
		t.Errorf("a network that has changed: got %v, %q", err, notes)
	}
}

func TestWhatIsExternalIsNeverMade(t *testing.T) {
	d := enginetest.Real(t)
	project, made := ownProject(t)
	definitions := fmt.Sprintf(`"networks": {"n": {"external": true, "name": %q}}, "volumes": {"vol": {"external": true, "name": %[1]q}}`, project)
	for keys, kind := range map[string]string{
		`"networks": ["n"]`: "network", `"network_mode": "` + project + `"`: "network",
		`"network_mode": "none", "volumes": ["vol:/v"]`: "volume", `"network_mode": "container:` + project + `"`: "container",
	} {
		s, want := specIn(t, project, definitions, `"image": "app", `+keys), fmt.Sprintf("external %s %s does not exist", kind, project)
		if notes, err := d.Check(t.Context(), s); err != nil || len(notes) != 1 || !strings.HasPrefix(notes[0], want) {
			t.Errorf("%s: Check gave %v, %q", keys, err, notes)
		}
		if err := d.Prepare(t.Context(), s); api.CodeOf(err) != api.Invalid || !strings.HasPrefix(err.Error(), want) || made() != nil {
			t.Errorf("%s: Prepare gave %v, and made %q", keys, err, made())
		}
	}
}

func TestConnectFinishesACreateThatWasCutOff(t *testing.T) {
	d, cli, ctx := enginetest.Real(t), enginetest.Raw(t), t.Context()
	project, _ := ownProject(t)
	enginetest.Build(t, project, enginetest.Behaviour{})
	const definitions = `"networks": {"a": {}, "b": {}}, "secrets": {"key": {"environment": "KEY", "x-drover-value": "hush"}}`
	whole := specIn(t, project, definitions, `"image": "app", "networks": ["a", "b"], "secrets": [{"source": "key", "uid": "7", "mode": "0400"}]`)
	half := engine.Blueprint{Name: project, Image: project, Spec: specIn(t, project, definitions, `"image": "app", "networks": ["a"]`)}
	prepared := d.Prepare(ctx, whole)
	id, err := d.Create(ctx, half)
	if err := errors.Join(prepared, err, d.Connect(ctx, id, whole), d.Connect(ctx, id, whole)); err != nil {
		t.Fatal(err)
	}
	if c, err := cli.ContainerInspect(ctx, id); err != nil || len(c.NetworkSettings.Networks) != 2 {
		t.Errorf("got %v, %+v", err, c.NetworkSettings)
	}
	archive, _, err := cli.CopyFromContainer(ctx, id, "/run/secrets/key")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close() //nolint:errcheck // It is only read.
	files := tar.NewReader(archive)
	header, err := files.Next()
	if text, _ := io.ReadAll(files); err != nil || string(text) != "hush" || header.Uid != 7 || header.Mode&0o777 != 0o400 {
		t.Errorf("the secret: got %v, %q, %+v", err, text, header)
	}
	if _, err := d.Create(ctx, half); !errors.Is(err, engine.ErrConflict) {
		t.Errorf("a second create of that name: got %v", err)
	}
	if err := d.Connect(ctx, strings.Repeat("0", 64), whole); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("a container that is gone: got %v", err)
	}
}
