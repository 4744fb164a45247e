package fleet

import "github.com/drover/drover/internal/api"

// yields reports whether the item is a running gateway that the run would restart or upgrade. That needs all its
// agents idle at once and can be done any time, so it comes after them, and fails no run if it has to be skipped.
func (it *item) yields() bool {
	e, known := it.run.Roster.Get(it.Agent)
	return known && e.Spec.IsGateway() && e.Running() && !it.run.applies
}

// excuse turns the error of a skipped gateway into a note.
func (it *item) excuse(result api.Change, err error) (api.Change, error) {
	if err == nil || result.Outcome != api.Skipped || !it.yields() {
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
