package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

// numbered joins n copies of a format that takes the copy's number.
func numbered(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestAServicePastALimitIsRefusedAloneAndInAProject(t *testing.T) {
	for name, c := range map[string]struct{ keys, field, limit string }{
		"full port ranges": {`"ports": [` + numbered(20, `"127.0.0.%d:1-65535:1-65535/udp"`) + `]`, "ports", "20000 published ports"},
		"a range, on IPv6": {`"ports": ["[::1]::1-20001"]`, "ports", "20000 published ports"},
		"ranges together":  {`"ports": ["1-10000", "1-10000/udp", {"target": 20000}]`, "ports", "20000 published ports"},
		"exposed ranges":   {`"expose": [` + numbered(4, `"1%d-65535"`) + `]`, "expose", "200000 exposed ports"},
		"nesting":          {`"x-a": ` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000), "x-a", "32 levels"},
		"a long key":       {`"x-a": {"` + strings.Repeat("k", 3000) + `": [1]}`, "x-a", "2048 bytes"},
		"a long list":      {`"command": [` + numbered(20_001, `"%d"`) + `]`, "command", "20000 entries"},
		"dependencies":     {`"depends_on": [` + numbered(20_001, `"s%d"`) + `]`, "depends_on", "20000 dependencies"},
		"many values":      {`"x-a": [` + numbered(20_000, `[%d,0,0,0,0,0,0,0,0,0]`) + `]`, "x-a", "200000 values"},
	} {
		_, inProject := ParseProject([]byte(projectWith(", "+c.keys)), nil)
		_, _, alone := ParseService("scout", "lab", "scout", []byte(`{"image": "a", `+c.keys+`}`))
		for field, err := range map[string]error{"services.scout." + c.field: inProject, c.field: alone} {
			if refusal, ok := err.(*api.Error); !ok || refusal.Code != api.TooLarge || refusal.Field != field || !strings.Contains(refusal.Message, "limit of "+c.limit) {
				t.Errorf("%s: got %.300v, want a refusal of %s past %s", name, err, field, c.limit)
			}
		}
	}
}

func TestAProjectThatMultipliesIsRefusedWhereItDoes(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for field, keys := range map[string]string{
		"services":           `"services": {` + numbered(20_000, `"s%d": {"image": "a", "scale": 0}`) + `}`,
		"name":               `"name": "` + long + `", "services": {}`,
		"services.a.expose":  `"services": {"a": {"image": "a", "scale": 4, "expose": ["1-65535"]}}`,
		"services.a.links":   `"services": {"b": {"image": "b", "scale": 999}, "a": {"image": "a", "links": [` + numbered(1000, `"b:l%d"`) + `]}}`,
		"services.a.configs": `"configs": {"c": {"content": "` + long + `"}}, "services": {"a": {"image": "a", "configs": [` + numbered(20, `{"source": "c", "target": "/%d"}`) + `]}}`,
		"services.a.volumes": `"volumes": {"data": {"name": "` + long + `"}}, "services": {"a": {"image": "a", "volumes": [` + numbered(20, `"data:/%d"`) + `]}}`,
	} {
		_, err := ParseProject([]byte(`{"name": "lab", `+keys+`}`), nil)
		if refusal, ok := err.(*api.Error); !ok || refusal.Field != field || !strings.Contains(refusal.Message, "limit of") {
			t.Errorf("%s: got %.300v", field, err)
		}
	}
}

func TestWideRangesThatUsersBringAreAccepted(t *testing.T) {
	s := scout(t, `"ports": ["60000-61000:60000-61000/udp", "1-65535:80"], "expose": ["1-65535", "1-65535/udp"]`)
	if len(s.Ports) != 1002 || len(s.Expose) != 2 {
		t.Errorf("got %d ports, and exposed %q", len(s.Ports), s.Expose)
	}
	if refusal := new(Tally).Add([]string{"services", "turn", "ports", "0"}, 0, "49152-65535:49152-65535/udp"); refusal != nil {
		t.Errorf("a TURN server's default range: %v", refusal)
	}
}

func TestANULIsRefusedWithoutShowingItsValue(t *testing.T) {
	for keys, field := range map[string]string{
		`"environment": {"KEY": "hunter2\u0000"}`:                     "environment.KEY",
		`"environment": ["KEY=hunter2\u0000"]`:                        "environment.KEY",
		`"environment": {"hunter2\u0000": "a"}`:                       "environment",
		`"command": ["login", "hunter2\u0000"]`:                       "command",
		`"entrypoint": ["hunter2\u0000"]`:                             "entrypoint",
		`"healthcheck": {"test": "login hunter2\u0000"}`:              "healthcheck.test",
		`"user": "hunter2\u0000"`:                                     "user",
		`"volumes": [{"type": "volume", "target": "/hunter2\u0000"}]`: "volumes.target",
		`"x-drover": {"prompt": ["send", "hunter2\u0000"]}`:           "x-drover.prompt",
	} {
		raw := projectWith(", " + keys)
		expectRefusal(t, raw, "services.scout."+field, "NUL")
		if _, err := ParseProject([]byte(raw), nil); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the value is shown: %v", err)
		}
	}
	mustParse(t, `{"name": "lab", "configs": {"c": {"content": "\u0000"}},
		"services": {"a": {"image": "a", "configs": ["c"], "labels": {"a": "\u0000"}, "environment": {"A": "\\u0000"}}}}`)
}
