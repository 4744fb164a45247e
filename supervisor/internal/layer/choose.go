package layer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
)

// DefaultLimit is how much is kept of a container, unless `checkpoint.max_size` says otherwise.
const DefaultLimit = 1 << 30

// passing is what no one would want back, as patterns of `checkpoint.exclude`.
var passing = []string{
	"/tmp", "/var/tmp", "/run", "/var/run", "/var/lock", "/var/cache", "/var/lib/apt/lists",
	".cache", ".npm", "__pycache__", "*.pyc", "*.pid", "*.sock",
}

// programs are the folders that are kept last, since what is installed there can be installed again.
var programs = []string{"/usr", "/lib", "/lib64", "/bin", "/sbin"}

// Worth returns those of a container's changed paths that are worth keeping, in the order in which they are kept.
// specs are those that it may have been made from, the present one first.
func Worth(changed []string, specs ...spec.Spec) []string {
	isPassing, isExcluded := tree.Excluder(slices.Concat(passing, specs[0].Known().Models)), tree.Excluder(settingsOf(specs[0]).Exclude)
	copied := CopiedIn(specs...)
	worth := slices.DeleteFunc(slices.Clone(changed), func(p string) bool { return copied[p] || isPassing(p) || isExcluded(p) })
	rank := func(p string) int {
		return slices.IndexFunc(programs, func(folder string) bool { return Within(p, folder) })
	}
	slices.SortFunc(worth, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	return worth
}

// CopiedIn returns the configs and secrets, which each new container gets afresh. An old one may have been revoked.
func CopiedIn(specs ...spec.Spec) map[string]bool {
	targets := map[string]bool{}
	for _, s := range specs {
		for _, file := range slices.Concat(s.Configs, s.Secrets) {
			targets[path.Clean(file.Target)] = true
		}
	}
	return targets
}

func settingsOf(s spec.Spec) spec.Checkpoint {
	return *cmp.Or(s.Settings.Checkpoint, &spec.Checkpoint{})
}

// Limit returns how many bytes are kept of one of an agent's containers.
func Limit(s spec.Spec) int64 { return cmp.Or(int64(settingsOf(s).MaxSize), DefaultLimit) }

// Within reports whether a path is that folder, or under it.
func Within(p, folder string) bool {
	return p == folder || strings.HasPrefix(p, strings.TrimSuffix(folder, "/")+"/")
}

// ListOf names some of those paths, for a note.
func ListOf(paths []string) string {
	return checkpoints.ListOf(tree.Paths{Count: int64(len(paths)), List: paths})
}
