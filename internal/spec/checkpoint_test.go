package spec

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
)

func TestCheckpointIsASwitchOrAMapping(t *testing.T) {
	for value, want := range map[string]string{
		`true`: `{}`, `"Yes"`: `{}`, `{}`: `{}`, `false`: `null`, `"off"`: `null`, `null`: `null`,
		`{"every": "0s", "max_size": 0, "paths": []}`: `{}`,
		`{"paths": ["/b/", "/a//x", "/b"], "exclude": ["z", "!z/a", "/**/*.log"], "every": "6h", "keep": "3", "max_size": "10g"}`: `{"paths":["/a/x","/b"],"exclude":["z","!z/a","/**/*.log"],"every":"6h0m0s","keep":3,"max_size":10737418240}`,
	} {
		s := scout(t, `"x-drover": {"checkpoint": `+value+`}`)
		var stored Spec
		if err := json.Unmarshal(s.encode(), &stored); err != nil || show(stored.Settings.Checkpoint) != want {
			t.Errorf("%s: got %s, %v, want %s", value, show(stored.Settings.Checkpoint), err, want)
		}
	}
}

func TestCheckpointHasDefaults(t *testing.T) {
	for value, want := range map[string]string{`true`: "0s false 7 0", `{"every": "1h", "keep": 2, "max_size": "1k"}`: "1h0m0s true 2 1024"} {
		c := scout(t, `"x-drover": {"checkpoint": `+value+`}`).Settings.Checkpoint
		every, scheduled := c.Interval()
		if got := fmt.Sprint(every, scheduled, c.Kept(), c.MaxSize); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}

func TestAddingCheckpointNeedsNoNewContainer(t *testing.T) {
	without, with := scout(t, ""), scout(t, `"x-drover": {"checkpoint": true}`)
	if changed := Changed(without, with); with.Hash() != without.Hash() || !slices.Equal(changed, []string{"x-drover.checkpoint"}) {
		t.Errorf("the hashes are %s and %s, and %q changed", without.Hash(), with.Hash(), changed)
	}
}

func TestABadCheckpointIsRefusedNamingTheKey(t *testing.T) {
	for _, c := range [][3]string{
		{`"daily"`, "", "true, false or a mapping"}, {`["/data"]`, "", "{paths: [/data]}"},
		{`{"path": ["/data"]}`, ".path", "every, exclude, keep, max_size, paths"},
		{`{"paths": "/data"}`, ".paths", "list"}, {`{"paths": ["./data"]}`, ".paths", "in the container"},
		{`{"exclude": [""]}`, ".exclude", ".gitignore"}, {`{"exclude": ["./auth.json"]}`, ".exclude", "match nothing"}, {`{"exclude": ["a/[b"]}`, ".exclude", "not closed"},
		{`{"every": 6}`, ".every", "duration"}, {`{"every": "-1h"}`, ".every", "duration"}, {`{"every": "6ms"}`, ".every", "less than 1s"},
		{`{"keep": 0}`, ".keep", "1 or more"}, {`{"keep": 1.5}`, ".keep", "whole number"},
		{`{"max_size": "lots"}`, ".max_size", "10g"}, {`{"max_size": -1}`, ".max_size", "10g"}, {`{"max_size": "99999999p"}`, ".max_size", "10g"},
	} {
		expectRefusal(t, projectWith(`, "x-drover": {"checkpoint": `+c[0]+`}`), "services.scout.x-drover.checkpoint"+c[1], c[2])
	}
}

func TestCheckpointInheritsItsDefaultsWithExcludeJoined(t *testing.T) {
	const mapping = `{"paths":["/a"],"exclude":["a"],"keep":2}`
	for _, c := range []struct{ defaults, own, want string }{
		{mapping, `null`, mapping},
		{mapping, `true`, mapping},
		{mapping, `"on"`, mapping},
		{mapping, `false`, `null`},
		{mapping, `{"exclude": []}`, mapping},
		{mapping, `{"paths": ["/b"], "exclude": ["b", "!a"]}`, `{"paths":["/b"],"exclude":["a","b","!a"],"keep":2}`},
		{`true`, mapping, mapping},
		{`true`, `false`, `null`},
		{`false`, mapping, mapping},
		{`false`, `true`, `{}`},
	} {
		specs := mustParse(t, withDefaults(`{"checkpoint": `+c.defaults+`}`, `{"checkpoint": `+c.own+`}`)).Specs
		if got := show(specs[0].Settings.Checkpoint); got != c.want {
			t.Errorf("%s over %s: got %s, want %s", c.own, c.defaults, got, c.want)
		}
		if got := show(specs[1].Settings.Checkpoint); c.defaults == mapping && got != mapping {
			t.Errorf("%s over %s: the other service got %s", c.own, c.defaults, got)
		}
	}
}
