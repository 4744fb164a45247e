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
