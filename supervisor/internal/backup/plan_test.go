package backup

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

func agent(name string, mounts ...string) roster.Entry {
	s := spec.Spec{Name: name, Image: name, SafeDefaults: name == "ollama"} // the others are as an earlier release stored them
	for _, mount := range mounts {
		fields := strings.Split(mount, ":")
		m := spec.Mount{Type: spec.KindVolume, Source: fields[0], Target: fields[1], ReadOnly: len(fields) > 2}
		if path.IsAbs(m.Source) {
			m.Type = spec.KindBind
		}
		s.Volumes = append(s.Volumes, m)
	}
	return roster.Entry{Agent: &roster.Agent{Spec: s}}
}

func TestWhatABackupHoldsAndWhoIsPausedForIt(t *testing.T) {
	off := agent("off", "cache:/cache", "/srv/key:/key:ro")
	off.Spec.Settings.Off, off.Spec.Secrets = []string{"checkpoint"}, []spec.File{{Source: "/srv/key", Target: "/key"}}
	h := host{
		own:      []string{"/home/ann/.drover"},
		volumes:  map[string]map[string]string{"bound": {"o": "bind", "device": "/srv/bound"}, "memory": {"type": "tmpfs"}},
		realPath: strings.NewReplacer("/srv/alias", "/srv/real").Replace,
		groupOf:  func(name string) []string { return map[string][]string{"db": {"app", "db"}}[name] },
	}
	for _, c := range []struct {
		what   string
		agents []roster.Entry
		want   string
	}{
		{"strangers are paused apart", []roster.Entry{agent("a", "x:/x"), agent("b", "y:/y", "x:/x:ro")}, "[x] [a]; [y] [b]"},
		{"a group is paused as one", []roster.Entry{agent("app"), agent("db", "rows:/db")}, "[rows] [app db]"},
		{"so are those that share a mount", []roster.Entry{agent("a", "x:/x", "z:/z"), agent("b", "y:/y", "z:/z")}, "[x y z] [a b]"},
		{"also under another name", []roster.Entry{agent("a", "/srv/real:/x"), agent("b", "/srv/alias/sub:/y")}, "[/srv/alias/sub /srv/real] [a b]"},
		{"a link above both is no loss", []roster.Entry{agent("a", "/srv/alias:/x", "/srv/alias/sub:/y")}, "[/srv/alias /srv/alias/sub] [a]; /srv/alias without [sub]"},
		{"nobody is paused for what is only read", []roster.Entry{agent("a", "/srv/conf:/c:ro")}, "[/srv/conf] []"},
		{"a folder in a folder is copied once", []roster.Entry{agent("a", "/srv/a:/x", "/srv/a/b:/y")}, "[/srv/a /srv/a/b] [a]; /srv/a without [b]"},
		{"a volume that is a bind is its folder", []roster.Entry{agent("a", "bound:/x", "memory:/y")}, "[/srv/bound] [a]"},
		{"drover's folder is never copied", []roster.Entry{agent("a", "/home/ann:/x", "/home/ann/.drover/logs:/y")},
			"[/home/ann] [a]; /home/ann without [.drover/logs .drover]; /home/ann/.drover/logs is left out: it is drover's own"},
		{"nor is the system", []roster.Entry{agent("a", "/etc/hosts:/x:ro", "/var/run/docker.sock:/y")}, "/etc/hosts is left out: it is part of the host's system"},
		{"nor are models", []roster.Entry{agent("ollama", "o:/root/.ollama")},
			"[o] [ollama]; o without [models]; ollama:/root/.ollama/models is left out: it holds models, which can be downloaded again"},
		{"checkpoint: false keeps its secrets", []roster.Entry{off}, "[/srv/key] []; the volume cache is left out: `checkpoint: false` is set for off"},
	} {
		l, got := layOut(c.agents, h), []string{}
		for _, p := range l.parts {
			got = append(got, fmt.Sprint(p.places, p.agents))
		}
		for _, p := range l.places {
			if p.without != nil {
				got = append(got, fmt.Sprint(p.Name, " without ", p.without))
			}
		}
		for _, left := range l.leftOut {
			got = append(got, left.String())
		}
		if text := strings.Join(got, "; "); text != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.what, text, c.want)
		}
	}
}

func TestWhichMountsComeBackAsLinks(t *testing.T) {
	realPath := strings.NewReplacer("/alias", "/real", "/twin", "/real").Replace
	for names, want := range map[string]string{
		"/alias":                         "",
		"/alias /alias/sub":              "",
		"/alias/sub /real":               "/alias/sub → /real/sub",
		"/alias /twin":                   "/alias → /twin",
		"/alias/disk/x /real":            "the symbolic link from /alias/disk/x into /real",
		"/alias/disk/x /real /real/disk": "/alias/disk/x → /real/disk/x",
		"/alias /alias/sub /real":        "/alias/sub → /real/sub; the symbolic link from /alias into /real",
	} {
		var mounts []archive.Mount
		for name := range strings.FieldsSeq(names) {
			mounts = append(mounts, archive.Mount{Name: name})
		}
		lost, got := link(mounts, map[string][]string{"/real": {"/real/disk"}}, realPath), []string{}
		for _, m := range mounts {
			if m.LinkTo != "" {
				got = append(got, m.Name+" → "+m.LinkTo)
			}
		}
		for _, left := range lost {
			got = append(got, left.Name)
		}
		if text := strings.Join(got, "; "); text != want {
			t.Errorf("%s: got %q, want %q", names, text, want)
		}
	}
}

func TestAMoveMakesNoLinkToItselfNorOneThatIsFilledThrough(t *testing.T) {
	for _, mounts := range [][]archive.Mount{
		{{Name: "/srv/b"}, {Name: "/srv/b/c", LinkTo: "/srv/b/c"}},
		{{Name: "/srv/a", LinkTo: "/srv/b"}, {Name: "/srv/a/c"}, {Name: "/srv/b"}},
	} {
		for i := range mounts {
			mounts[i].Agents = []string{"ann"}
		}
		if err := (&Staged{Contents: archive.Contents{Mounts: mounts}}).place(); err != nil || mounts[0].LinkTo+mounts[1].LinkTo != "" {
			t.Errorf("%+v: %v", mounts, err)
		}
	}
}

func TestABackupThatNamesAPlaceItShouldNotIsRefused(t *testing.T) {
	bind := spec.VolumeDefinition{DriverOpts: map[string]string{"o": "bind", "device": "/srv/elsewhere"}}
	for want, mounts := range map[string][]archive.Mount{
		"part of the host's system": {{Name: "/etc/some"}},
		"nor a plain path":          {{Name: "/srv/a/../b"}},
		"neither a volume":          {{Name: "../a"}},
		"does not name":             {{Name: "a", Definition: bind}},
		"would be a link":           {{Name: "/srv/a", LinkTo: "/srv/b"}},
		"twice":                     {{Name: "/srv/a"}, {Name: "/srv/a"}},
	} {
		for i := range mounts {
			mounts[i].Agents = []string{"ann"}
		}
		if err := (&Staged{Contents: archive.Contents{Mounts: mounts}}).place(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", mounts, err)
		}
	}
}

func TestTheLongestMoveAppliesToWholeNamesOnly(t *testing.T) {
	moves, err := ParseMoves([]string{"/a=/x", "/a/b/=/y"})
	if got := fmt.Sprintln(moves.apply("/a/c"), moves.apply("/a/b/c"), moves.apply("/ab"), moves.apply("a"), err); got != "/x/c /y/c /ab a <nil>\n" {
		t.Error(got)
	}
	for _, bad := range [][]string{{"/a"}, {"a=/b"}, {"/a="}, {"/a=/b", "/a/=/c"}} {
		if _, err := ParseMoves(bad); api.CodeOf(err) != api.Invalid {
			t.Errorf("%q: %v", bad, err)
		}
	}
	if err := (&Staged{moves: moves}).place(); err == nil || !strings.Contains(err.Error(), "/a/b") {
		t.Errorf("a move of nothing, as after a typing error: %v", err)
	}
}
