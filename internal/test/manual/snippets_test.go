package manual

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/internal/cli"
)

// useServer points the commands at a new drover, and sets the variables that the docs' files use.
func useServer(t *testing.T) {
	url, token := serve(t)
	t.Setenv("DROVER_URL", url)
	t.Setenv("DROVER_TOKEN", token)
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "none"))
	for _, name := range []string{"ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENCLAW_GATEWAY_TOKEN"} {
		t.Setenv(name, "the-value-of-"+name)
	}
}

// warning matches what the command warns of, and the server's notes on a key of the file.
var warning = regexp.MustCompile(`(?i)warning|note: (services|x-drover)`)

// dryRun runs `drover apply --dry-run` on a file. A warning is an error too. With --build, the command itself asks no
// engine which images exist.
func dryRun(t *testing.T, file string) error {
	out := must(os.Create(filepath.Join(t.TempDir(), "output")))
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = out, out
	err := cli.Run(t.Context(), []string{"apply", "--dry-run", "--build", "--file", file})
	os.Stdout, os.Stderr = stdout, stderr
	must(out.Seek(0, io.SeekStart))
	printed := string(must(io.ReadAll(out)))
	ok(t, out.Close())
	if err != nil || warning.MatchString(printed) {
		return fmt.Errorf("the dry run gave the error %v, and printed:\n%s", err, printed)
	}
	return nil
}

// dryRunSnippet makes a whole file of a snippet. One that is indented holds keys of a service, and any other holds
// keys of the top level.
func dryRunSnippet(t *testing.T, text string) error {
	const service = "services:\n  scout:\n    image: example/scout\n    volumes: [/data]\n"
	if strings.HasPrefix(text, " ") || !strings.Contains(text, "services:\n") {
		text = service + text
	}
	file := filepath.Join(t.TempDir(), "compose.yaml")
	ok(t, os.WriteFile(file, []byte(text), 0o600))
	return dryRun(t, file)
}

func TestEveryExamplePassesADryRun(t *testing.T) {
	useServer(t)
	examples := files("examples/compose.yaml", "examples/*/compose.yaml")
	if len(examples) == 0 {
		t.Fatal("no example was found")
	}
	for _, name := range examples {
		t.Run(name, func(t *testing.T) { ok(t, dryRun(t, filepath.Join(root, name))) })
	}
}

func TestEveryYAMLSnippetPassesADryRun(t *testing.T) {
	useServer(t)
	found := false
	for _, page := range pages() {
		for _, b := range blocks(read(page)) {
			if b.language == "yaml" || b.language == "yml" {
				found = true
				t.Run(fmt.Sprint(page, ":", b.line), func(t *testing.T) { ok(t, dryRunSnippet(t, b.text)) })
			}
		}
	}
	if !found {
		t.Fatal("no snippet was found")
	}
}

func TestAFaultySnippetIsFound(t *testing.T) {
	useServer(t)
	for text, want := range map[string]string{
		"    x-drover: {bussy: [work]}\n":                          "bussy",
		"    attach: true\n":                                       "ignored",
		"x-drover-project:\n  defaults: {probe_every: 1m}\n":       "probe",
		"services:\n  scout: {image: scout, restart: sometimes}\n": "sometimes",
	} {
		if err := dryRunSnippet(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

var (
	span = regexp.MustCompile("`[^`\n]+`")
	// call matches the word drover where a shell would run it, and what follows up to the end of that command.
	call = regexp.MustCompile("(?m)(?:^|[`(]|\\$ |; |\\| |-- |sudo |/run/drover/|/usr/bin/)drover ([a-z][^`|;#)<>&\n]*)")
)

// unknownWords lists the commands and flags that a page shows, and that drover lacks.
func unknownWords(page string) (problems []string) {
	texts := span.FindAllString(fenced.ReplaceAllString(page, ""), -1)
	for _, b := range blocks(page) {
		for line := range strings.Lines(b.text) {
			if b.language == "sh" || b.language == "yaml" || strings.HasPrefix(line, "$ ") {
				line, _, _ = strings.Cut(line, "#")
				texts = append(texts, line)
			}
		}
	}
	drover := cli.Command()
	drover.InitDefaultCompletionCmd()
	quoted := regexp.MustCompile(`'[^']*'`)
	for _, match := range call.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		own, _, _ := strings.Cut(quoted.ReplaceAllString(match[1], "TEXT"), " -- ")
		cmd, words, err := drover.Find(strings.Fields(own))
		if err == nil {
			cmd.InitDefaultHelpFlag()
			err = cmd.ParseFlags(words)
		}
		if err == nil && cmd.HasSubCommands() {
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err != nil && strings.Contains(err.Error(), "unknown") { // a placeholder may stand for a flag's value
			problems = append(problems, fmt.Sprintf("`drover %s`: %v", match[1], err))
		}
	}
	return problems
}

func TestEveryCommandAndFlagInTheDocsExists(t *testing.T) {
	for _, page := range pages() {
		for _, problem := range unknownWords(read(page)) {
			t.Errorf("%s: %s", page, problem)
		}
	}
	if got := unknownWords("`drover pss`, `drover lock take KEY`, `drover ps -p lab`\n```sh\ndrover ps --wide\n```\n"); len(got) != 3 {
		t.Errorf("of three mistakes, it finds %q", got)
	}
}
