package compose

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// keys are service keys with a value that depends on a number, in each of the ways that it can be written.
// "#" stands for the number, and the items between "<" and ">" may come in any order.
var keys = map[string][]string{
	"image":             {`example/app:#`, `"example/app:${UNSET_TAG:-#}"`},
	"command":           {`run --jobs #`, `[run, --jobs, "#"]`},
	"environment":       {`[<A=#; B=two words; C=$$5>]`, `{<A: #; "B": two words; C: '$$5'>}`},
	"labels":            {`[<team=#; role=scout>]`, `{<team: "#"; role: scout>}`},
	"ports":             {`[<"80#:80"; 53/udp>]`, `[<{<target: 80; published: "80#">}; {<target: 53; protocol: udp>}>]`},
	"volumes":           {`[<./src#:/src:ro; data:/data>]`, `[<{<type: bind; source: src#; target: /src/; read_only: true>}; {<type: volume; source: data; target: /data>}>]`},
	"networks":          {`{<default: null; back: {aliases: [<a#; b>]}>}`, `{<default: {}; back: {aliases: [<a#; b>]}>}`},
	"cap_add":           {`[<NET_ADMIN; SYS_#>]`},
	"extra_hosts":       {`[<"a:10.0.0.#"; b=10.0.1.1>]`, `{<a: 10.0.0.#; b: 10.0.1.1>}`},
	"tmpfs":             {`/tmp#`, `[/tmp#]`},
	"dns":               {`10.0.0.#`, `[10.0.0.#]`},
	"sysctls":           {`[net.core.somaxconn=#]`, `{net.core.somaxconn: #}`},
	"ulimits":           {`{<nofile: #; core: 0>}`, `{<nofile: {<soft: #; hard: #>}; core: {soft: 0, hard: 0}>}`},
	"mem_limit":         {`#g`, `#GB`, `"#G"`},
	"cpus":              {`0.#1`, `"0.#10"`},
	"stop_grace_period": {`#m`, `#m0s`},
	"healthcheck":       {`{<test: check #; interval: 1m>}`, `{<test: [CMD-SHELL, check #]; interval: 60s>}`},
	"logging":           {`{<driver: local; options: {max-file: #}>}`, `{<driver: local; options: {max-file: "#"}>}`},
	"deploy":            {`{resources: {reservations: {devices: [{<capabilities: [gpu]; count: #>}]}}}`},
}

// shuffleItems puts the items of each <…> in a random order, the innermost first.
func shuffleItems(r *rand.Rand, text string) string {
	for end := strings.Index(text, ">"); end >= 0; end = strings.Index(text, ">") {
		start := strings.LastIndex(text[:end], "<")
		items := strings.Split(text[start+1:end], "; ")
		r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
		text = text[:start] + strings.Join(items, ", ") + text[end+1:]
	}
	return text
}

// render writes one service with these values, in a random one of the ways that say the same.
func render(r *rand.Rand, values map[string]int) string {
	names := slices.Sorted(maps.Keys(values))
	r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	indent := strings.Repeat(" ", 1+r.IntN(4))
	shared, service := "x-shared: &shared\n"+indent+"x-note: shared\n", "services:\n"+indent+"app:\n"+indent+indent+"<<: *shared\n"
	for _, name := range names {
		form := keys[name][r.IntN(len(keys[name]))]
		line := indent + name + ": " + shuffleItems(r, strings.ReplaceAll(form, "#", fmt.Sprint(values[name])))
		line += []string{"\n", "  # a note\n", "\n\n"}[r.IntN(3)]
		if r.IntN(3) == 0 {
			shared += line
		} else {
			service += indent + line
		}
	}
	rest := []string{"networks: {back: }\n", "volumes: {data: }\n", service, []string{"", "version: '3'\n"}[r.IntN(2)]}
	r.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	return strings.ReplaceAll(shared+strings.Join(rest, ""), "\n", []string{"\n", "\r\n"}[r.IntN(2)])
}

func TestFormNeverChangesTheHashAndAValueAlwaysDoes(t *testing.T) {
	enter(t, nil)
	names := slices.Sorted(maps.Keys(keys))
	for seed := range 3 * len(names) {
		r, changed := rand.New(rand.NewPCG(uint64(seed), 0)), names[seed%len(names)]
		values := map[string]int{}
		for _, name := range names {
			if name == "image" || name == changed || r.IntN(2) == 0 {
				values[name] = 1 + r.IntN(8)
			}
		}
		hash := func() (hash, story string) {
			text := render(r, values)
			p, err := Load(t.Context(), Options{Files: []string{"-"}, Stdin: strings.NewReader(text)})
			if err != nil {
				t.Fatalf("seed %d: %v\n%s", seed, err, text)
			}
			stored, err := json.Marshal(p.Specs[0])
			check(t, err)
			return p.Specs[0].Hash(), fmt.Sprintf("%s\n%s", text, stored)
		}
		first, firstStory := hash()
		if second, story := hash(); second != first {
			t.Fatalf("seed %d: the form changed the hash:\n%s\n\n%s", seed, firstStory, story)
		}
		values[changed]++
		if third, story := hash(); third == first {
			t.Fatalf("seed %d: %s changed and the hash did not:\n%s\n\n%s", seed, changed, firstStory, story)
		}
	}
}
