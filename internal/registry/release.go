// Package registry finds an image's newer releases, and tells whether a tag has moved. It pulls nothing.
package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Step is how far a release is from the present one.
type Step string

// The steps, from the smallest. 7.2 has no patch releases and 7 has only major ones: such tags move instead.
const (
	Patch Step = "patch" // the first two numbers stay
	Minor Step = "minor" // the first number stays, or is part of a date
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

// Uncompared says why there may be a newer image than present although Newer finds none. It is empty if there is no
// sign of one.
func Uncompared(present string, tags []string) string {
	from, ok := parseVersion(present)
	if !ok {
		if withoutCommits(present) != present {
			return "the tag " + present + " names a commit, and commits have no order"
		}
		return ""
	}
	form, numbers := outline(present)
	alike := ""
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		otherForm, others := outline(tag)
		order := slices.CompareFunc(others, numbers, compareNumbers)
		if otherForm == form && tag != present && (order > 0 || order == 0 && strings.Contains(form, commitMark)) {
			alike, numbers = tag, others
		}
	}
	var newest version
	for _, tag := range tags {
		if v, ok := parseVersion(tag); ok && v.mayFollow(from) && v.compare(newest) > 0 {
			newest = v
		}
	}
	if alike = cmp.Or(alike, newest.tag); alike == "" {
		return ""
	}
	return "drover cannot tell whether " + alike + " is a later release of " + present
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
