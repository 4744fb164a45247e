package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover/drover/internal/api"
)

const (
	actionTest = "notify_test"

	outcomeGaveUp = "gave_up"
	outcomeLost   = "lost"
)

// maxQuoted, in bytes before escaping, keeps a sentence within Discord's 2,000 characters and ntfy's 4,096 bytes.
const maxQuoted = 600

// attentions explains the codes whose names are not clear enough by themselves.
var attentions = map[string]string{
	api.AttentionStillDrained:  "still drained, so it may take no work",
	api.AttentionStuck:         "stuck in a task",
	api.AttentionProbeFailed:   "its probe keeps failing",
	api.AttentionMemoryLimit:   "its max_memory cannot be kept",
	api.AttentionOverBudget:    "over budget, so its model calls are refused",
	api.AttentionModelRefused:  "its model's provider refuses it",
	api.AttentionUnknownCaller: "something calls the model gateway with a URL that is no agent's",
	api.AttentionGateway:       "the model gateway is failing",
}

// headline says what happened, or is empty for an entry that nobody needs to hear of.
// It holds only drover's own words and names that were validated.
func headline(e api.Entry) string {
	switch {
	case e.Details.DryRun:
		return ""
	case e.Action == actionTest:
		return "this is a test, and notifications work"
	case e.Action == api.ActionNotify && e.Outcome == outcomeLost:
		return fmt.Sprintf("incidents may be missing here, since retention dropped %d of the audit log's entries before they were sent; see --keep-audit", e.Details.Dropped)
	case e.Action == api.ActionData && e.Outcome == api.DataAccepted:
		return fmt.Sprintf("%s gave up restoring %s to the checkpoint %s, so its data stays half restored", e.Actor, e.Agent, e.Details.Name)
	case e.Operation != "" && (e.Action == api.ActionCrash || e.Action == api.ActionAttention && e.Details.Code == api.AttentionCrashLoop):
		return "" // it has failed its probation, and the attention of the rollback says so
	case e.Action == api.ActionAttention && e.Outcome == api.Raised:
		return fmt.Sprintf("%s needs attention (%s)", e.Agent, cmp.Or(attentions[e.Details.Code], words(e.Details.Code)))
	case e.Action == api.ActionRelease && e.Outcome == api.Available:
		return "there is a new release, which `drover upgrade --pull` takes"
	case e.Action == api.ActionCrash && e.Details.Code == api.StaysDown: // other crashes are mended, or become a crash loop
		return fmt.Sprintf("%s is DOWN: it %s, and its restart policy does not start it again", e.Agent, howItEnded(e))
	case e.Action == api.ActionDependency && e.Outcome == string(api.Failed): // a rollback has its attention
		return fmt.Sprintf("%s failed (%s) when %s's operation on another agent needed it to run or restart", e.Agent, words(cmp.Or(e.Details.Code, e.Outcome)), e.Actor)
	case e.Action == api.ActionBackup && e.Outcome == string(api.Failed):
		return "the scheduled backup failed"
	case e.Action == api.ActionBackup && e.Outcome == api.BackupMissed:
		return "the backup schedule was missed twice or more, so a backup is taken now"
	case e.Action == api.ActionRestore && e.Outcome == string(api.Failed):
		return "the restore is unfinished"
	case e.Action == api.ActionRestore && e.Outcome == api.RestoreKept:
		return "the restore overwrote nothing"
	case e.Action == api.ActionEngine && e.Outcome == api.Unavailable:
		return "the Docker engine cannot be reached"
	case e.Action == api.ActionStore && e.Outcome == api.Unavailable:
		return "the store cannot be written"
	case !api.OpState(e.Outcome).Final():
		return ""
	}
	return runHeadline(e)
}

func howItEnded(e api.Entry) string {
	switch {
	case e.Details.OOM:
		return "ran out of memory"
	case e.Outcome == api.Killed:
		return "was killed"
	case e.Details.ExitCode == nil:
		return "crashed"
	case e.Outcome == api.Exited:
		return fmt.Sprintf("exited with code %d", *e.Details.ExitCode)
	}
	return fmt.Sprintf("crashed with exit code %d", *e.Details.ExitCode)
}

func runHeadline(e api.Entry) string {
	var run string
	switch api.Kind(e.Action) {
	case api.KindHalt:
		return e.Actor + " halted the fleet" + tally(e.Details)
	case api.KindApply, api.KindResume:
		run = e.Action
	case api.KindFleetRestart:
		run = "fleet restart"
		if e.Details.Upgrade {
			run = "upgrade"
		}
	default:
		return ""
	}
	counts, verb := e.Details.Counts, "failed"
	switch {
	case toldElsewhere(e) && (counts.Recreated == 0 || !e.Details.Upgrade):
		return ""
	case toldElsewhere(e): // only its successes are news
		return fmt.Sprintf("the upgrade by %s replaced %d of %d agents", e.Actor, counts.Recreated, counts.Total)
	case api.OpState(e.Outcome) == api.OpCancelled:
		verb = "was cancelled"
	case api.OpState(e.Outcome) == api.OpSucceeded:
		if !e.Details.Upgrade || counts == nil || counts.Recreated == 0 {
			return ""
		}
		verb = "finished"
	case counts != nil && e.Details.Upgrade && counts.Failures+counts.Recreated == 0 && counts.Skipped > 0:
		verb = "replaced no agent"
	case counts != nil && (counts.Failures == 0 && counts.Successes > 0 || counts.Recreated > 0):
		verb = "is only partly done"
	}
	if code := cmp.Or(e.Details.Code, string(e.Details.ErrorClass)); code != "" && api.OpState(e.Outcome) == api.OpFailed && e.Details.Message == "" {
		verb += " (" + words(code) + ")"
	}
	return fmt.Sprintf("the %s by %s %s%s", run, e.Actor, verb, tally(e.Details))
}

func tally(d api.Details) string {
	c := d.Counts
	if c == nil || c.Total == 1 && d.Message != "" {
		return ""
	}
	agents := "agents"
	if c.Total == 1 {
		agents = "agent"
	}
	text := fmt.Sprintf(": %d of %d %s processed", c.Processed, c.Total, agents)
	rest := "succeeded"
	if d.Upgrade {
		rest = "not replaced"
	}
	for i, n := range []int{c.Recreated, c.Successes - c.Recreated, c.Failures, c.Skipped} {
		if n > 0 {
			text += fmt.Sprintf(", %d %s", n, []string{"replaced", rest, "failed", "skipped"}[i])
		}
	}
	if c.StoppedEarly != nil && *c.StoppedEarly != api.StopAgentFailed && *c.StoppedEarly != api.StopCancelled {
		text += fmt.Sprintf("; it stopped early (%s)", words(string(*c.StoppedEarly)))
	}
	return text
}

func words(code string) string { return strings.ReplaceAll(code, "_", " ") }

// sentence is the whole text for a shoutrrr service.
func sentence(e api.Entry, service, base string, changes ...string) string {
	text := "drover: " + strings.Join(lines(e, service), "\n")
	if e.Action != api.ActionNotify && e.Action != api.ActionStore && e.Details.Dropped > 0 {
		text += fmt.Sprintf(" (and %d more like it)", e.Details.Dropped)
	}
	if own := versionsOf(e); own != "" && e.Details.Message == "" {
		changes = []string{own}
	}
	if len(changes) > 1 || len(changes) == 1 && (e.Details.Message == "" || e.Details.Counts == nil || e.Details.Total > 1) {
		text += "\n" + quote(strings.Join(changes, ", "), service)
	}
	switch {
	case base == "":
		return text
	case e.Agent != "":
		return text + "\n" + base + "/#/agents/" + url.PathEscape(e.Agent)
	case e.Operation != "":
		return text + "\n" + base + "/#/runs/" + url.PathEscape(e.Operation)
	}
	return text + "\n" + base + "/"
}

// lines begins with the state of the agent, if the entry's message tells that.
func lines(e api.Entry, service string) (all []string) {
	message, run := e.Details.Message, e.Details.Counts != nil
	switch {
	case message == "" && e.Action == api.ActionCrash:
		return []string{headline(e) + ".", fmt.Sprintf("Next: read `drover logs %s`, and run `drover start %[1]s`.", e.Agent)}
	case message == "":
		return []string{headline(e)}
	case !run && e.Action != api.ActionDependency && (e.Details.Code != api.AttentionRolledBack || !strings.HasPrefix(message, e.Agent+" ")):
		return []string{headline(e) + ": " + quote(message, service)}
	}
	for _, sentence := range api.Sentences(message) {
		if len(strings.Join(all, "")) < maxQuoted {
			all = append(all, quote(sentence, service))
		}
	}
	if run {
		all = append(all, "("+headline(e)+")")
	}
	return all
}

// versionsOf is "scout: 1.4.2 → 1.4.3", or empty. An image's label can give a version, so it is untrusted text.
func versionsOf(e api.Entry) string {
	versions := api.Versions(e.Details.From, e.Details.To)
	switch {
	case versions == "", e.Outcome == string(api.RolledBack): // its attention has told of that
		return ""
	case e.Outcome == string(api.Failed):
		versions += " (" + words(e.Outcome) + ")"
	}
	return e.Agent + ": " + versions
}

func givenUpNote(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("\n%d before this one may not have arrived: see drover audit --action notify", count)
}

// quote turns untrusted text into one short line that the service shows as it is, and that mentions nobody.
func quote(text, service string) string {
	var line strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if line.Len() >= maxQuoted {
			line.WriteString("…")
			break
		}
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	const mute = "@\u200b" // a zero-width space breaks a mention
	switch service {
	case "slack", "googlechat", "hangouts", "lark":
		return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", mute).Replace(line.String())
	case "discord", "mattermost", "rocketchat", "teams", "zulip", "notifiarr":
		return "`" + strings.NewReplacer("`", "'", "@", mute).Replace(line.String()) + "`" // Markdown's code span
	case "matrix":
		return strings.ReplaceAll(line.String(), "@", mute)
	}
	return line.String()
}
