package spec

import (
	"fmt"
	"strings"
	"testing"
)

// withDefaults is a project whose service a has its own settings, and whose service b has none.
func withDefaults(defaults, own string) string {
	return fmt.Sprintf(`{"name": "lab", "x-drover": {"ignored": true}, "x-drover-project": {"defaults": %s},
		"services": {"a": {"image": "a", "x-drover": %s}, "b": {"image": "b"}}}`, defaults, own)
}

func TestAServicesOwnSettingsWinOverTheDefaultsKeyByKey(t *testing.T) {
	const rollover = `{"rollover":{"handover":"/h","approval":true}}`
	for _, c := range []struct{ defaults, own, want string }{
		{`null`, `{"pinned": true}`, `{"pinned":true}`},
		{`{"pinned":true}`, `null`, `{"pinned":true}`},
		{`{"pinned":true}`, `{"pinned": null}`, `{"pinned":true}`},
		{`{"pinned":true,"job":true}`, `{"pinned": false, "api": true}`, `{"job":true,"api":true}`},
		{`{"busy":["a","b"]}`, `{"busy": ["c"]}`, `{"busy":["c"]}`},
		{`{"busy":["a","b"]}`, `{"busy": []}`, `{}`},
		{rollover, `{"rollover": {"handover": "/own"}}`, `{"rollover":{"handover":"/own","approval":true}}`},
		{rollover, `{"rollover": true}`, rollover},
		{rollover, `{"rollover": false}`, `{}`},
	} {
		specs := mustParse(t, withDefaults(c.defaults, c.own)).Specs
		if got := show(specs[0].Settings); got != c.want {
			t.Errorf("%s over %s: got %s, want %s", c.own, c.defaults, got, c.want)
		}
		if got := show(specs[1].Settings); got != c.defaults && c.defaults != "null" {
			t.Errorf("%s over %s: the other service got %s", c.own, c.defaults, got)
		}
	}
}

func TestAServiceCanTurnOffTheDefaultBudget(t *testing.T) {
	specs := mustParse(t, `{"name": "lab",
		"x-drover-project": {"models": {"openai": null}, "defaults": {"models": ["openai"], "budget": {"tokens_per_day": 5}, "activity": {"settle": "1s"}}},
		"services": {"a": {"image": "a"}, "b": {"image": "b", "x-drover": {"budget": false, "activity": false}},
			"c": {"image": "c", "x-drover": {"models": [], "budget": false, "activity": false}}}}`).Specs
	for i, want := range []string{`{"models":["openai"],"budget":{"tokens_per_day":5},"activity":{"settle":"1s"}}`, `{"models":["openai"]}`, `{}`} {
		if got := show(specs[i].Settings); got != want {
			t.Errorf("%s: got %s, want %s", specs[i].Name, got, want)
		}
	}
}

func TestAMistakeInTheDefaultsIsNamedWhereItWasMade(t *testing.T) {
	for _, c := range [][3]string{
		{`{"name": "lab", "services": {}, "x-drover-project": []}`, "x-drover-project", "mapping"},
		{`{"name": "lab", "services": {}, "x-drover-project": {"pinned": true}}`, "x-drover-project.pinned", "the keys here are defaults"},
		{withDefaults(`true`, `null`), "x-drover-project.defaults", "mapping"},
		{withDefaults(`{"pined": true}`, `null`), "x-drover-project.defaults.pined", "unknown key"},
		{withDefaults(`{"min_uptime": 5}`, `{"min_uptime": "5s"}`), "x-drover-project.defaults.min_uptime", "duration"},
		{withDefaults(`{"pinned": true}`, `true`), "services.a.x-drover", "mapping"},
		{withDefaults(`{"rollover": {"approval": true}}`, `{"rollover": {"handover": "/h"}}`), "services.b.x-drover.rollover.handover", "missing"},
	} {
		expectRefusal(t, c[0], c[1], c[2])
	}
}

func TestAGroupThatOnlyOneServiceNamesIsWarnedOf(t *testing.T) {
	warnings := mustParse(t, `{"name": "lab", "services": {"app": {"image": "a", "x-drover": {"group": "Shop"}},
		"db": {"image": "b", "x-drover": {"group": "shop"}}, "cache": {"image": "c", "x-drover": {"group": "shop"}}}}`).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], `services.app.x-drover.group: no other service names the group "Shop"`) {
		t.Errorf("the warnings are %q", warnings)
	}
}
