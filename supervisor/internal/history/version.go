package history

import (
	"cmp"
	"strings"

	"github.com/distribution/reference"

	"github.com/drover/drover/supervisor/internal/roster"
)

// Versions names two revisions by the plainest thing that tells their images apart: the tag, the image's own
// version label, or a short digest. from is empty without a revision before.
func Versions(before *roster.Revision, after roster.Revision) (from, to string) {
	if before == nil {
		return "", plainest(after)
	}
	repoBefore, tagBefore := split(before.Spec.Image)
	repoAfter, tagAfter := split(after.Spec.Image)
	switch {
	case before.Image == after.Image && tagBefore == tagAfter:
		return plainest(*before), plainest(after)
	case repoBefore != repoAfter && repoBefore != "":
		return before.Spec.Image, after.Spec.Image
	case tagBefore != tagAfter && tagBefore != "" && tagAfter != "":
		return tagBefore, tagAfter
	case before.Version != after.Version:
		return cmp.Or(before.Version, shortDigest(*before)), cmp.Or(after.Version, shortDigest(after))
	}
	return shortDigest(*before), shortDigest(after)
}

// plainest prefers a tag only if it holds a number: "latest" names no version.
func plainest(r roster.Revision) string {
	if _, tag := split(r.Spec.Image); strings.ContainsAny(tag, "0123456789") {
		return tag
	}
	return cmp.Or(r.Version, shortDigest(r))
}

// split gives no tag for a reference that is only a digest.
func split(image string) (repository, tag string) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", ""
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	return named.Name(), tag
}

func digestOf(r roster.Revision) string {
	_, digest, _ := strings.Cut(r.Digest, "@")
	return digest
}

func shortDigest(r roster.Revision) string {
	_, hex, _ := strings.Cut(cmp.Or(digestOf(r), r.Image), ":")
	return hex[:min(len(hex), 12)]
}
