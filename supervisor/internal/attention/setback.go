package attention

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// Setback is a release that failed, with what was seen of the agent afterwards. Its methods are the one place where
// that is put into words, for results, attentions and notices alike.
type Setback struct {
	Agent, Operation string
	Kind             api.Kind // of the operation
	From, To         string   // versions; From is empty for a first container
	Cause            verdict.Verdict

	Restored   *api.Restored
	Checkpoint string // the data from before the release, if that was saved
	HasData    bool
	Grouped    bool
	Others     []string // the agents that still run its image
}

// Gate is a Setback in a gate.
type Gate struct {
	Setback
	Returns   bool            // the old container was there to come back
	Previous  verdict.Verdict // how that fared
	Keeps     bool            // the agent had no new container: its own failed when it was started again with its group
	Excuse    verdict.Excuse
	SecondTry bool // drover is going to rewind more
	Pulls     bool // another try must follow the release again
	OlderData bool // it was a rollback that left today's data in place, though the older is saved
}

// Shows returns an account as the attention of its agent.
func (s Setback) Shows(a *api.Account) api.Attention {
	return say(api.AttentionRolledBack, s.Operation, "%s", a)
}

// Shows also marks an account that a second try is going to replace.
func (g Gate) Shows(a *api.Account) api.Attention {
	at := g.Setback.Shows(a)
	if g.SecondTry {
		at.Reason = api.SecondTry
	}
	return at
}

// names returns what to call the old and the new, which have the same version after a change of settings.
func (s Setback) names() (old, next string) {
	from, to := oneWord(s.From), oneWord(s.To)
	switch {
	case from == "":
		return "its previous container", "its new container"
	case from == to || to == "":
		return "its previous container (" + from + ")", "its new container"
	}
	return from, to
}

// oneWord keeps a version, which an image's label may give, from passing for drover's words.
func oneWord(version string) string { return strings.Join(strings.Fields(version), "_") }

func (s Setback) why() string {
	if s.Cause.Kind == verdict.WithGroup {
		return s.Cause.Detail + ", in its group, failed"
	}
	_, next := s.names()
	return next + " " + s.Cause.String()
}

func (s Setback) data() string {
	whose := "Its data "
	if s.Grouped {
		whose = "The group's data "
	}
	r := s.Restored
	switch _, next := s.names(); {
	case r != nil && (r.Failed || s.Grouped):
		return sentences(whose+r.Words(s.Agent, "")+".", r.Kept())
	case r != nil:
		return sentences(whose+r.Words(s.Agent, "")+" ("+r.FileCounts.Words()+").", r.Kept())
	case s.Checkpoint != "":
		return fmt.Sprintf("%sis as %s left it; `drover checkpoint restore %s %s` rewinds it.", whose, next, s.Agent, s.Checkpoint)
	case s.HasData:
		return fmt.Sprintf("%swas not saved, and is as %s left it.", whose, next)
	}
	return ""
}

// Account tells of a failed gate.
func (g Gate) Account() *api.Account {
	a := &api.Account{State: g.state() + ".", Next: sentences(g.Excuse.Sentence(), g.Cause.Advice(), g.next())}
	if g.Returns || g.From != "" {
		a.Data = g.data()
	}
	return a
}

func (g Gate) state() string {
	old, _ := g.names()
	why, then := g.why(), g.Previous
	if g.Keeps {
		old, why = cmp.Or(oneWord(g.From), "its own container"), "it "+g.Cause.String()+" when it was started again with its group"
	}
	back := func(but string) string { return fmt.Sprintf("%s is back on %s%s, because %s", g.Agent, old, but, why) }
	switch {
	case !g.Returns && g.From == "":
		return fmt.Sprintf("%s is DOWN: its first container %s", g.Agent, g.Cause)
	case !g.Returns || then.Kind == verdict.Gone:
		return fmt.Sprintf("%s is DOWN: %s, and the old container is gone, so drover makes it again", g.Agent, why)
	case then.Kind == verdict.NotStarted:
		return fmt.Sprintf("%s is DOWN: %s, and %s does not start, which drover keeps trying", g.Agent, why, old)
	case then.Kind == verdict.Passed:
		return back("")
	case then.Kind == verdict.Completed:
		return back(" as a completed job")
	case then.Kind == verdict.LeftStopped:
		return back(" and stays stopped")
	case then.Kind == verdict.Interrupted:
		return back(" and was stopped before it was tested")
	case !then.Reached():
		return back(" but has not come up yet")
	case !then.Failed(): // in the words of an older drover
		return fmt.Sprintf("%s went back, because %s, and the old container %s", g.Agent, why, then)
	}
	too := old + " " + then.String()
	if g.Cause.SameTest(then) {
		too = "so did " + old
	}
	if g.Kind == api.KindRestore && g.From == g.To && g.Cause.SameTest(then) { // only the data differed
		why, too = "it "+g.Cause.String()+" on the restored data", "also on the data that it had before"
	}
	return fmt.Sprintf("%s %s: %s, and %s", g.Agent, stateOf(!then.Down()), why, too)
}

func (g Gate) next() string {
	switch {
	case g.Cause.Kind == verdict.WithGroup && !g.Previous.Failed(), g.Kind == api.KindProbation:
		return ""
	case g.SecondTry:
		return "Next, drover rewinds its data and starts it again, and keeps trying until it can."
	case g.Previous.Failed() || g.Keeps:
		return fmt.Sprintf("Next: `drover logs %s` shows what it prints now.", g.Agent)
	case g.OlderData:
		return fmt.Sprintf("Next: if it cannot read the newer data, `drover rollback %s --data` also brings back the data that it last had.", g.Agent)
	case g.Excuse != "":
		return ""
	case g.Kind == api.KindRestore:
		return fmt.Sprintf("Next: `drover checkpoint ls %s` lists other checkpoints to try.", g.Agent)
	}
	logs, again := "drover logs "+g.Agent, "drover restart "+g.Agent+" --retry"
	if g.Returns {
		logs += " --previous"
	}
	switch {
	case g.Kind == api.KindApply || g.Kind == api.KindPut || g.From == "":
		again = "drover apply"
	case g.Kind == api.KindRollback:
		again = "drover rollback " + g.Agent + " --retry"
	case g.Pulls:
		again = "drover upgrade " + g.Agent + " --pull --retry"
	case g.Kind == api.KindFleetRestart:
		again = "drover upgrade " + g.Agent + " --retry"
	}
	if g.Cause.Kind == verdict.CannotStart || g.Cause.Kind == verdict.PortInUse { // it has printed nothing
		return fmt.Sprintf("Next: mend the cause, and run `%s`.", again)
	}
	return fmt.Sprintf("Next: read `%s`, mend the cause, and run `%s`.", logs, again)
}

// NotUp tells of a container that was only started again, and did not come up.
func NotUp(agent string, cause verdict.Verdict) *api.Account {
	return &api.Account{
		State: fmt.Sprintf("%s %s: it was started, and %s.", agent, stateOf(!cause.Down()), cause),
		Next:  sentences(cause.Advice(), fmt.Sprintf("Next: `drover logs %s` shows what it prints now.", agent)),
	}
}

// Unwatched tells of a release that failed after it had worked while drover was away.
func (s Setback) Unwatched() *api.Account {
	old, _ := s.names()
	return s.afterWork("is going back to "+old+", because "+s.why(), "", "drover tries that on the data as it is")
}

// stateOf words the state of an agent whose container has failed. up is whether that runs all the same.
func stateOf(up bool) string {
	if up {
		return "is FAILING"
	}
	return "is DOWN"
}

// RewoundAfterAll tells of an old release that came up only once drover had rewound what it spared at first.
func (s Setback) RewoundAfterAll() *api.Account {
	return &api.Account{State: fmt.Sprintf("%s is up again on %s, which could not run on the data that the failed release had left.", s.Agent, oneWord(s.To)), Data: s.data()}
}

// CutOff tells of a change that was undone without a verdict, and whose data could not go back.
func (s Setback) CutOff() *api.Account {
	return &api.Account{State: s.Agent + " is going back to its previous container, because its change was cut off.", Data: s.data()}
}

// afterWork tells of a release that has failed after it had worked.
func (s Setback) afterWork(state, data, next string) *api.Account {
	others := ""
	if s.Others != nil {
		others = "That image still runs on " + strings.Join(s.Others, ", ") + "."
	}
	return &api.Account{State: s.Agent + " " + state + ".", Data: data, Next: sentences(others, s.Cause.Advice(), "Next: "+next+".")}
}

// RolledBack says that the old release is back.
func (s Setback) RolledBack() *api.Account {
	old, _ := s.names()
	return s.afterWork("is back on "+old+", because "+s.why(), s.data(), "`drover logs "+s.Agent+" --previous` shows what the failed release printed")
}

// stays tells of a failed release that the agent still has. up is whether it runs.
func (s Setback) stays(up bool, but, next string) *api.Account {
	data := ""
	if s.Restored != nil && s.Restored.Failed {
		data = s.data()
	}
	return s.afterWork(stateOf(up)+": "+s.why()+", and "+but, data, next)
}

// NotRolledBack says that the rollback failed, or has to wait.
func (s Setback) NotRolledBack(up, triesAgain bool) *api.Account {
	old, _ := s.names()
	if triesAgain {
		return s.stays(up, "it cannot go back to "+old+" yet", "`drover ops "+s.Operation+"` says why, and drover keeps trying")
	}
	return s.stays(up, "it could not go back to "+old, "`drover ops "+s.Operation+"` says why")
}

// TooLateToRewind says that only a rewind would bring the old release back, and that this is left to a person.
func (s Setback) TooLateToRewind(up bool) *api.Account {
	old, _ := s.names()
	a := s.stays(up, old+" does not come up on the present data", "`drover rollback "+s.Agent+" --data` goes back all the same")
	a.Data = "Its data may hold real work by now, so drover has not rewound it."
	return a
}

// NoWayBack says that going back would change nothing, since drover keeps today's environment, secrets and settings.
func (s Setback) NoWayBack(up bool) *api.Account {
	return s.stays(up, "only its environment, secrets or settings had changed, which drover never brings back by itself",
		"read `drover logs "+s.Agent+"`, or go back with `drover rollback "+s.Agent+"`")
}

func sentences(all ...string) string {
	var text string
	for _, sentence := range all {
		text = strings.TrimSpace(text + " " + sentence)
	}
	return text
}
