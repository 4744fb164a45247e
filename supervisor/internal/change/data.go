package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
)

// lostFilesShown bounds the list of files that a new container would lose.
const lostFilesShown = 50

func (c *Change) subject(e roster.Entry, decision plan.Plan) checkpoints.Subject {
	s := checkpoints.Subject{Entry: e, Next: decision.Target.Spec, Incoming: c.Incoming}
	if decision.Has(plan.Load) {
		s.Load = c.Load
	}
	return s
}

// copyData makes the first pass of the checkpoint before the drain, so that the agent's downtime does not pay for it.
func (p *Path) copyData(c *Change) error {
	e, decision := p.preview(c)
	if !decision.Has(plan.Save) {
		return nil
	}
	if decision.Has(plan.Load) {
		lost, err := p.LostFiles(c.Context(), e, decision)
		if err != nil {
			return err
		}
		c.notes = append(c.notes, lost...)
	}
	defer func() { c.draft.Rest() }()
	return p.draftOf(c).FirstPass(c.Context(), c.subject(e, decision))
}

func (p *Path) draftOf(c *Change) *checkpoints.Draft {
	if c.draft == nil {
		c.draft = p.data.NewDraft(c.Op, c.Agent, func(doing string) { c.report(api.PhaseWaiting, doing) })
	}
	return c.draft
}

// ensureFirstPass checks, under the lease, that the first pass copied the data that the decision needs. If not, the
// change starts again, because the agent may no longer be idle after a copy. That happens only once: two changes could
// otherwise take the agent's worker from each other for ever.
func (p *Path) ensureFirstPass(c *Change, e roster.Entry, decision plan.Plan) error {
	if !decision.Has(plan.Save) {
		return nil
	}
	ready, err := p.draftOf(c).Ready(c.Context(), c.subject(e, decision))
	if ready || err != nil {
		return err
	}
	if !c.copiedAgain {
		c.copiedAgain = true
		return errAgain
	}
	return c.draft.FirstPass(c.Context(), c.subject(e, decision))
}

// dataNotes returns what an apply says of the agent's checkpoints, and refuses `paths` that cannot be covered.
func (p *Path) dataNotes(c *Change) ([]string, error) {
	e, _ := p.preview(c)
	if c.Spec == nil || e.Good != nil && c.Spec.Equal(e.Spec) && !c.Images.DryRun {
		return nil, nil
	}
	return p.data.CoverageNotes(c.Context(), checkpoints.Subject{Entry: e, Next: *c.Spec, Incoming: c.Incoming})
}

// CheckData refuses a spec whose checkpoints could not be taken.
func (p *Path) CheckData(c *Change) error {
	_, err := p.dataNotes(c)
	return err
}

// addData completes the result of a swap with its versions, and with what became of the data.
func (p *Path) addData(c *Change, e roster.Entry, container string, result *api.Change) {
	result.Checkpoint = p.data.SavedFor(c.Agent, container)
	if e.Moved != nil && e.Moved.Operation == c.Op.ID {
		result.From, result.To = e.Moved.From, e.Moved.To
	}
	if e.Restored != nil && e.Restored.Operation == c.Op.ID {
		result.Restored = &e.Restored.Restored
	}
}

// dataAdvice returns the sentence about the agent's data that follows the report of a failed gate, or "".
func (c *Change) dataAdvice(e roster.Entry, result api.Change) string {
	switch {
	case c.GoesBack() && !c.Restores && c.Target.Checkpoint != "":
		return " If it refuses the data that the newer release has written, `drover rollback " + c.Agent + " --data` also brings back the data that it last had."
	case result.Restored != nil:
		return " Its data " + checkpoints.Sentence(*result.Restored) + "."
	case result.Checkpoint == "" && !c.NoCheckpoint && e.Spec.Settings.Checkpoint == nil && checkpoints.HasData(e.Spec):
		return " Its data is as the new container left it: " + checkpoints.SettingHint + "."
	}
	return ""
}

// LostFiles returns a line on the files outside volumes that go with the agent's container, if there are any.
func (p *Path) LostFiles(ctx context.Context, e roster.Entry, decision plan.Plan) ([]string, error) {
	if e.Named == nil {
		return nil, nil
	}
	lost, err := p.engine.Diff(ctx, e.Named.ID)
	for _, file := range slices.Concat(decision.Target.Spec.Configs, decision.Target.Spec.Secrets) { // copied in again
		lost = slices.DeleteFunc(lost, func(path string) bool { return path == file.Target })
	}
	if len(lost) == 0 {
		return nil, err
	}
	if len(lost) > lostFilesShown {
		lost = append(lost[:lostFilesShown], fmt.Sprintf("and %d more (see `docker diff %s`)", len(lost)-lostFilesShown, e.Spec.Name))
	}
	return []string{"these files are outside any volume, and would be lost: " + strings.Join(lost, ", ")}, err
}
