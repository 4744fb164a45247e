package fleet

import "github.com/drover/drover/internal/api"

// isOptionalGateway reports whether the item is a running gateway that the run would restart or upgrade. That needs all
// its agents to be idle at once, and can wait. So it comes after them, and skipping it does not fail the run.
func (it *item) isOptionalGateway() bool {
	e, known := it.run.Roster.Get(it.Agent)
	return known && e.Spec.IsGateway() && e.Running() && !it.run.applies
}

// forgiveSkippedGateway turns the error of a skipped gateway into a note.
func (it *item) forgiveSkippedGateway(result api.Change, err error) (api.Change, error) {
	if err == nil || result.Outcome != api.Skipped || !it.isOptionalGateway() {
		return result, err
	}
	result.Notes = append(result.Notes, err.Error())
	return result, nil
}

// syncGateway ends an apply, so that a changed key or budget is in force when that returns.
func (r *run) syncGateway() {
	if !r.applies || r.op.Context().Err() != nil {
		return
	}
	if err := r.SyncGateway(r.op.Context(), r.req.Project); err != nil {
		r.op.Note("%v", err)
	}
}
