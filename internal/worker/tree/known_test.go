package tree

import (
	"path"
	"strings"
	"testing"

	"github.com/drover/drover/internal/spec/known"
)

// Wherever a known agent's data is mounted, its patterns leave out its sessions and nothing beside them.
func TestKnownImagesExcludeTheirSessions(t *testing.T) {
	for _, image := range known.All() {
		for _, pattern := range image.NeverRewind {
			session := strings.ReplaceAll(pattern, "*", "work")
			for _, mount := range []string{path.Dir(image.Data[0]), image.Data[0], path.Dir(session)} {
				s, err := newScope(Source{Target: mount}, image.NeverRewind)
				if err != nil {
					t.Fatal(err)
				}
				for file, want := range map[string]bool{
					session:                 false,
					session + "/creds.json": false,
					session + ".yaml":       true,
					path.Join(path.Dir(session), "skills", path.Base(session)): true,
				} {
					if names, _ := namesUnder(mount, file); s.covers(names, false) != want {
						t.Errorf("%s, with a mount at %s: covers %s is not %v", image.Name, mount, file, want)
					}
				}
			}
			if !ExcludesMount(image.NeverRewind, Source{Target: session}, true) || ExcludesMount(image.NeverRewind, Source{Target: image.Data[0]}, true) {
				t.Errorf("%s: %s must leave out a mount of its own, and not the one of the data", image.Name, pattern)
			}
		}
	}
}
