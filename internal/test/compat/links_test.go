package compat

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchors returns the anchors that GitHub gives a page's headings.
func anchors(page string) map[string]bool {
	all := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		words := notInAnchor.ReplaceAllString(link.ReplaceAllString(strings.ToLower(match[1]), ""), "")
		first := strings.ReplaceAll(words, " ", "-")
		anchor := first
		for n := 1; all[anchor]; n++ {
			anchor = fmt.Sprint(first, "-", n)
		}
		all[anchor] = true
	}
	return all
}

// brokenLinks lists the relative links in a tree's Markdown files that lead to no file, or to no heading.
func brokenLinks(t *testing.T, tree fs.FS) (problems []string) {
	pages := map[string]string{}
	ok(t, fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if name == "dist" { // a release's build
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		pages[name] = codeBlock.ReplaceAllString(string(text), "")
		return err
	}))
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(page, ""), -1) {
			if strings.Contains(match[1], ":") { // another site
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(tree, target); err != nil {
				problems = append(problems, fmt.Sprintf("%s links to %s: no such file", name, match[1]))
			} else if anchor != "" && !anchors(pages[target])[anchor] {
				problems = append(problems, fmt.Sprintf("%s links to %s: no such heading", name, match[1]))
			}
		}
	}
	return problems
}

func TestEveryLinkInTheDocsResolves(t *testing.T) {
	for _, problem := range brokenLinks(t, os.DirFS("../../..")) {
		t.Error(problem)
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	const other = "# 1. drover's `x-drover`\n```sh\n# comment\n```\n## Limits\n## Limits\n"
	for page, want := range map[string]string{
		"# Top\n[a](#top) [b](../docs) [c](b.md#1-drovers-x-drover) [d](b.md#limits-1) [e](https://example.com) `[f](gone)`": "",
		"[a](gone.md)":      "no such file",
		"[a](#limits)":      "no such heading",
		"[a](b.md#comment)": "no such heading",
	} {
		wantProblem(t, brokenLinks(t, fstest.MapFS{"docs/a.md": {Data: []byte(page)}, "docs/b.md": {Data: []byte(other)}}), want)
	}
}
