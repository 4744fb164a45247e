package spec

import (
	"fmt"
	"strings"
	"testing"
)

const realKey = "sk-the-real-key-0123456789"

// withProviders is a project with those providers, whose service a has those members.
func withProviders(providers, members string) string {
	return fmt.Sprintf(`{"name": "lab", "x-drover-project": {"models": %s}, "services": {"a": {"image": "a", %s}}}`, providers, members)
}

func anthropicWith(key string) string { return `{"anthropic": {"key": "` + key + `"}}` }

const usesAnthropic = `"x-drover": {"models": ["anthropic"]}`

func TestAnAgentGetsURLsAndPlaceholders(t *testing.T) {
	providers := `{"anthropic": {"key": "` + realKey + `"}, "my-local": {"api": "OpenAI", "url": "http://ollama:11434/v1"}, "openai": {"key": "short"}, "gemini": {"key": ""}}`
	raw := withProviders(providers, `"environment": {"COPY": "Bearer `+realKey+`", "OPENAI_API_KEY": "own", "WORD": "shortly", "UNSET": null},
		"x-drover": {"models": ["anthropic", "my-local", "openai"]}`)
	project, err := ParseProject([]byte(raw), map[string]string{"a": "composes-hash"})
	if err != nil {
		t.Fatal(err)
	}
	s := project.Specs[0]
	urls := s.ModelURLs("SECRET")
	for name, want := range map[string]string{
		"ANTHROPIC_BASE_URL": "http://lab-drover-gateway/SECRET/anthropic", "DROVER_MODEL_URL_ANTHROPIC": "http://lab-drover-gateway/SECRET/anthropic",
		"OPENAI_BASE_URL": "http://lab-drover-gateway/SECRET/my-local", "DROVER_MODEL_URL_MY_LOCAL": "http://lab-drover-gateway/SECRET/my-local",
		"DROVER_MODEL_URL_OPENAI": "http://lab-drover-gateway/SECRET/openai",
		"ANTHROPIC_API_KEY":       keyPlaceholder, "COPY": "Bearer " + keyPlaceholder, "OPENAI_API_KEY": "own", "WORD": "shortly",
	} {
		got, isURL := urls[name]
		if !isURL {
			got = *s.Environment[name]
		}
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if s.Origin.Hash != "" || len(project.Providers) != 3 || strings.Contains(show(project.Specs), realKey) {
		t.Errorf("Compose's hash is %q, there are %d providers, and the specs are %s", s.Origin.Hash, len(project.Providers), show(project.Specs))
	}
}

func TestOnlyTheListOfModelsTakesANewContainer(t *testing.T) {
	hash := func(providers, members string) string {
		return mustParse(t, withProviders(providers, members)).Specs[0].Hash()
	}
	holds := func(key string) string { return `"environment": {"KEY": "` + key + `"}, ` }
	rotated := "sk-another-key-0123456789"
	base := hash(anthropicWith(realKey), holds(realKey)+usesAnthropic)
	changed := hash(`{"anthropic": {"url": "http://other", "key": "`+rotated+`"}}`,
		holds(rotated)+`"x-drover": {"models": ["anthropic"], "budget": {"tokens_per_day": 5}, "activity": {"settle": "0s"}}`)
	if base != changed {
		t.Error("a new key, URL, budget or activity changes the hash")
	}
	without := hash(anthropicWith(realKey), holds(realKey)+`"x-drover": {}`)
	if without == base || without != hash("null", holds(realKey)+`"x-drover": {}`) {
		t.Error("the hash does not follow `models` alone")
	}
}

func TestMistakesInModelsAreNamedWithoutTheKey(t *testing.T) {
	good := anthropicWith(realKey)
	for _, c := range [][3]string{
		{`"` + realKey + `"`, usesAnthropic, "models: must be a mapping"},
		{`{"anthropic": "` + realKey + `"}`, usesAnthropic, "anthropic: must be a mapping"},
		{`{"anthropic": {"key": ["` + realKey + `"]}}`, usesAnthropic, "anthropic: must be a mapping"},
		{anthropicWith(" "), usesAnthropic, "anthropic.key: it is empty"},
		{`{"anthropic": {"url": "https://u:` + realKey + `@host"}}`, usesAnthropic, "url cannot hold a user"},
		{`{"anthropic": {"url": "", "key": "` + realKey + `"}}`, usesAnthropic, "anthropic.url: it is empty"},
		{`{"anthropic": {"url": null}}`, usesAnthropic, "anthropic.url: it is empty"},
		{good, `"environment": {"ANTHROPIC_BASE_URL": "http://mine"}, ` + usesAnthropic, "would then go to api.anthropic.com"},
		{`{"local": {"api": "openai"}}`, `"x-drover": {"models": ["local"]}`, "and a `url`"},
		{"null", usesAnthropic, `"anthropic" is not defined`},
		{good, `"x-drover": {"models": ["anthropic", "anthropic"]}`, "list only one"},
		{good, `"x-drover": {"budget": {"tokens_per_day": 5}}`, "budget: it has no effect without `models`"},
		{good, `"x-drover": {"rollover": {"handover": "/h", "at": 5}}`, "at: it has no effect without `models`"},
		{good, `"x-drover": {"models": ["anthropic"], "budget": {"dollars": 5}}`, "dollars: unknown key"},
		{good, `"command": ["--key=` + realKey + `"], ` + usesAnthropic, "outside `environment`"},
		{good, `"container_name": "lab-drover-gateway", ` + usesAnthropic, "rename that service"},
		{good, `"network_mode": "host", ` + usesAnthropic, "could not reach the gateway by name"},
		{good, `"network_mode": "none", ` + usesAnthropic, "could not reach the gateway by name"},
		{good, `"network_mode": "bridge", ` + usesAnthropic, "could not reach the gateway by name"},
	} {
		_, err := ParseProject([]byte(withProviders(c[0], c[1])), nil)
		if err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), realKey) {
			t.Errorf("%s with %s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestNoProxyGainsTheGatewayAndLosesNothing(t *testing.T) {
	for _, c := range []struct{ environment, image, want string }{
		{`{}`, "PATH=/bin", "|"},
		{`{"HTTP_PROXY": "http://p"}`, "", "G|G"},
		{`{"all_proxy": "http://p", "NO_PROXY": "db"}`, "", "db,G|db,G"},
		{`{"NO_PROXY": "a", "no_proxy": "b"}`, "NO_PROXY=c", "a,G|b,G"},
		{`{}`, "http_proxy=http://p no_proxy=localhost", "localhost,G|localhost,G"},
		{`{"http_proxy": null}`, "http_proxy=http://p", "|"},
		{`{"HTTP_PROXY": "http://p", "no_proxy": "*"}`, "", "*|*"},
	} {
		s := mustParse(t, withProviders(anthropicWith(realKey), `"environment": `+c.environment+", "+usesAnthropic)).Specs[0]
		env := s.NoProxy(strings.Fields(c.image), []string{GatewayName(s.Project)})
		if got := strings.ReplaceAll(env["NO_PROXY"]+"|"+env["no_proxy"], "lab-drover-gateway", "G"); got != c.want {
			t.Errorf("%s on an image with %q: got %s, want %s", c.environment, c.image, got, c.want)
		}
	}
}

func TestAKeyThatIsReplacedWithNoURLBesideItIsNamed(t *testing.T) {
	const providers = `{"openrouter": {"api": "openai", "url": "https://openrouter.ai/api/v1", "key": "` + realKey + `"}}`
	for environment, warns := range map[string]bool{
		`"OPENAI_API_KEY": "KEY"`:     false,
		`"OPENROUTER_API_KEY": "KEY"`: true,
		`"OPENROUTER_API_KEY": "KEY", "OPENROUTER_BASE_URL": "https://openrouter.ai/api/v1"`:                     true,
		`"OPENROUTER_API_KEY": "KEY", "OPENROUTER_BASE_URL": "http://lab-drover-gateway/{secret}/openrouter/v1"`: false,
	} {
		members := `"environment": {` + strings.Replace(environment, `"KEY"`, `"`+realKey+`"`, 1) + `}, "x-drover": {"models": ["openrouter"]}`
		project := mustParse(t, withProviders(providers, members))
		if got := fmt.Sprint(project.Warnings); strings.Contains(got, "no URL beside it") != warns || strings.Contains(got, realKey) {
			t.Errorf("%s: the warnings are %s", environment, got)
		}
	}
}

func TestTheSecretIsFilledInWhereverAVariableNamesTheGateway(t *testing.T) {
	const list = "http://ollama;http://lab-drover-gateway/{secret}/anthropic;http://lab-drover-gateway/{secret}/b;http://other/{secret}/"
	s := mustParse(t, withProviders(anthropicWith(realKey), `"environment": {"URLS": "`+list+`"}, `+usesAnthropic)).Specs[0]
	if got, want := s.ModelURLs("S")["URLS"], strings.Replace(list, "{secret}", "S", 2); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
