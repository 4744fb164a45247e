package supervisor

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/fleet"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/roster"
)

// ActOnSeveral starts, stops, restarts or rolls back several agents or a project, as one operation. Dependencies start
// first, and stop last. A project's rollback takes back what its last change changed, or is refused as a whole. Among
// names, one that is refused fails alone.
func (a *Agents) ActOnSeveral(c api.Caller, kind api.Kind, req api.SeveralRequest) (op api.Operation, err error) {
	several := fleet.Several{ActRequest: req.ActRequest, Refused: map[string]error{}, Project: req.Project != ""}
	switch {
	case (req.Project == "") == (len(req.Agents) == 0):
		err = api.Invalidf("agents", "give either agents or a project")
	case req.To != 0:
		err = api.Invalidf("to", "it is the number of one agent's revision")
	case req.Project != "":
		err = a.addProject(&several, kind, req.Project)
	default:
		err = a.addNamed(&several, kind, req.Agents)
	}
	if err != nil {
		return op, err
	}
	return a.fleet.SubmitSeveral(c, kind, several)
}

func (a *Agents) addNamed(several *fleet.Several, kind api.Kind, names []string) error {
	for _, name := range names {
		e, err := a.Roster.Find(name)
		if err == nil {
			name, err = e.Spec.Name, a.check(kind, e, several.ActRequest)
		}
		if err != nil {
			several.Refused[name] = err
		} else if !slices.ContainsFunc(several.Agents, func(other roster.Entry) bool { return other.ID == e.ID }) {
			several.Agents = append(several.Agents, e)
		}
	}
	if several.Agents == nil {
		return several.Refused[slices.Min(slices.Collect(maps.Keys(several.Refused)))]
	}
	return nil
}

func (a *Agents) addProject(several *fleet.Several, kind api.Kind, project string) (err error) {
	several.Agents, err = projectOf(a.Roster, project)
	if err == nil && kind == api.KindRollback {
		several.Agents, several.Notes, err = a.lastChanged(project, several.Agents)
	}
	saved := a.fleet.Path.SavedLastChange
	if err == nil && kind == api.KindRollback && several.Data && !slices.ContainsFunc(several.Agents, saved) {
		return cmp.Or(a.fleet.Path.Data.CheckFolder(), error(api.Errorf(api.Invalid, "the last change of %s saved no data; roll it back without --data, "+
			"or name an agent to go back to its last image with the data that it had then", project)))
	}
	for _, e := range several.Agents {
		one := several.ActRequest
		if kind == api.KindRollback && one.Data && !saved(e) {
			one.Data, several.Notes = false, append(several.Notes, "no data of "+e.Spec.Name+" was saved by that change, so only its revision goes back")
		}
		err = cmp.Or(err, a.check(kind, e, one))
	}
	return err
}

func projectOf(agents *roster.Roster, project string) ([]roster.Entry, error) {
	all := slices.DeleteFunc(agents.All(), func(e roster.Entry) bool { return e.Spec.Project != project })
	if len(all) == 0 {
		return nil, api.Errorf(api.NotFound, "no agent belongs to a project named %q; `drover ps` lists them", project)
	}
	return all, nil
}

// lastChanged returns those of a project's agents that are still on the revision that its last change gave them.
func (a *Agents) lastChanged(project string, agents []roster.Entry) (_ []roster.Entry, notes []string, _ error) {
	agents = slices.DeleteFunc(agents, func(e roster.Entry) bool { return e.Spec.IsGateway() })
	var last history.LastChange
	err := a.Store.View(func(tx *store.Tx) (err error) {
		last, err = history.Last(tx, agents)
		return err
	})
	const byName = "; to take an agent further back, name it"
	switch {
	case err != nil:
		return nil, nil, err
	case last.Operation == "":
		return nil, nil, api.Errorf(api.Invalid, "drover knows of no change of the project %s"+byName, project)
	case last.Replaced == nil && last.Added != nil:
		return nil, nil, api.Errorf(api.Invalid, "the last change of %s (%s) only added %s, so there is nothing to roll back"+byName,
			project, last.Operation, strings.Join(last.Added, ", "))
	case last.Replaced == nil:
		return nil, nil, api.Errorf(api.Invalid, "the last change of %s (%s) has been undone already"+byName, project, last.Operation)
	}
	notes = []string{"this takes back " + last.Operation + ", the last change of " + project}
	if last.Added != nil {
		notes = append(notes, "added by that change, and left as they are: "+strings.Join(last.Added, ", "))
	}
	return slices.DeleteFunc(agents, func(e roster.Entry) bool { return !slices.Contains(last.Replaced, e.Spec.Name) }), notes, nil
}
