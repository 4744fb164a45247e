package registry

import (
	"cmp"
	"slices"
	"strings"
)

// Some projects give their betas plain numbers. Only the tag `stable` or `latest` tells which release is meant for use.

// StableTags returns the tags that may say which release is stable for an agent on present, the most telling first,
// and the versions that may share an image with one of them, newest first.
func StableTags(present string, tags []string) (channels, versions []string) {
	from, ok := parseVersion(present)
	if !ok {
		return nil, nil
	}
	for _, name := range slices.Compact([]string{"stable" + from.suffix, "stable", "latest" + from.suffix, "latest"}) {
		if slices.Contains(tags, name) {
			channels = append(channels, name)
		}
	}
	var found []version
	for _, tag := range tags {
		v, ok := parseVersion(tag)
		if ok && v.numberedLike(from) && (v.suffix == from.suffix || v.suffix == "") && len(v.numbers) >= len(from.numbers) && v.stage == "" {
			found = append(found, v)
		}
	}
	slices.SortFunc(found, func(a, b version) int { return cmp.Or(b.compare(a), strings.Compare(a.tag, b.tag)) })
	for _, v := range found {
		versions = append(versions, v.tag)
	}
	return channels, versions
}

// UpTo parts Newer's releases into those up to the stable one, which is one of StableTags' versions, and those above it.
func UpTo(stable string, releases []Release) (upTo, above []Release) {
	limit, _ := parseVersion(stable)
	for _, release := range releases {
		v, _ := parseVersion(release.Tag)
		order := v.compare(limit)
		if v.suffix != limit.suffix { // each variant counts its own corrections
			order = slices.CompareFunc(v.numbers, limit.numbers, compareNumbers)
		} else if order == 0 && strings.Contains(v.suffix, commitMark) { // of one version's commits, only this one is known to be good
			release.Tag = stable
		}
		if order > 0 {
			above = append(above, release)
		} else {
			upTo = append(upTo, release)
		}
	}
	return upTo, above
}
