package known

import (
	"regexp"
	"slices"
	"strings"
)

// Release is what an image tells of its version.
type Release struct {
	Tag    string
	Env    []string // "NAME=value"
	Labels map[string]string
}

const versionLabel = "org.opencontainers.image.version"

var (
	version    = regexp.MustCompile(`(?:^|[-_ ])(?:v|pg)?(\d+(?:\.\d+)*)(?:$|[-+_~ ])`)
	year       = regexp.MustCompile(`^20\d\d$`)
	ubuntuBase = regexp.MustCompile(`^\d\d\.(04|10)$`) // an image inherits the label from its base
)

// Crosses returns the major versions of two releases of a database, and whether they differ. It goes by the first thing in
// which both tell a version: the entry's variables and labels, the standard label, or the tag.
func (i Image) Crosses(from, to Release) (was, now string, crosses bool) {
	if i.Kind != Database {
		return "", "", false
	}
	for _, source := range slices.Concat(i.Version, []string{versionLabel, ""}) {
		a, b := numbers(from.says(source)), numbers(to.says(source))
		parts := min(max(i.MajorParts, 1), len(a), len(b))
		if parts == 0 {
			continue
		}
		was, now = strings.Join(a[:parts], "."), strings.Join(b[:parts], ".")
		areDates := year.MatchString(a[0]) && year.MatchString(b[0])
		return was, now, was != now && !areDates
	}
	return "", "", false
}

// says returns a variable or a label or, for no name, the tag.
func (r Release) says(name string) string {
	if name == "" {
		return r.Tag
	}
	for _, variable := range r.Env {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	if name == versionLabel && ubuntuBase.MatchString(r.Labels[name]) {
		return ""
	}
	return r.Labels[name]
}

// numbers returns those of the first version in a text, such as "v1.35.1" or "neo4j-community-5.26.0-unix.tar.gz".
func numbers(text string) []string {
	if found := version.FindStringSubmatch(text); found != nil && !strings.HasPrefix(text, "RELEASE.") { // MinIO has only dates
		return strings.Split(found[1], ".")
	}
	return nil
}

// Variables returns the names of the variables that it sets.
func (r Release) Variables() (names []string) {
	for _, variable := range r.Env {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return names
}
