// Package registry finds an image's newer releases, and tells whether a tag has moved. It pulls nothing.
package registry

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Step is how far a release is from the present one.
type Step string

// The steps, from the smallest. 7.2 has no patch releases and 7 has only major ones: such tags move instead.
const (
	Patch Step = "patch" // the first two numbers stay
	Minor Step = "minor" // the first number stays
	Major Step = "major"
)

var steps = []Step{Patch, Minor, Major}

// Release is a tag that is newer than the present one.
type Release struct {
	Tag  string
	Step Step
}

// Newer returns the releases among tags that are at most one such step from present, newest first.
// A release has the same prefix, suffix and count of numbers, so 7.2-alpine3.20 is followed by 7.4-alpine3.20
// and never by 7.4-rc1-alpine3.20 or 7.2-alpine3.21. A tag that is no version has none, and nor has an unknown step.
func Newer(present string, tags []string, within Step) []Release {
	from, ok := parseVersion(present)
	if !ok {
		return nil
	}
	var found []version
	for _, tag := range tags {
		if v, ok := parseVersion(tag); ok && v.follows(from) && slices.Index(steps, v.stepFrom(from)) <= slices.Index(steps, within) {
			found = append(found, v)
		}
	}
	// Of two spellings of one version, such as 2026.09.1 and 2026.9.1, the one padded like the present tag stays.
	unlike := func(v version) int {
		if v.padded == from.padded {
			return 0
		}
		return 1
	}
	slices.SortFunc(found, func(a, b version) int {
		return cmp.Or(b.compare(a), unlike(a)-unlike(b), strings.Compare(a.tag, b.tag))
	})
	var releases []Release
	for _, v := range slices.CompactFunc(found, func(a, b version) bool { return a.compare(b) == 0 }) {
		releases = append(releases, Release{v.tag, v.stepFrom(from)})
	}
	return releases
}

// Newest returns the first tag of exactly that step among Newer's releases, or "".
func Newest(releases []Release, step Step) string {
	if at := slices.IndexFunc(releases, func(r Release) bool { return r.Step == step }); at >= 0 {
		return releases[at].Tag
	}
	return ""
}

// IsVersion reports whether a tag can have releases. For one that cannot, such as latest, no list is needed.
func IsVersion(tag string) bool {
	_, ok := parseVersion(tag)
	return ok
}

// Split returns an image's repository, as it was written, and its tag, which is latest if none is written.
// A reference with a digest names one image for ever, so it gives false, as does what is no reference.
func Split(image string) (repository, tag string, ok bool) {
	named, err := reference.ParseNormalizedNamed(image)
	if _, pinned := named.(reference.Digested); err != nil || pinned || strings.HasPrefix(image, "sha256:") {
		return "", "", false
	}
	if tagged, ok := named.(reference.Tagged); ok {
		return strings.TrimSuffix(image, ":"+tagged.Tag()), tagged.Tag(), true
	}
	return image, "latest", true
}

// version is a tag, taken apart. Its numbers are text without leading zeros, so they may have any length.
type version struct {
	tag            string
	prefix, suffix string
	numbers        []string
	correction     string
	dashed, padded bool
}

const numbersPattern = `(\d{4}-\d\d-\d\d\b|\d+(?:\.\d+)*)`

var (
	// Numbers that begin a word come first, so the version of python3.12-v1.4.2 is 1.4.2. That of b4567 is 4567.
	versionWord   = regexp.MustCompile(`^((?:.*?[-_])??[vV]?)` + numbersPattern + `(.*)$`)
	versionInWord = regexp.MustCompile(`^(\D*)` + numbersPattern + `(.*)$`)
	// A commit's hash has no order, even when it happens to be mostly digits.
	commitName = regexp.MustCompile(`^(?:sha|sha256|git|commit)[-_][0-9a-f]{7,}`)
	hexName    = regexp.MustCompile(`^(?:[a-z]+[-_])?([0-9a-f]{7,})$`)
	// After a version that begins with a year, as in 2026.9.3-2, a small number is a later correction.
	year       = regexp.MustCompile(`^20\d\d$`)
	correction = regexp.MustCompile(`^-(\d\d?)($|-.*)`)
)

func parseVersion(tag string) (version, bool) {
	if hex := hexName.FindStringSubmatch(tag); commitName.MatchString(tag) || hex != nil && strings.ContainsAny(hex[1], "abcdef") {
		return version{}, false
	}
	parts := versionWord.FindStringSubmatch(tag)
	if parts == nil {
		parts = versionInWord.FindStringSubmatch(tag)
	}
	if parts == nil {
		return version{}, false
	}
	v := version{tag: tag, prefix: parts[1], suffix: parts[3], dashed: strings.Contains(parts[2], "-")}
	for number := range strings.SplitSeq(strings.ReplaceAll(parts[2], "-", "."), ".") {
		v.padded = v.padded || len(number) > 1 && number[0] == '0'
		v.numbers = append(v.numbers, strings.TrimLeft(number, "0"))
	}
	if later := correction.FindStringSubmatch(v.suffix); later != nil && len(v.numbers) == 3 && year.MatchString(v.numbers[0]) {
		v.correction, v.suffix = strings.TrimLeft(later[1], "0"), later[2]
	}
	return v, true
}

// follows reports whether v is a later release of the same shape.
func (v version) follows(from version) bool {
	sameShape := v.prefix == from.prefix && v.suffix == from.suffix && v.dashed == from.dashed && len(v.numbers) == len(from.numbers)
	// Many repositories tag builds by date beside their versions, and 20260903 is no release of 7.
	digits := len(v.numbers[0])
	otherNumbering := digits >= 4 && digits > len(from.numbers[0])+1
	return sameShape && !otherNumbering && v.compare(from) > 0
}

func (v version) compare(other version) int {
	return cmp.Or(slices.CompareFunc(v.numbers, other.numbers, compareNumbers), compareNumbers(v.correction, other.correction))
}

func compareNumbers(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// stepFrom is for two versions of one shape.
func (v version) stepFrom(from version) Step {
	switch {
	case v.numbers[0] != from.numbers[0]:
		return Major
	case len(v.numbers) > 1 && v.numbers[1] != from.numbers[1]:
		return Minor
	}
	return Patch
}
