package spec

import "github.com/drover/drover/internal/api"

// fields describes a mapping of settings: for each key, a pointer to where its value is stored. The pointer's type
// says which values the key takes. The parser reads by this description, and docs/x-drover.schema.json is made from it.
// A new key also needs a row in docs/settings.md, which gives the schema its text.
type fields map[string]any

// The types of value that Go's own types do not tell apart.
type (
	timeout       *api.Duration // more than zero
	byteSize      int64         // written as Compose writes mem_limit
	absolutePath  string        // in the container
	absolutePaths []string
	command       []string // a program and its arguments
	nameOrOff     string   // empty for false
	ownURL        string   // of the container itself, or empty for false
	releaseStep   string   // one of releaseSteps, or empty for false
)

var releaseSteps = []string{"patch", "minor", "major"}

func (s *Settings) fields() fields {
	return fields{
		"min_uptime": &s.MinUptime, "ready_timeout": (*timeout)(&s.ReadyTimeout), "probe": (*command)(&s.Probe), "probation": &s.Probation, "job": &s.Job,
		"busy": (*command)(&s.Busy), "busy_every": (*timeout)(&s.BusyEvery), "drain_timeout": &s.DrainTimeout,
		"drain": (*command)(&s.Drain), "undrain": (*command)(&s.Undrain), "halt": &s.Halt,
		"auto_upgrade": &s.AutoUpgrade, "follow": (*releaseStep)(&s.Follow), "prereleases": &s.Prereleases, "min_age": &s.MinAge, "pinned": &s.Pinned,
		"max_busy": &s.MaxBusy, "max_memory": (*byteSize)(&s.MaxMemory), "probe_every": &s.ProbeEvery,
		"api": &s.API, "prompt": (*command)(&s.Prompt), "prompt_timeout": (*timeout)(&s.PromptTimeout), "may_message": &s.MayMessage,
		"compare": new(bool), "ready_url": (*ownURL)(&s.ReadyURL), "fail_on": &s.FailOn, // Off holds a compare that is false
		"group": (*nameOrOff)(&s.Group), "preset": (*nameOrOff)(&s.Preset),
		"checkpoint": &s.Checkpoint, "rollover": &s.Rollover, "models": &s.Models, "budget": &s.Budget, "activity": &s.Activity,
	}
}

func (c *Checkpoint) fields() fields {
	return fields{"paths": (*absolutePaths)(&c.Paths), "exclude": &c.Exclude, "every": &c.Every, "keep": &c.Keep, "max_size": (*byteSize)(&c.MaxSize)}
}

func (r *Rollover) fields() fields {
	return fields{
		"handover": (*absolutePath)(&r.Handover), "max_age": (*timeout)(&r.MaxAge), "approval": &r.Approval,
		"request": &r.Request, "bootstrap": &r.Bootstrap, "prompt": (*command)(&r.Prompt), "reset": (*command)(&r.Reset), "at": &r.At,
	}
}

func (b *Budget) fields() fields {
	return fields{"tokens_per_hour": &b.TokensPerHour, "tokens_per_day": &b.TokensPerDay, "requests_per_hour": &b.RequestsPerHour}
}

func (a *Activity) fields() fields {
	return fields{"settle": &a.Settle, "tool_timeout": &a.ToolTimeout}
}

// projectSettings is x-drover-project as it is written.
type projectSettings struct {
	defaults  map[string]any // with the keys of Settings
	providers any            // by name, each with the keys of providerSettings
}

func (s *projectSettings) fields() fields {
	return fields{"defaults": &s.defaults, "models": &s.providers}
}

// providerSettings is an entry of x-drover-project.models as it is written.
type providerSettings struct{ api, url, key string }

func (s *providerSettings) fields() fields {
	return fields{"api": &s.api, "url": &s.url, "key": &s.key}
}
