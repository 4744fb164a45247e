package change

import (
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
)

// An agent's tag may come to name an image that it must not take: one that drover pulled for another agent and that is
// younger than its min_age, or one that was rolled back. The agent then keeps its image, and the rest of a change goes ahead.

// onImageOf returns the target with the image of another revision.
func onImageOf(present *roster.Revision, target roster.Revision) roster.Revision {
	target.Image, target.Digest, target.Version, target.Content = present.Image, present.Digest, present.Version, present.Content
	return target
}

// aged keeps a target from an image that is too young.
func (s *Images) aged(target roster.Revision) roster.Revision {
	if !s.roster.TooYoung(target.Spec, target.Image) {
		return target
	}
	present := s.roster.Present(target.Spec)
	if present == nil || present.Image == target.Image {
		return target
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if name := target.Spec.Name; s.op != nil && !s.tooYoung[name] {
		s.tooYoung[name] = true
		s.op.Note("%s waits for the new %s to reach its min_age; `drover outdated` says until when", name, target.Spec.Image)
	}
	return onImageOf(present, target)
}

// keepRollback keeps an apply of a whole file, or a restart, from undoing a rollback that it was not asked to undo.
func (c *Change) keepRollback(e roster.Entry) error {
	c.UndoesRollback, c.KeepsImage = false, false
	applies := c.Spec != nil && c.Fleet
	restarts := c.Spec == nil && c.TargetsStoredSpec() && e.Agent != nil && !e.Rejects(c.Target.Key) && !c.Distrusted // the plan sees to those
	if c.Retry || !applies && !restarts {
		return nil
	}
	// The agent's own rollback counts, and another's while no agent is known to run well on the image.
	witnesses := []roster.Entry{e}
	failedLate := func(w roster.Entry) bool { return w.FailedProbation == c.Target.Image } // which no gate makes up for
	if all := c.Roster.All(); applies && c.Roster.Distrusted(c.Target.Image) && (!slices.Contains(c.Proven, c.Target.Image) || slices.ContainsFunc(all, failedLate)) {
		witnesses = all
	}
	image := false
	for _, witness := range slices.DeleteFunc(witnesses, func(w roster.Entry) bool { return w.Agent == nil }) {
		left, err := history.LeftImage(c.Store, witness.Agent, c.Target)
		if err != nil {
			return err
		}
		image = image || left
	}
	present, asked := c.Roster.Present(c.Target.Spec), c.Target
	switch {
	case !image, e.Agent != nil && e.Good != nil && e.Good.Image == asked.Image:
	case present != nil && present.Image != asked.Image:
		c.Target, c.KeepsImage = onImageOf(present, asked), true
	default:
		c.UndoesRollback = applies && e.Agent != nil
	}
	var err error
	if applies && e.Agent != nil && !c.UndoesRollback && c.Target.Hash != e.Hash {
		c.UndoesRollback, err = history.LeftSpec(c.Store, e.Agent, asked.Key, c.Target.Key)
	}
	if c.UndoesRollback {
		c.Spec = &e.Spec // so nothing new is stored
	}
	return err
}

// Spared adds to a result that the agent was kept from an image that had been rolled back, if it was.
func (c *Change) Spared(result api.Change) api.Change {
	if !c.KeepsImage || c.UndoesRollback {
		return result
	}
	if c.Fleet && result.Outcome == api.Unchanged && len(result.Changed) == 0 {
		result.Outcome, result.Reason = api.Skipped, api.SkipRejected
	}
	result.Notes = append(slices.Clip(result.Notes),
		fmt.Sprintf("it does not take the image that %s names, which was rolled back; --retry installs that again", c.Target.Spec.Image))
	return result
}
