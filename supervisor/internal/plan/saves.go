package plan

import "github.com/drover/drover/supervisor/internal/roster"

// SavesForRelease reports whether an agent's data would be saved before a new image replaced its own. grouped says that
// it changes with a group. An agent that has yet to run is taken to have run.
func SavesForRelease(e roster.Entry, grouped bool) bool {
	if e.Good == nil {
		first := roster.Revision{Spec: e.Spec, Key: roster.Key{Image: "its first"}}
		e = roster.Entry{Agent: &roster.Agent{Spec: e.Spec, Volumes: e.Volumes, Good: &first}}
	}
	before, _ := dataSteps(e, Request{Together: grouped}, roster.Revision{Spec: e.Spec, Key: roster.Key{Image: "a new one"}})
	return before != nil
}
