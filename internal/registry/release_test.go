package registry

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestNewerTakesOnlyLaterTagsOfTheSameShape(t *testing.T) {
	for _, c := range []struct{ why, present, tags, want string }{
		{"numbers, not text", "1.4.2", "1.4.10 1.4.9 1.4.2 1.4.1 1.10.0 2.0.0 0.9.9", "2.0.0:major 1.10.0:minor 1.4.10:patch 1.4.9:patch"},
		{"other shapes", "1.4.2", "1.4.3-rc1 1.4.3-2 v1.4.3 1.5 2 1.4.3.1 latest", ""},
		{"a prefix", "v1.4.2", "1.4.3 v1.4.3 V1.4.4", "v1.4.3:patch"},
		{"a prefix with digits", "python3.12-v1.4.2", "python3.13-v1.4.2 python3.12-v1.5.0", "python3.12-v1.5.0:minor"},
		{"a variant", "7.2-alpine3.20", "7.2-alpine3.21 7.4-alpine3.20 7.4-alpine 7.4-rc1-alpine3.20 7.2.5-alpine3.20", "7.4-alpine3.20:minor"},
		{"a variant with more numbers", "16-alpine3.20", "16-alpine3.21 17-alpine3.20", "17-alpine3.20:major"},
		{"a pre-release", "2.0.0-rc1", "2.0.0 2.0.0-rc2", ""},
		{"two numbers", "7.2", "7.2.1 7.4 8.0", "8.0:major 7.4:minor"},
		{"one number", "7", "6 8 10 7.2", "10:major 8:major"},
		{"four numbers", "1.2.3.4", "1.2.3.5 1.2.4.0", "1.2.4.0:patch 1.2.3.5:patch"},
		{"a build number", "server-b999", "server-b1000 b1001", "server-b1000:major"},
		{"leading zeros", "24.04", "24.4 24.10 24.010 25.04 24.00", "25.04:major 24.010:minor"},
		{"two spellings", "2026.9.3", "2026.09.4 2026.9.4", "2026.9.4:patch"},
		{"beyond 64 bits", "1.99999999999999999999", "1.100000000000000000000 1.99999999999999999998", "1.100000000000000000000:minor"},
		{"zero", "0.0.0", "0.0.1 0.1.0 00.0.0", "0.1.0:minor 0.0.1:patch"},
		{"dates", "20260903", "20261001 20251231", "20261001:major"},
		{"dates with dashes", "2026-09-03", "2026-09-10 2026-10-01 2026.11.01", "2026-10-01:minor 2026-09-10:patch"},
		{"a date beside versions", "3", "4 20260903", "4:major"},
		{"a year beside versions", "1.4.2", "2021.12.16", ""},
		{"a correction", "2026.9.3", "2026.9.3-2 2026.9.3-10 2026.9.3-beta.1 2026.9.4 2026.9.4-2-slim", "2026.9.4:patch 2026.9.3-10:patch 2026.9.3-2:patch"},
		{"after a correction", "2026.9.3-2-slim", "2026.9.3-slim 2026.9.3-3-slim 2026.10.1-slim", "2026.10.1-slim:minor 2026.9.3-3-slim:patch"},
		{"no version", "latest", "1.0.0 stable", ""},
		{"commits", "sha-1234567", "sha-2345678", ""},
		{"bare commits", "123456a", "234567a", ""},
	} {
		var got []string
		for _, r := range Newer(c.present, strings.Fields(c.tags), Major) {
			got = append(got, r.Tag+":"+string(r.Step))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: after %s come %v, want %s", c.why, c.present, got, c.want)
		}
	}
}

func TestNewerAgreesWithComparingIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var all [][]int
	for n := 12*12*12 - 1; n >= 0; n -= 1 + random.IntN(20) { // newest first
		all = append(all, []int{n / 144, n / 12 % 12, n % 12})
	}
	spell := func(v []int) string { return fmt.Sprintf("v%d.%d.%d-slim", v[0], v[1], v[2]) }
	var tags []string
	for _, at := range random.Perm(len(all)) {
		tags = append(tags, spell(all[at]))
	}
	for range 20 {
		at := random.IntN(len(all))
		for within, fixed := range map[Step]int{Patch: 2, Minor: 1, Major: 0} {
			var got, want []string
			for _, v := range all[:at] {
				if slices.Equal(v[:fixed], all[at][:fixed]) {
					want = append(want, spell(v))
				}
			}
			for _, r := range Newer(spell(all[at]), tags, within) {
				got = append(got, r.Tag)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("within %s of %v: got %v, want %v", within, all[at], got, want)
			}
		}
	}
}

func TestNewestOfEachStep(t *testing.T) {
	tags := []string{"1.4.3", "1.4.4", "2.0.0", "3.0.0"}
	releases := Newer("1.4.2", tags, Major)
	for step, want := range map[Step]string{Patch: "1.4.4", Minor: "", Major: "3.0.0"} {
		if got := Newest(releases, step); got != want {
			t.Errorf("the newest %s release is %q, want %q", step, got, want)
		}
	}
	if got := Newer("1.4.2", tags, ""); got != nil {
		t.Errorf("with no step to follow, got %v", got)
	}
}

func TestSplit(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]string{
		"redis:7.2":              "redis 7.2 true",
		"localhost:5000/a/b":     "localhost:5000/a/b latest true",
		"localhost:5000/a:5000":  "localhost:5000/a 5000 true",
		"docker.io/library/a:v1": "docker.io/library/a v1 true",
		"redis@" + digest:        "  false",
		"redis:7.2@" + digest:    "  false",
		digest:                   "  false",
		"Not A Name":             "  false",
	} {
		if repository, tag, ok := Split(image); fmt.Sprintf("%s %s %t", repository, tag, ok) != want {
			t.Errorf("%s gives %q, %q, %t; want %q", image, repository, tag, ok, want)
		}
	}
	if IsVersion("latest") || !IsVersion("7") {
		t.Error("7 is a version, and latest is none")
	}
}
