package cli

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/drover/drover/internal/api"
)

func TestATableFits120ColumnsAndLosesNothing(t *testing.T) {
	name, image := strings.Repeat("n", 30), "registry.example/"+strings.Repeat("é", 150)
	for _, c := range []struct{ last, whole string }{{strings.Repeat("ü word ", 60), name}, {image, "running"}, {"  " + strings.Repeat("ü", 70) + " é", "  " + strings.Repeat("ü", 70)}} {
		var out strings.Builder
		newApp(nil, &out, &out, env{}.lookup).table([][]string{{"NAME", "STATE", "IMAGE"}, {name, "running for 3h", c.last}})
		for line := range strings.Lines(out.String()) {
			if width := utf8.RuneCountInString(line) - 1; width > tableWidth {
				t.Errorf("a line has %d columns: %s", width, line)
			}
		}
		for _, letter := range []string{"ü", "é"} {
			if strings.Count(out.String(), letter) != strings.Count(c.last, letter) || !strings.Contains(out.String(), c.whole) {
				t.Errorf("something is lost or broken:\n%s", &out)
			}
		}
	}
}

func TestEveryAttentionOfAnAgentShows(t *testing.T) {
	agent := api.Agent{Name: "ann", Attention: &api.Attention{
		Code: api.AttentionCrashLoop, Message: "it keeps dying", Others: []api.OtherAttention{{Code: api.AttentionAlert, Message: "log me in"}},
	}}
	e, _ := scripted(t, map[string][]any{"GET /agents": {api.List[api.Agent]{Items: []api.Agent{agent}}}, "GET /agents/ann": {agent}})
	e.run(t, "ps").want(t, 0, "crash loop, alert", "it keeps dying", "log me in")
	e.run(t, "show", "ann").want(t, 0, "it keeps dying", "log me in")
}
