package doctor

import "slices"

// additions are what a service's Compose file lacks.
type additions struct {
	settings       []string // lines of x-drover
	checkpoint     bool
	paths, exclude []string // of x-drover.checkpoint
	volume         bool
}

// set gives the last finding the lines that add those settings.
func (x *exam) set(settings ...string) { x.add(additions{settings: settings}) }

// add gives the last finding its lines, and merges them into the agent's.
func (x *exam) add(a additions) {
	x.findings[len(x.findings)-1].Add = a.lines()
	x.all = additions{
		settings: union(x.all.settings, a.settings), paths: union(x.all.paths, a.paths), exclude: union(x.all.exclude, a.exclude),
		checkpoint: x.all.checkpoint || a.checkpoint, volume: x.all.volume || a.volume,
	}
}

func union(all, more []string) []string {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// lines are YAML that has each key once.
func (a additions) lines() (lines []string) {
	settings := slices.Clone(a.settings)
	switch {
	case a.paths != nil || a.exclude != nil: // either asks for checkpoints, as true does
		settings = append(settings, "checkpoint:")
	case a.checkpoint:
		settings = append(settings, "checkpoint: true")
	}
	if a.paths != nil {
		settings = append(settings, "  paths: "+yamlList(a.paths))
	}
	if a.exclude != nil {
		settings = append(settings, "  exclude: "+yamlList(a.exclude))
	}
	if len(settings) > 0 {
		lines = []string{"x-drover:"}
	}
	for _, line := range settings {
		lines = append(lines, "  "+line)
	}
	if a.volume {
		lines = append(lines, "volumes:", "  - /THEIR/FOLDER  # it starts empty, so copy them in with docker cp")
	}
	return lines
}
