package notify

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks/cron"
)

// maxReport, in bytes, keeps a report within Discord's 2,000 characters.
const maxReport = 1900

// Reporter knows more of what happened than the audit log holds.
type Reporter interface {
	Report(ctx context.Context, c api.Caller, q api.ReportQuery) (api.Report, error)
	Printed(ctx context.Context, e api.Entry) (agent, line string)
}

// Reports says what is sent beyond the audit log's entries.
type Reports struct {
	From       Reporter
	Schedule   cron.Schedule // nil for no report
	WithOutput bool          // notices may hold agents' output
}

// keepSchedule records an entry each time that a report is due, which every feed then delivers as it does an incident.
// It counts from the last such entry, so a time that drover was away for is made up for at once.
func (n *Notifier) keepSchedule(ctx context.Context) {
	last := n.reportBefore(0)
	for {
		now := time.Now()
		if last.IsZero() || last.After(now) { // or the clock was set back
			last = now
		}
		left := n.Reports.Schedule.Next(last.Local()).Sub(now)
		if left <= 0 {
			n.audit.Record(api.Entry{Actor: api.System, Action: api.ActionReport, Outcome: api.ReportDue})
			last = now
			continue
		}
		select {
		case <-time.After(min(left, time.Minute)): // a timer stands still while a laptop sleeps
		case <-ctx.Done():
			return
		}
	}
}

// reportBefore returns when the report before that entry was due; with 0, the latest. It is zero if there was none.
func (n *Notifier) reportBefore(seq uint64) time.Time {
	page, err := n.audit.List(api.AuditQuery{Action: api.ActionReport, Descending: true, After: seq, Limit: 1})
	if err != nil {
		n.log.Warn().Err(err).Msg("cannot read when the last report was due")
	}
	if len(page.Items) == 0 {
		return time.Time{}
	}
	return page.Items[0].Time
}

// complete adds to a notice what the audit log does not hold.
func (n *Notifier) complete(ctx context.Context, to *notice) {
	switch reports := n.Reports; {
	case reports.From == nil:
	case to.Action == api.ActionReport:
		reader, since := api.Caller{Role: api.Viewer}, n.reportBefore(to.Seq)
		if reports.WithOutput {
			reader.Role = api.Operator
		}
		if since.After(time.Now()) {
			since = time.Time{}
		}
		if report, err := reports.From.Report(ctx, reader, api.ReportQuery{Since: since}); err != nil {
			n.log.Error().Err(err).Msg("the report cannot be made")
		} else {
			to.report = &report
		}
	case reports.WithOutput:
		if agent, line := reports.From.Printed(ctx, *cmp.Or(to.firstTry, &to.Entry)); line != "" {
			to.printed = agent + " printed: " + line
		}
	}
}

// reportText is a report as a service shows it. It leaves out the agents that matter least, if not all fit.
func reportText(r *api.Report, service, base string) string {
	if r == nil {
		return "drover: a report is due, and could not be made; try `drover report`"
	}
	text := fmt.Sprintf("drover, since %s: %s", r.Since.Local().Format("Mon 2 Jan 15:04"), r.Summary)
	var end string
	for _, line := range r.Unknown {
		end += "\n" + quote(line, service)
	}
	if end += "\nlast backup: " + r.BackupAge; base != "" {
		end += "\n" + base + "/"
	}
	var parts []string
	for _, event := range r.Host {
		parts = append(parts, "\n"+quote(event.Text, service))
	}
	for _, agent := range r.Agents {
		parts = append(parts, agentText(agent, service))
	}
	const roomToSaySo = 50
	for i, part := range parts {
		if len(text)+len(part)+len(end)+roomToSaySo > maxReport {
			return fmt.Sprintf("%s\n… and %d more in `drover report`%s", text, len(parts)-i, end)
		}
		text += part
	}
	return text + end
}

func agentText(agent api.AgentReport, service string) string {
	state := strings.ReplaceAll(string(agent.State), "_", " ")
	if state == "" {
		state = "removed"
	}
	text := "\n" + quote(fmt.Sprintf("%s (%s): %s", agent.Agent, state, agent.Line), service)
	if agent.Source != "" {
		text += " " + quote(agent.Source, service)
	}
	for _, line := range agent.Printed {
		text += "\n  " + quote("it printed: "+line, service)
	}
	return text
}
