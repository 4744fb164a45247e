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
		{"a pre-release", "2.0.0-rc1", "1.9.0 2.0.0 2.0.0-rc2 2.0.0-beta.3 2.1.0-rc1 2.1.0", "2.1.0:minor 2.0.0:patch 2.0.0-rc2:patch"},
		{"a pre-release as Python writes it", "2026.12.0b3", "2026.12.0a9 2026.12.0b4 2026.12.0 2027.1.0b3", "2026.12.0:patch 2026.12.0b4:patch"},
		{"commits after a dot", "main.1234567", "main.7654321", ""},
		{"a version with its commit after a dot", "1.2.3.4f1f6b8", "1.2.3.5f1f6b8 1.2.4.0a1b2c3", "1.2.4.0a1b2c3:patch"},
		{"pull requests", "pr-120", "pr-121", ""},
		{"a line of betas", "1.0-beta", "1.1-beta 1.1", "1.1-beta:minor"},
		{"two numbers", "7.2", "7.2.1 7.4 8.0", "8.0:major 7.4:minor"},
		{"one number", "7", "6 8 10 7.2", "10:major 8:major"},
		{"four numbers", "1.2.3.4", "1.2.3.5 1.2.4.0", "1.2.4.0:patch 1.2.3.5:patch"},
		{"a build number", "server-b999", "server-b1000 b1001", "server-b1000:major"},
		{"leading zeros", "24.04", "24.4 24.10 24.010 25.04 24.00", "25.04:major 24.010:minor"},
		{"two spellings", "2026.9.3", "2026.09.4 2026.9.4", "2026.9.4:patch"},
		{"beyond 64 bits", "1.99999999999999999999", "1.100000000000000000000 1.99999999999999999998", "1.100000000000000000000:minor"},
		{"zero", "0.0.0", "0.0.1 0.1.0 00.0.0", "0.1.0:minor 0.0.1:patch"},
		{"dates", "20260903", "20261001 20251231", "20261001:minor"},
		{"New Year", "2026.12.1", "2026.12.2 2027.1.0 2027.12.1", "2027.12.1:minor 2027.1.0:minor 2026.12.2:patch"},
		{"an edition named for a year", "2022-latest", "2025-latest", "2025-latest:major"},
		{"a time", "RELEASE.2025-04-22T22-12-26Z", "RELEASE.2025-04-22T23-00-00Z RELEASE.2026-01-02T01-00-00Z RELEASE.2026-01-02T01-00-00Z-cpuv1",
			"RELEASE.2026-01-02T01-00-00Z:minor RELEASE.2025-04-22T23-00-00Z:patch"},
		{"a fourth number as a correction", "v2026.8.16", "v2026.8.16.2 v2026.8.19", "v2026.8.19:patch v2026.8.16.2:patch"},
		{"after a fourth number", "v2026.8.16.2", "v2026.8.16 v2026.8.19", "v2026.8.19:patch"},
		{"a version with its commit", "2026.10.1-4f1f6b8", "2026.10.1-fffffff 2026.10.2-1234567 2026.11.3-0a1b2c3d4 2026.12.1", "2026.11.3-0a1b2c3d4:minor 2026.10.2-1234567:patch"},
		{"a packager's count", "1.4.2-ls99", "1.4.2-ls100 1.5.0-ls101 1.6.0 1.6.0-r1", "1.5.0-ls101:minor 1.4.2-ls100:patch"},
		{"a date of building", "1.4.2-20260903", "1.4.2-20261001 1.4.3-20260101", "1.4.3-20260101:patch 1.4.2-20261001:patch"},
		{"commits of digits alone", "main-1234567", "main-2345678 main-7654321", ""},
		{"a commit beside build numbers", "main-999999", "main-1234567", ""},
		{"commits in the middle", "my-branch-1234567-slim", "my-branch-2345678-slim", ""},
		{"a commit's variants", "sha-4f1f6b8-cuda12", "sha-0a0a0a0-cuda13", ""},
		{"seconds since 1970", "main-1790000000", "main-1790000500", "main-1790000500:minor"},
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

func TestUncomparedSaysWhenNoNewerReleaseIsNotTheWholeTruth(t *testing.T) {
	for _, c := range []struct{ present, tags, want string }{
		{"1.4.2", "1.4.1 1.4.2 1.5.0-rc1 1.5 latest sha-1234567", ""},
		{"latest", "1.0.0", ""},
		{"7.2-alpine3.20", "7.2-alpine3.19 7.0-alpine3.22", ""},
		{"main-1234567", "", "names a commit"},
		{"sha-abcdef0", "", "names a commit"},
		{"7.2-alpine3.20", "7.2-alpine3.21 7.4-alpine3.21", "whether 7.4-alpine3.21 is"},
		{"2026.10.1-4f1f6b8", "2026.9.1-aaaaaa1 2026.10.1-4f1f6b8 2026.10.1-0b0b0b0", "whether 2026.10.1-0b0b0b0 is"},
		{"v1.4.2", "1.4.2 1.4.1", ""},
		{"v1.4.2", "1.10.0 1.5.0", "whether 1.10.0 is"},
		{"1.4.2-bullseye", "1.4.2 1.4.2-bookworm 1.5.0-rc1", ""},
		{"1.4.2-bullseye", "1.5.0 1.5.0-bookworm", "whether 1.5.0 is"},
		{"2.0.0-preview.3", "2.0.0", "whether 2.0.0 is"},
		{"0.9.1", "2026.1.1", "whether 2026.1.1 is"},
	} {
		if got := Uncompared(c.present, strings.Fields(c.tags)); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s among %s: got %q, want %q", c.present, c.tags, got, c.want)
		}
	}
}

func TestTheStableReleaseIsLookedForAmongTheTagsThatCouldShareItsImage(t *testing.T) {
	tags := strings.Fields("latest stable stable-slim beta 2 2.1 2.2 2.1.0 2.2.5 2.1-slim 2.2-slim 2.3-slim 2.3-gpu 2.4.0-rc1 20260903.1")
	channels, versions := StableTags("2.1-slim", tags)
	if got, want := fmt.Sprint(channels, versions), "[stable-slim stable latest] [2.3-slim 2.2.5 2.2 2.2-slim 2.1.0 2.1 2.1-slim]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, c := range []struct{ present, tags, stable, want string }{
		{"2.1-slim", "2.2-slim 2.3-slim", "2.2.5", "[{2.2-slim minor}] [{2.3-slim minor}]"},
		{"2.3.0", "2.3.1", "2.2.5", "[] [{2.3.1 patch}]"},
		{"2026.7.1", "2026.7.2 2026.7.2-2", "2026.7.2", "[{2026.7.2 patch}] [{2026.7.2-2 patch}]"},
		{"2026.7.1-aaaaaa1", "2026.7.2-bbbbbb1 2026.7.2-cccccc1", "2026.7.2-cccccc1", "[{2026.7.2-cccccc1 patch}] []"},
	} {
		if got := fmt.Sprint(UpTo(c.stable, Newer(c.present, strings.Fields(c.tags), Major))); got != c.want {
			t.Errorf("from %s up to %s: got %s, want %s", c.present, c.stable, got, c.want)
		}
	}
}
