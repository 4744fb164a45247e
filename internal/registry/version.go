package registry

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// version is a tag, taken apart. Its numbers are text without leading zeros, so they may have any length.
type version struct {
	tag            string
	prefix, suffix string // with commitMark for each commit, and without the next two
	correction     string // a later build of the same numbers
	stage, attempt string // of a pre-release: rc and 2, for 2.0.0-rc2
	numbers        []string
	dashed, padded bool
}

const (
	commitMark = "*" // no tag has this character
	// A day, with or without its time, or the seconds since 1970.
	stampPattern   = `(?:20\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d\d){0,3}|1[5-9]\d{8})`
	numbersPattern = `(\d+(?:\.\d+)*)`
)

var (
	// The first of these that matches finds a tag's numbers. Those that begin a word come before those inside one, so the
	// version of python3.12-v1.4.2 is 1.4.2. That of b4567 is 4567.
	versionForms = []*regexp.Regexp{
		regexp.MustCompile(`^(\D*)(\d{4}-\d\d-\d\d(?:T\d\d-\d\d-\d\d|\b))(.*)$`),
		regexp.MustCompile(`^((?:.*?[-_])??[vV]?)` + numbersPattern + `(.*)$`),
		regexp.MustCompile(`^(\D*)` + numbersPattern + `(.*)$`),
	}
	digits = regexp.MustCompile(`\d+`)
	word   = regexp.MustCompile(`[^-_]+`)
	commit = regexp.MustCompile(`^g?[0-9a-f]{7,}$`)
	stamp  = regexp.MustCompile(`^` + stampPattern + `$`)
	year   = regexp.MustCompile(`^20\d\d$`)

	// After a version that begins with a year, as in 2026.9.3-2, a small number is a later correction.
	correction = regexp.MustCompile(`^-(\d\d?)($|-.*)`)
	// Packagers count their builds, as in 1.4.2-r3 and 1.4.2-ls120, or date them.
	build      = regexp.MustCompile(`^(.*-(?:r|ls))(\d+)$|^(.*-)(` + stampPattern + `)$`)
	prerelease = regexp.MustCompile(`^(?:-?(alpha|beta|rc)[.-]?|(a|b))(\d+)($|-.*)`)
	// Other ends of a tag that mean a build from before its version.
	unfinished = regexp.MustCompile(`(?i)^[-.]?(alpha|beta|rc|dev|pre|nightly|snapshot|canary|next)`)
	// The number of a pull request is no version.
	pullRequest = regexp.MustCompile(`(?i)(^|[-_])(pr|mr|pull)[-_]?$`)
)

// withoutCommits puts commitMark in the place of each commit's hash. A hash has no order, even if it happens to be all digits.
func withoutCommits(tag string) string {
	return word.ReplaceAllStringFunc(tag, func(w string) string {
		dot := strings.LastIndex(w, ".") + 1
		before, last := w[:dot], w[dot:]
		endsVersion := digits.MatchString(before) && digits.FindString(last) == last // as in 1.2.1234567
		if commit.MatchString(last) && !stamp.MatchString(last) && !endsVersion {
			return before + commitMark
		}
		return w
	})
}

// outline returns a tag with # for each number, and those numbers.
func outline(tag string) (form string, numbers []string) {
	return digits.ReplaceAllStringFunc(withoutCommits(tag), func(number string) string {
		numbers = append(numbers, strings.TrimLeft(number, "0"))
		return "#"
	}), numbers
}

func parseVersion(tag string) (version, bool) {
	text := withoutCommits(tag)
	form := slices.IndexFunc(versionForms, func(form *regexp.Regexp) bool { return form.MatchString(text) })
	if form < 0 || strings.HasPrefix(text, "sha256-") { // the signature of an image
		return version{}, false
	}
	parts := versionForms[form].FindStringSubmatch(text)
	if strings.Contains(parts[1], commitMark) && !stamp.MatchString(parts[2]) { // the 12 of sha-4f1f6b8-cuda12
		return version{}, false
	}
	if pullRequest.MatchString(parts[1]) {
		return version{}, false
	}
	v := version{tag: tag, prefix: parts[1], suffix: parts[3], dashed: strings.Contains(parts[2], "-")}
	for _, number := range digits.FindAllString(parts[2], -1) {
		v.padded = v.padded || len(number) > 1 && number[0] == '0'
		v.numbers = append(v.numbers, strings.TrimLeft(number, "0"))
	}
	if early := prerelease.FindStringSubmatch(v.suffix); early != nil {
		v.stage, v.attempt, v.suffix = early[1]+early[2], strings.TrimLeft(early[3], "0"), early[4]
	}
	if later := correction.FindStringSubmatch(v.suffix); later != nil && v.dated() && len(v.numbers) == 3 {
		v.correction, v.suffix = later[1], later[2]
	} else if v.dated() && len(v.numbers) == 4 {
		v.correction, v.numbers = v.numbers[3], v.numbers[:3]
	} else if later := build.FindStringSubmatch(v.suffix); later != nil {
		v.correction, v.suffix = later[2]+later[4], later[1]+later[3]
	}
	v.correction = strings.TrimLeft(v.correction, "0")
	return v, true
}

// dated reports whether the version is a date. A year alone, as in 2022-latest, names an edition.
func (v version) dated() bool {
	return stamp.MatchString(v.numbers[0]) || len(v.numbers) > 1 && year.MatchString(v.numbers[0])
}

// follows reports whether v is a later release of the same shape. A pre-release follows only another of its own version.
func (v version) follows(from version) bool {
	return v.numberedLike(from) && v.suffix == from.suffix && len(v.numbers) == len(from.numbers) && v.compare(from) > 0 &&
		(v.stage == "" || slices.Equal(v.numbers, from.numbers))
}

// mayFollow reports whether v may be a later release in another shape: the project has added or dropped its v, no longer
// builds that variant, or has finished that version.
func (v version) mayFollow(from version) bool {
	if v.stage != "" || v.suffix != "" && v.suffix != from.suffix || len(v.numbers) != len(from.numbers) {
		return false
	}
	v.prefix, from.prefix = strings.TrimRight(v.prefix, "vV"), strings.TrimRight(from.prefix, "vV")
	order := slices.CompareFunc(v.numbers, from.numbers, compareNumbers)
	return v.numberedLike(from) && (order > 0 || order == 0 && v.suffix == "" && unfinished.MatchString(from.suffix))
}

// numberedLike tells apart the dates by which many repositories tag builds beside their versions: 20260903 is no release of 7.
func (v version) numberedLike(other version) bool {
	length := len(v.numbers[0])
	return v.prefix == other.prefix && v.dashed == other.dashed && (length < 4 || length <= len(other.numbers[0])+1)
}

func (v version) compare(other version) int {
	const final = "z" // after alpha, beta and rc
	return cmp.Or(slices.CompareFunc(v.numbers, other.numbers, compareNumbers), strings.Compare(cmp.Or(v.stage, final), cmp.Or(other.stage, final)),
		compareNumbers(v.attempt, other.attempt), compareNumbers(v.correction, other.correction))
}

func compareNumbers(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// stepFrom is for two versions of one shape. A new year promises no more change than a new month.
func (v version) stepFrom(from version) Step {
	switch {
	case v.numbers[0] != from.numbers[0] && (!v.dated() || !from.dated()):
		return Major
	case v.numbers[0] != from.numbers[0], len(v.numbers) > 1 && v.numbers[1] != from.numbers[1]:
		return Minor
	}
	return Patch
}
