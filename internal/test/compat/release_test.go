// Package compat checks that what each release offered is still offered: its HTTP API, and its commands and flags.
// Each release has a folder in testdata, which is never edited.
// It also checks that the links between the docs resolve.
package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var record = flag.String("record", "", "first write testdata/`RELEASE` from this tree")

// againstEachRelease calls check with one file of each release. With -record it first adds current as a release's.
func againstEachRelease(t *testing.T, file, current string, check func(released string) (problems []string)) {
	t.Helper()
	if *record != "" {
		dir := filepath.Join("testdata", *record)
		ok(t, os.MkdirAll(dir, 0o755))
		out, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		ok(t, err)
		_, err = out.WriteString(current)
		ok(t, err)
		ok(t, out.Close())
	}
	releases, err := os.ReadDir("testdata")
	ok(t, err)
	for _, release := range releases {
		released, err := os.ReadFile(filepath.Join("testdata", release.Name(), file))
		ok(t, err)
		for _, problem := range check(string(released)) {
			t.Errorf("since release %s: %s", release.Name(), problem)
		}
	}
}

// asFile sorts facts and puts each on a line.
func asFile(facts []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(facts))), "\n") + "\n"
}

// missing lists the lines of a release's file that are not among facts.
func missing(released string, facts []string) (problems []string) {
	for line := range strings.Lines(released) {
		if line = strings.TrimSpace(line); !slices.Contains(facts, line) {
			problems = append(problems, "gone or changed: "+line)
		}
	}
	return problems
}

// wantProblem fails the test unless a problem holds the phrase or, for an empty phrase, there is none.
func wantProblem(t *testing.T, problems []string, phrase string) {
	t.Helper()
	if all := strings.Join(problems, "\n"); (all == "") != (phrase == "") || !strings.Contains(all, phrase) {
		t.Errorf("the problems are %q, want %q", problems, phrase)
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
