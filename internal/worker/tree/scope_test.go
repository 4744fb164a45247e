package tree

import (
	"strings"
	"testing"
)

func TestExcludePatterns(t *testing.T) {
	for _, c := range []struct{ patterns, excluded, covered string }{
		{"cache", "cache app/x/cache", "cached"},
		{"cache/", "app/cache/", "app/cache"},
		{"/cache", "cache app/cache", "app/x/cache"},
		{"./cache", "cache", "app/x/cache"},
		{"/data/cache", "cache", "app/x/cache"},
		{"data", "app/data", "app"},
		{"*.log,!keep.log", "app/a.log", "app/keep.log"},
		{"**/tmp/*.json", "app/x/tmp/a.json", "app/tmp/a.txt"},
		{"v[!0-9]", "vx", "v1"},
		{"auth.json\r,,# note", "auth.json", "note"},
	} {
		s, err := newScope(Source{Target: "/data", Paths: []string{"/data/", "/data/app"}}, strings.Split(c.patterns, ","))
		if err != nil {
			t.Fatal(err)
		}
		for want, paths := range map[reach]string{excluded: c.excluded, inside: c.covered} {
			for p := range strings.FieldsSeq(paths) {
				name, isFolder := strings.CutSuffix(p, "/")
				if got := s.reach(strings.Split(name, "/"), isFolder); got != want {
					t.Errorf("with %q, the reach of %s is %d, want %d", c.patterns, p, got, want)
				}
			}
		}
	}
	if err := CheckPattern("keys/[a"); err == nil || !strings.Contains(err.Error(), "keys/[a") {
		t.Errorf("a broken pattern gave %v", err)
	}
}

func TestExcludesMount(t *testing.T) {
	nested := Source{Target: "/data/keys", Within: []string{"/data"}}
	for _, c := range []struct {
		pattern         string
		source          Source
		hasOthers, want bool
	}{
		{"/cache", Source{Target: "/cache"}, false, true},
		{"/root", Source{Target: "/root/.cache"}, false, true},
		{"cache/", Source{Target: "/var/cache"}, true, true},
		{"cache", Source{Target: "/cache"}, false, false},
		{".*", Source{Target: "/root/.app"}, true, false},
		{"/*", Source{Target: "/data"}, true, false},
		{"/data/**", Source{Target: "/data"}, true, false},
		{"/keys", nested, true, true},
		{"k*", nested, true, true},
		{"keys/session", nested, true, false},
	} {
		if got := ExcludesMount([]string{c.pattern}, c.source, c.hasOthers); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
