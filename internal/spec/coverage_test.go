package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

// coverageProject has the agent `a` and, with its own keys, a second service.
func coverageProject(t *testing.T, keys, otherKeys string) (a Spec, all []Spec) {
	t.Helper()
	all = mustParse(t, fmt.Sprintf(`{"name": "lab", "x-drover-origin": {"config_files": "/srv/lab/compose.yaml,/srv/x,y/more.yaml"},
		"volumes": {"data": {}, "bound": {"driver_opts": {"type": "none", "o": "bind", "device": "/srv/bound"}}}, "secrets": {"key": {"file": "/srv/key"}},
		"services": {"a": {"image": "a", "container_name": "aa", %s}, "b": {"image": "b", %s}}}`, keys, otherKeys)).Specs
	return all[slices.IndexFunc(all, func(s Spec) bool { return s.Service == "a" })], all
}

// lines has "+ path source [sub-path] [mount points]" for what is covered, and "- path: reason" for the rest.
func lines(coverage Coverage) (all []string) {
	for _, c := range coverage.Covered {
		all = append(all, strings.Join(strings.Fields(fmt.Sprint("+ ", c.Target, " ", c.Source, " ", c.Subpath, " ", strings.Join(c.MountPoints, ","))), " ")+";")
	}
	for _, s := range coverage.Skipped {
		all = append(all, "- "+s.Path+": "+s.Reason)
	}
	return all
}

func TestWhatACheckpointCovers(t *testing.T) {
	const subpath = `{"type": "volume", "source": "data", "target": "/d", "volume": {"subpath": %q}}`
	for name, c := range map[string]struct {
		volumes, more, paths, other string
		want                        []string // how each line begins
		refused                     bool
	}{
		"nothing":             {},
		"its own data":        {volumes: `"data:/d", "/anonymous", "/srv/lab/a:/b", "/srv/lab/a.json:/c.json"`, want: []string{"+ /anonymous;", "+ /b /srv/lab/a;", "+ /c.json /srv/lab/a.json;", "+ /d lab_data;"}},
		"what holds no data":  {volumes: `"data:/d:ro", "/var/run/docker.sock:/e", "/dev/snd:/f"`, more: `, "tmpfs": ["/t:size=1m"], "secrets": ["key"]`, want: []string{"- /d: it is read-only", "- /e: it is a socket", "- /f: it is a socket or a device", "- /run/secrets/key: it is a config or a secret", "- /t: it is a tmpfs"}},
		"system folders":      {volumes: `"/:/a", "/etc/localtime:/b", "/var/lib/:/c", "/var/lib/agent:/d", "/etcetera:/e"`, want: []string{"+ /d", "+ /e", "- /a: / is part of the host's system", "- /b: /etc/localtime is part", "- /c: /var/lib is part"}},
		"the Compose file":    {volumes: `"/srv/lab:/a", "/srv/lab/compose.yaml:/b", "/srv/x,y:/c", "/srv/la:/d"`, want: []string{"+ /d", "- /a: it holds the Compose file", "- /b: it holds the Compose", "- /c: it holds the Compose"}},
		"a home folder":       {volumes: `"/home/me:/a", "/home/me/.agent:/b"`, want: []string{"+ /b", "- /a: it is a whole home folder"}},
		"drover's data":       {volumes: `"/state:/a", "/state/drover/x:/b", "/state/drover2:/c"`, want: []string{"+ /c", "- /a: it overlaps drover's own data", "- /b: it overlaps drover's"}},
		"a shared volume":     {volumes: `"data:/d"`, other: `"volumes": ["data:/x"], "scale": 5`, want: []string{"- /d: it is shared with lab-b-1, lab-b-2, lab-b-3, and 2 more"}},
		"another only reads":  {volumes: `"data:/d"`, other: `"volumes": ["data:/x:ro"]`, want: []string{"+ /d"}},
		"shared binds":        {volumes: `"/w/a:/a", "/w/b/in:/b", "/w/c:/c", "/w/d:/d"`, other: `"volumes": ["/w/a/:/1", "/w/b:/2", "/w/c/in:/3", "/w/dd:/4"]`, want: []string{"+ /d", "- /a: it is shared with lab-b-1", "- /b: it is shared", "- /c: it is shared"}},
		"a volume that binds": {volumes: `"bound:/d"`, other: `"volumes": ["/srv/bound/in:/x"]`, want: []string{"- /d: it is shared"}},
		"parts of a volume":   {volumes: fmt.Sprintf(subpath, "a"), other: `"volumes": [` + fmt.Sprintf(subpath, "b") + `]`, want: []string{"+ /d"}},
		"a part, and all":     {volumes: fmt.Sprintf(subpath, "a"), other: `"volumes": ["data:/d"]`, want: []string{"- /d: it is shared"}},
		"anonymous volumes":   {volumes: `"/d"`, other: `"volumes": ["/d"]`, want: []string{"+ /d"}},
		"lent":                {volumes: `"/d"`, other: `"volumes_from": ["a"]`, want: []string{"- /d: it is shared"}},
		"lent to read":        {volumes: `"/d"`, other: `"volumes_from": ["a:ro"]`, want: []string{"+ /d"}},
		"borrowed":            {more: `, "volumes_from": ["b"]`, other: `"volumes": ["/d"], "tmpfs": "/t"`, want: []string{"- /d: it is shared"}},

		"named":                   {volumes: `"data:/d", "/w:/w"`, paths: `"/d"`, want: []string{"+ /d lab_data;", "- /w: it is not in `paths`"}},
		"named parts":             {volumes: `"data:/d"`, paths: `"/d/a", "/d/a-z", "/d/a/in", "/d/b/c"`, want: []string{"+ /d lab_data a;", "+ /d lab_data a-z;", "+ /d lab_data b/c;"}},
		"mounts under a name":     {volumes: `"data:/d", "/w:/d/w", "/r:/d/r:ro"`, paths: `"/d"`, want: []string{"+ /d lab_data r,w;", "+ /d/w /w;", "- /d/r: it is read-only"}},
		"the innermost mount":     {volumes: `"data:/d", "/w:/d/w"`, paths: `"/d/w/x"`, want: []string{"+ /d/w /w x;", "- /d: it is not in"}},
		"beside the Compose file": {volumes: `"/srv/lab:/app"`, paths: `"/app/data"`, want: []string{"+ /app /srv/lab data;"}},
		"with the Compose file":   {volumes: `"/srv/lab:/app"`, paths: `"/app"`, want: []string{"+ /app /srv/lab;"}},
		"beside a shared part":    {volumes: `"/w:/w"`, paths: `"/w/a"`, other: `"volumes": ["/w/b:/b"]`, want: []string{"+ /w /w a;"}},

		"named, but shared":    {volumes: `"data:/d", "/w:/w"`, paths: `"/d/a", "/w"`, other: `"volumes": ["data:/x"]`, want: []string{"+ /w", "- /d/a: it is shared"}, refused: true},
		"named, but system":    {volumes: `"/:/host"`, paths: `"/host/etc"`, want: []string{"- /host/etc: /etc is part"}, refused: true},
		"named, but drover's":  {volumes: `"/state:/s"`, paths: `"/s"`, want: []string{"- /s: it overlaps drover's"}, refused: true},
		"named, but read-only": {volumes: `"data:/d", "/r:/d/r:ro"`, paths: `"/d", "/d/r/x"`, want: []string{"+ /d", "- /d/r/x: it is read-only"}, refused: true},
		"named, but no mount":  {volumes: `"data:/d"`, paths: `"/data"`, want: []string{"- /d: it is not in", "- /data: it is not at or under"}, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			if c.other == "" {
				c.other = `"tty": false`
			}
			a, all := coverageProject(t, fmt.Sprintf(`"volumes": [%s], "x-drover": {"checkpoint": {"paths": [%s]}}%s`, c.volumes, c.paths, c.more), c.other)
			around := Surroundings{Others: map[string][]Mounted{}, Protected: []string{"/state/drover/", ""}}
			for _, s := range all {
				around.Others[s.Name] = s.Mounts(all...)
			}
			coverage, err := a.Coverage(a.Mounts(all...), around)
			if got := lines(coverage); !slices.EqualFunc(got, c.want, strings.HasPrefix) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if refusal, ok := err.(*api.Error); ok != c.refused || ok && refusal.Field != "services.a.x-drover.checkpoint.paths" {
				t.Errorf("got the error %v", err)
			}
		})
	}
}

func TestCoverageGoesByTheMountsThatTheContainerHas(t *testing.T) {
	a, all := coverageProject(t, `"volumes": ["/lent", "bound:/bound"], "tmpfs": "/image/tmp"`, `"volumes_from": ["a"]`)
	volume := func(name, target string) Mounted {
		return Mounted{Kind: KindVolume, Source: name, Target: target, HostPath: "/var/lib/docker/volumes/" + name + "/_data"}
	}
	listed := []Mounted{
		volume("1f", "/image/"), volume("2e", "/lent"), volume("3d", "/reached"), volume("drover", "/state"), volume("lab_bound", "/bound"),
		{Kind: KindSpecial, Source: "/srv/pipe", Target: "/pipe"},
	}
	coverage, err := a.Coverage(listed, Surroundings{
		Protected: []string{"/var/lib/docker/volumes/drover/_data/checkpoints"},
		Others:    map[string][]Mounted{"new": all[1].Mounts(all...), "backup": {{Kind: KindBind, Source: "/var/lib/docker/volumes/3d", Target: "/v"}}},
	})
	want := []string{"+ /image 1f tmp;", "- /bound: it is shared with new", "- /image/tmp: it is a tmpfs", "- /lent: it is shared with new",
		"- /pipe: it is a socket", "- /reached: it is shared with backup", "- /state: it overlaps drover's"}
	if got := lines(coverage); err != nil || !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}
