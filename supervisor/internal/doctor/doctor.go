// Package doctor says what protects each agent, and what does not. It decides nothing itself: it asks the code that a
// change and its dry run ask, and words the answers. It changes no agent, but starts workers that look at them.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/group"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/models"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/swap"
)

const (
	atOnce   = 4 // agents that are looked at, by all callers together
	patience = time.Minute
)

// Engine is what the doctor asks of Docker.
type Engine interface {
	Diff(ctx context.Context, id string) ([]string, error)
	ImageSize(ctx context.Context, ref string) (int64, error)
}

// Doctor makes checkups.
type Doctor struct {
	core.Core
	engine   Engine
	swap     *swap.Swapper
	data     *layer.Keeper
	gateways *models.Gateways
	status   func() api.Status
	looking  chan struct{} // holds a token for each agent that is looked at
}

// New returns a Doctor. status gives the state of the schedules.
func New(c core.Core, eng Engine, swapper *swap.Swapper, gateways *models.Gateways, status func() api.Status) *Doctor {
	return &Doctor{Core: c, engine: eng, swap: swapper, data: swapper.Layers, gateways: gateways, status: status, looking: make(chan struct{}, atOnce)}
}

// round is one checkup, with what it has found out about the whole fleet.
type round struct {
	*Doctor
	api.Status
	agents    []roster.Entry
	groups    group.Groups
	databases map[string][]string // that each agent uses
	mu        sync.Mutex
	images    map[string]int64 // their sizes, by ID
}

func (d *Doctor) newRound() *round {
	all := d.Roster.All()
	return &round{Doctor: d, Status: d.status(), agents: all, groups: group.Find(all), databases: group.Databases(all), images: map[string]int64{}}
}

// Fleet checks every agent, and the host.
func (d *Doctor) Fleet(ctx context.Context) (api.Checkup, error) {
	if err := d.Roster.NeedEngine(); err != nil {
		return api.Checkup{}, err
	}
	r := d.newRound()
	checkup := api.Checkup{Agents: make([]api.AgentCheckup, len(r.agents)), AtRisk: []string{}}
	var checks sync.WaitGroup
	for i, e := range r.agents {
		checks.Go(func() { checkup.Agents[i] = r.check(ctx, e) })
	}
	checks.Wait()
	for _, agent := range checkup.Agents {
		if agent.AtRisk {
			checkup.AtRisk = append(checkup.AtRisk, agent.Agent)
		}
	}
	r.checkHost(&checkup)
	return checkup, context.Cause(ctx)
}

// Agent checks one agent.
func (d *Doctor) Agent(ctx context.Context, name string) (api.AgentCheckup, error) {
	e, err := d.Roster.Find(name)
	if err != nil {
		return api.AgentCheckup{}, err
	}
	return d.newRound().check(ctx, e), context.Cause(ctx)
}

// exam is the checkup of one agent.
type exam struct {
	*round
	findings
	all   additions // of all its findings
	e     roster.Entry
	group group.Group
}

func (r *round) check(ctx context.Context, e roster.Entry) api.AgentCheckup {
	result := api.AgentCheckup{Agent: e.Spec.Name, Service: e.Spec.Service, ComposeFiles: []string{}}
	if files := e.Spec.Origin.ConfigFiles; files != "" {
		result.ComposeFiles = strings.Split(files, ",")
	}
	select {
	case r.looking <- struct{}{}:
		defer func() { <-r.looking }()
	case <-ctx.Done():
		return result
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	x := &exam{round: r, e: e, group: r.groups.Of(e.Spec.Name)}
	err := tasks.Guard(r.Log, func() error {
		if err := r.Roster.NeedEngine(); err != nil {
			return err
		}
		if !e.Spec.IsGateway() { // it is drover's own, and has no settings
			x.checkRelease(ctx)
			x.checkBusy()
			x.checkSchedule()
			x.checkSpending()
		}
		x.checkDisk(ctx, &result)
		return nil
	})
	if err != nil {
		x.dataUnknown("what would be put back", err)
	}
	result.Findings, result.Add = x.findings, x.all.lines()
	result.AtRisk = slices.ContainsFunc(x.findings, func(f api.Finding) bool {
		return f.Level == api.LevelRisk || f.Level == api.LevelUnknown && f.Topic == api.TopicNotPutBack
	})
	return result
}

// checkRelease starts no worker beside a swap, whose containers would also give the wrong answers.
func (x *exam) checkRelease(ctx context.Context) {
	for _, name := range append(x.group.Names(), x.e.Spec.Name) {
		if now, _ := x.Roster.Get(name); now.Changing {
			x.dataUnknown("what would be tested and put back", errors.New("a change is under way; ask again when it has ended"))
			return
		}
	}
	x.checkTest(ctx)
	x.checkData(ctx)
}

type findings []api.Finding

func (all *findings) say(topic api.Topic, level api.Level, format string, args ...any) {
	*all = append(*all, api.Finding{Topic: topic, Level: level, Text: fmt.Sprintf(format, args...)})
}
