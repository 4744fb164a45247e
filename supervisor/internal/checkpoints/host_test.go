package checkpoints

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/internal/spec"
)

func TestCover(t *testing.T) {
	links := strings.NewReplacer("/link/project", "/real/project", "/home/me", "/disk/me", "/link/drover", "/real/drover", "/link/data", "/real/data")
	h := host{
		realPath:  links.Replace,
		protected: []string{"/link/drover"},
		volumes: map[string]map[string]string{
			"backed": {"o": "bind", "device": "/srv/own"}, "theirs": {"o": "bind,rw", "device": "/link/data"},
			"memory": {"type": "tmpfs", "device": "tmpfs"}, "remote": {"type": "nfs", "device": ":/export"},
		},
		others: map[string][]spec.Mounted{"backup": {{Kind: spec.KindVolume, Source: "theirs", Target: "/x"}}},
	}
	for _, c := range []struct{ mounts, exclude, want string }{
		{"own:/a backed:/b remote:/c /srv/d:/d", "", "/a; /b (host folder); /c (host folder); /d (host folder)"},
		{"memory:/a", "", "not /a: it is a tmpfs"},
		{"/real/data/x:/a", "", "not /a: it is shared with backup"},
		{"/link/project:/a", "", "not /a: it holds the Compose file"},
		{"/real/project:/a", "", "not /a: it holds the Compose file"},
		{"/home/me:/a", "", "not /a: it is a whole home folder"},
		{"/real/drover/x:/a", "", "not /a: it overlaps drover's own data"},
		{"own:/data other:/cache", "/cache", "/data; not /cache: `exclude` names it"},
		{"own:/data other:/cache", "cache", "/data; not /cache: `exclude` names it"},
		{"own:/data other:/data/keys/whatsapp", "keys/", "/data; not /data/keys/whatsapp: `exclude` names it"},
		{"own:/data", "data", "/data"},
	} {
		var mounts []spec.Mounted
		for text := range strings.FieldsSeq(c.mounts) {
			m := spec.Mounted{Kind: spec.KindVolume}
			if m.Source, m.Target, _ = strings.Cut(text, ":"); strings.HasPrefix(text, "/") {
				m.Kind = spec.KindBind
			}
			mounts = append(mounts, m)
		}
		s := spec.Spec{Name: "ann"}
		s.Origin.ConfigFiles = "/link/project/compose.yaml"
		sources, skipped, err := h.cover(s, spec.Checkpoint{Exclude: strings.Fields(c.exclude)}, mounts)
		var got []string
		for _, source := range sources {
			got = append(got, source.Target+map[bool]string{true: " (host folder)"}[source.HostFolder])
		}
		for _, s := range skipped {
			got = append(got, fmt.Sprintf("not %s: %s", s.Path, s.Reason))
		}
		if text := strings.Join(got, "; "); err != nil || !strings.HasPrefix(text, c.want) || len(got) < len(mounts) || skipped == nil && text != c.want {
			t.Errorf("%s without %q: got %s (%v), want %s", c.mounts, c.exclude, text, err, c.want)
		}
	}
}
