package plan

import "github.com/drover/drover/supervisor/internal/roster"

// SavesForRelease reports whether an agent's data would be saved before a new image replaced its own. grouped says that
// it changes with a group. An agent that has yet to run is taken to have run.
func SavesForRelease(e roster.Entry, grouped bool) bool {
	if e.Good == nil {
		e.Agent = new(*e.Agent)
		e.Good = &roster.Revision{Spec: e.Spec, Key: roster.Key{Image: "its first"}}
	}
	before, _ := dataSteps(e, Request{Together: grouped}, roster.Revision{Spec: e.Spec, Key: roster.Key{Image: "a new one"}})
	return before != nil
}
