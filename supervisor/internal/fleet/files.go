package fleet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// A bind mount keeps the file that was there when the container started, so after a `mv` on the host the agent still
// reads the old one. The engine's ReadFile mounts afresh, and sees the new one. So drover knows which file the agent
// has only from a reading made earlier in the same life or, without one, from the file's date.

const (
	boundFileLimit = 1 << 20 // a larger file is known by its size and date
	notAFile       = "-"     // the fingerprint of a folder or a socket
)

// boundFiles is what an agent's read-only binds held in one life.
type boundFiles struct {
	Life         roster.Life       `json:"life"`
	Fingerprints map[string]string `json:"prints"` // by target
}

// fileCheck compares an agent's files with those on the host.
type fileCheck struct {
	life     roster.Life
	held     map[string]string // the fingerprints of the files that the agent has, where they are known
	replaced bool
	notes    []string
}

// checkFiles leaves out writable binds, since the agent's own writes would look like a replacement.
func (it *item) checkFiles() (check fileCheck) {
	r := it.run
	e, known := r.Roster.Get(it.Agent)
	if !known || !e.Running() {
		return check
	}
	binds := slices.DeleteFunc(e.Spec.Mounts(r.req.Specs...), func(m spec.Mounted) bool { return m.Kind != spec.KindBind || !m.ReadOnly })
	if len(binds) == 0 {
		return check
	}
	last := r.factsOf(it.Agent).Files
	check.life, check.held = e.Life(), map[string]string{}
	for _, m := range binds {
		was := last.Fingerprints[m.Target]
		if was != "" && last.Life == check.life {
			check.held[m.Target] = was
		}
		if check.held[m.Target] == notAFile {
			continue
		}
		file, err := r.Engine.ReadFile(r.Tasks.Context(), e.Named.ID, m.Target, boundFileLimit)
		if err != nil {
			it.Op.Log.Warn().Err(err).Str("agent", it.Agent).Msg("a mounted file cannot be read")
			check.notes = append(check.notes, "the host's file for "+m.Target+" cannot be read, so it is not known whether that has changed")
			continue
		}
		check.compare(m.Target, was, fingerprintOf(e, file), file.ModTime.After(e.Named.StartedAt) && !file.ModTime.After(time.Now()))
	}
	return check
}

// compare takes a file's last fingerprint, from any life, and its present one.
func (c *fileCheck) compare(target, was, now string, writtenSinceStart bool) {
	sameLife := c.held[target] != ""
	switch {
	case now == was || now == notAFile:
		c.held[target] = now
	case sameLife || writtenSinceStart:
		c.replaced = true
		c.notes = append(c.notes, "the host's file for "+target+" has changed since the agent started")
	default:
		c.held[target] = now
		if was != "" {
			c.notes = append(c.notes, "the host's file for "+target+" has changed, but is older than the agent's last start; "+
				"if it was moved into place after that, restart the agent")
		}
	}
}

func fingerprintOf(e roster.Entry, file engine.File) string {
	switch {
	case !file.Regular:
		return notAFile
	case file.Size > boundFileLimit:
		return fmt.Sprint(file.Size, " ", file.ModTime.UnixNano())
	}
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(e.ID), file.Data...)))
}

func (it *item) storeFiles(check fileCheck) {
	if check.held != nil {
		it.run.editFacts(it.Agent, func(known *facts) { known.Files = boundFiles{Life: check.life, Fingerprints: check.held} })
	}
}

// changeWithFiles runs the item's change. An apply that would leave the agent alone restarts it if one of its files
// has changed, and any run notes the files of an agent that it has started.
func (it *item) changeWithFiles() (result api.Change, err error) {
	r := it.run
	var check fileCheck
	if it.Spec != nil && it.Preview().Outcome == api.Unchanged {
		check = it.checkFiles()
		it.storeFiles(check)
	}
	if check.replaced {
		if err := it.setRestartDue(check.life, true); err != nil {
			return result, err
		}
	}
	result = api.Change{Outcome: api.Unchanged}
	if !r.req.Applies() || !it.AlreadyApplied() {
		if result, err = it.makeRoom(); err == nil {
			result, err = it.take(it.Change)
		} else if result.Outcome == "" {
			result, err = it.Result(err)
		}
	}
	result.Notes = append(result.Notes, check.notes...)
	if e, known := r.Roster.Get(it.Agent); known && result.Outcome == api.Unchanged && it.Spec != nil && e.Looping {
		result.Notes = append(result.Notes, "it is in a crash loop, and nothing in this apply changes that; see `drover logs "+it.Agent+"`")
	}
	switch {
	case plan.Starts(result.Outcome) || result.Outcome == api.RolledBack:
		it.storeFiles(it.checkFiles())
	case check.replaced: // a restart that was cancelled or skipped is not left to the healer
		err = errors.Join(err, it.setRestartDue(check.life, false))
	}
	return result, err
}

// setRestartDue marks that life for a restart, or removes the mark. The mark stays if a dependency has restarted since,
// which calls for a restart too.
func (it *item) setRestartDue(life roster.Life, due bool) error {
	r := it.run
	follows := slices.ContainsFunc(it.dependencies(), func(d spec.Dependency) bool {
		other, _ := r.Roster.Get(d.Agent)
		return d.Restart && (other.Changing || other.Life().Started > life.Started)
	})
	if e, known := r.Roster.Get(it.Agent); !known || e.Life() != life || !due && follows {
		return nil
	}
	if !due {
		life = roster.Life{}
	}
	return it.SetRestartDue(it.Agent, life)
}
