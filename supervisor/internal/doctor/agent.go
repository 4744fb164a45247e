package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/supervisor/internal/plan"
)

// placeholder stands for a command in the lines that the doctor prints.
var placeholder = []string{"YOUR", "COMMAND"}

func (x *exam) known() known.Image { return x.e.Spec.Known(x.e.Variables()...) }

func (x *exam) checkTest(ctx context.Context) {
	s := x.e.Spec
	if slices.Equal(s.Settings.Probe, placeholder) {
		x.say(api.TopicTest, api.LevelGap, "its probe is still [YOUR, COMMAND], which every release would fail; write a real command there")
		return
	}
	if x.e.IsJob() {
		x.say(api.TopicTest, api.LevelOK, "it is a job, so a release must run to its end and exit 0")
		return
	}
	gate, watched := x.swap.ForeseeGate(ctx, x.e), "; it has no probation"
	if probation := s.Probation(); probation > 0 {
		watched = "; it is then watched for " + duration(probation)
	}
	stay := "stay up for " + duration(gate.Uptime)
	switch {
	case gate.Tests != nil:
		x.say(api.TopicTest, api.LevelOK, "a release must %s%s", and(append(gate.Tests, stay)), watched)
	case gate.Unseen:
		x.say(api.TopicTest, api.LevelUnknown, "a release must %s%s. What else is asked of it shows only while drover can look at a running container", stay, watched)
	default:
		x.say(api.TopicTest, api.LevelGap, "a release must only %s, so one that runs and does not work would pass%s", stay, watched)
		if gate.Port != 0 {
			x.set(fmt.Sprintf("ready_url: http://localhost:%d/  # a page that answers 2xx once it works", gate.Port))
		} else {
			x.set("probe: [YOUR, COMMAND]  # it runs in the container, and exits 0 if the agent works")
		}
	}
}

func duration(d time.Duration) string {
	if d >= time.Minute && d%time.Minute == 0 {
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%g s", d.Seconds())
}

func (x *exam) checkBusy() {
	s := x.e.Spec
	var sure, partly []string
	if s.Settings.Busy != nil {
		sure = append(sure, "its busy command")
	}
	if usage := x.gateways.Usage(x.e); usage != nil && (usage.LastCall != nil || !usage.Current) {
		sure = append(sure, "its model calls")
	}
	if s.UsesAPI() {
		partly = append(partly, "what it says with `drover busy`")
	}
	if s.Settings.Prompt != nil {
		partly = append(partly, "the messages that drover delivers")
	}
	switch kind := x.known().Kind; {
	case slices.Equal(s.Settings.Busy, placeholder):
		x.say(api.TopicBusy, api.LevelGap, "its busy command is still [YOUR, COMMAND]; write a real command there")
	case sure != nil:
		x.say(api.TopicBusy, api.LevelOK, "drover tells from %s, and waits for up to %s", and(append(sure, partly...)), duration(s.DrainTimeout()))
	case partly != nil:
		x.say(api.TopicBusy, api.LevelNote, "drover can tell only from %s; a change cuts any other work off", and(partly))
	case x.e.IsJob():
		x.say(api.TopicBusy, api.LevelNote, "it is a job, and has no busy command")
	case kind != "" && kind != known.Agent:
		x.say(api.TopicBusy, api.LevelNote, "drover cannot tell; a change of this %s waits only for the agents that depend on it", kind)
	default:
		x.say(api.TopicBusy, api.LevelGap, "drover cannot tell, so a change may stop it in the middle of a task")
		x.set("busy: [YOUR, COMMAND]  # it runs in the container, and exits 0 while the agent works")
	}
}

func (x *exam) checkSchedule() {
	s := x.e.Spec
	_, tag, _ := registry.Split(s.Image)
	var follow []string
	if registry.IsVersion(tag) && s.Settings.Follow == "" && s.PullPolicy != "never" {
		follow = []string{"follow: patch"}
	}
	switch {
	case s.Settings.Pinned:
		x.say(api.TopicSchedule, api.LevelNote, "not covered, because it is pinned")
	case !s.Settings.AutoUpgrade:
		x.say(api.TopicSchedule, api.LevelGap, "not covered, so it is upgraded only when you ask")
		x.set(append([]string{"auto_upgrade: true"}, follow...)...)
	case x.NextUpgrade == nil:
		x.say(api.TopicSchedule, api.LevelGap, "not covered: it has auto_upgrade, but the server has no --upgrade-schedule")
	case x.e.Desired != api.StateRunning || x.e.Paused() || x.Halted:
		x.say(api.TopicSchedule, api.LevelNote, "not covered while it is stopped, paused or halted")
	case plan.Finished(x.e):
		x.say(api.TopicSchedule, api.LevelNote, "it has completed, so it is upgraded only with its group, or with an agent that waits for it")
	case follow != nil:
		x.say(api.TopicSchedule, api.LevelGap, "covered, but it stays on the tag %s, and takes no later version", tag)
		x.set(follow...)
	case s.Settings.Follow != "":
		x.say(api.TopicSchedule, api.LevelOK, "covered, and it follows %s releases", s.Settings.Follow)
	default:
		x.say(api.TopicSchedule, api.LevelOK, "covered: it takes each new image of its tag")
	}
}

const aBudget = "budget: {tokens_per_day: 20000000}  # choose your own limit"

// providerKeys are the variables that show which provider an agent calls by itself.
var providerKeys = [][2]string{{"ANTHROPIC_API_KEY", "anthropic"}, {"OPENAI_API_KEY", "openai"}, {"GEMINI_API_KEY", "gemini"}}

func (x *exam) checkSpending() {
	s, usage := x.e.Spec, x.gateways.Usage(x.e)
	if usage == nil {
		x.checkDirectCalls(s)
		return
	}
	spent := fmt.Sprintf("it used %d tokens in the last 24 hours", usage.Day.Tokens)
	switch {
	case !usage.Current:
		spent = "its use is not known"
		x.say(api.TopicSpending, api.LevelUnknown, "its gateway does not answer; see `drover show %s`", spec.GatewayName(s.Project))
	case usage.LastCall == nil:
		spent = "no call has been counted"
		x.say(api.TopicSpending, api.LevelGap, "it has never used its gateway. If it calls a model, drover neither counts nor limits that: %s",
			cmp.Or(x.known().Gateway, "give it the URL that `drover show "+s.Name+"` prints"))
	}
	switch {
	case usage.Budget == api.Budget{}:
		x.say(api.TopicSpending, api.LevelGap, "it has no budget, so nothing stops a runaway loop; %s", spent)
		x.set(aBudget)
	case usage.Current && usage.LastCall != nil:
		x.say(api.TopicSpending, api.LevelOK, "it has a budget; %s", spent)
	}
}

func (x *exam) checkDirectCalls(s spec.Spec) {
	var keys, providers []string
	for _, pair := range providerKeys {
		if value := s.Environment[pair[0]]; value != nil && *value != "" {
			keys, providers = append(keys, pair[0]), append(providers, pair[1])
		}
	}
	image := x.known()
	if keys == nil && image.Kind != known.Agent || !slices.Contains([]known.Kind{"", known.Agent}, image.Kind) {
		return
	}
	has := "no gateway"
	if keys != nil {
		has = and(append(keys, has))
	} else {
		providers = []string{"YOUR_PROVIDER"}
	}
	x.say(api.TopicSpending, api.LevelGap, "it has %s, so drover neither counts nor limits what it spends. Move its key to `x-drover-project.models`", has)
	x.set("models: ["+strings.Join(providers, ", ")+"]", aBudget)
}
