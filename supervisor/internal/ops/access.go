package ops

import (
	"slices"

	"github.com/drover/drover/internal/api"
)

// Sees reports whether a caller may know that an operation exists.
func Sees(c api.Caller, s Summary) bool {
	return c.Role != api.Self || s.Creator == Identity(c) || s.forAgent && s.Agent == c.Agent
}

// ReadsMessage reports whether a caller may read a message's text and its reply.
func ReadsMessage(c api.Caller, r Record) bool {
	return c.Role == api.Admin || r.Creator == Identity(c)
}

// GetFor returns an operation that the caller may see.
func (r *Runner) GetFor(c api.Caller, id string) (Record, error) {
	record, found, err := r.Get(id)
	if err == nil && (!found || !Sees(c, record.Summary())) {
		return Record{}, api.Errorf(api.NotFound, "there is no operation %q; `drover ops` lists them", id)
	}
	return record, err
}

// WithoutEngineText leaves out the engine's own words, which may repeat a value from a spec.
func WithoutEngineText(err *api.Error) *api.Error {
	if err == nil || err.Code != api.EngineRefused {
		return err
	}
	return api.Errorf(err.Code, "the Docker engine refused a step; an operator can read its reason")
}

// For takes out of a record what its caller may not read: a message, an agent's output, text from a spec.
func (r Record) For(c api.Caller) api.Operation {
	if !ReadsMessage(c, r) {
		r.Result.Exchange = nil
	}
	if c.Role.Includes(api.Operator) {
		return r.Operation
	}
	r.Result.Logs, r.Error = "", WithoutEngineText(r.Error)
	if r.Result.Run != nil {
		for i := range r.Result.Agents {
			row := &r.Result.Agents[i]
			row.Logs, row.Error = "", WithoutEngineText(row.Error)
		}
	}
	r.Result.Mates = slices.Clone(r.Result.Mates)
	for i, row := range r.Result.Mates {
		r.Result.Mates[i].Logs, r.Result.Mates[i].Error = "", WithoutEngineText(row.Error)
	}
	if r.Result.Roll != nil && c.Agent != r.Agent {
		r.Result.Request = ""
	}
	return r.Operation
}
