package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/checkpoints"
	"github.com/drover/drover/supervisor/internal/layer"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
)

const notBack = api.TopicNotPutBack

func (x *exam) dataUnknown(what string, err error) {
	x.say(notBack, api.LevelUnknown, "%s is not known: %v", what, ops.WithoutEngineText(ops.ErrorOf(err)))
}

// subjects are the agent's data and then its mates', as a change to a new image would save them.
func (x *exam) subjects() []checkpoints.Subject {
	subjects := []checkpoints.Subject{{Entry: x.e, Next: x.e.Spec, ForChange: true}}
	if x.group.Members == nil {
		return subjects
	}
	for _, mate := range x.agents {
		if mate.Spec.Name != x.e.Spec.Name && x.group.Member(mate.Spec.Name).Agent != "" {
			subjects = append(subjects, checkpoints.Subject{Entry: mate, Next: mate.Spec, ForChange: true})
		}
	}
	return checkpoints.WithMates(subjects)
}

// checkData says what a failed release would get back, and then what it would not.
func (x *exam) checkData(ctx context.Context) {
	s, first := x.subjects()[0], len(x.findings)
	var back []string
	outlook, err := x.data.Foresee(ctx, s)
	switch {
	case err != nil:
		x.dataUnknown("what its checkpoints cover", err)
	case plan.SavesForRelease(x.e, x.group.Members != nil):
		back = x.checkCovered(ctx, s, outlook)
		x.checkLeftOut(outlook)
	default:
		x.checkUnsaved(outlook)
	}
	x.checkDatabases()
	x.checkOutsideVolumes(ctx)
	if !slices.ContainsFunc(x.findings[first:], func(f api.Finding) bool { return f.Topic == notBack }) {
		x.say(notBack, api.LevelOK, "nothing that drover can see")
	}
	text := "its previous container"
	if len(back) > 0 {
		text += ", and the data in " + and(back)
	}
	if x.group.Members != nil {
		text += "; it goes back with the group " + x.group.Name + " (" + strings.Join(x.group.Names(), ", ") + ")"
	}
	x.findings = slices.Insert(x.findings, first, api.Finding{Topic: api.TopicPutBack, Level: api.LevelOK, Text: text})
}

func (x *exam) checkUnsaved(outlook checkpoints.Outlook) {
	paths := outlook.Paths()
	for _, left := range outlook.LeftOut {
		paths = append(paths, left.Path)
	}
	switch {
	case len(paths) == 0:
	case x.e.Spec.SafeDefaults:
		x.say(notBack, api.LevelRisk, "%s: it has `checkpoint: false`, so what a failed release writes there stays", and(paths))
		x.add(additions{checkpoint: true})
	default:
		x.say(notBack, api.LevelRisk, "%s: it was applied before drover saved data by default; run `drover apply` again", and(paths))
	}
}

// checkCovered returns the paths that drover would put back by itself.
func (x *exam) checkCovered(ctx context.Context, s checkpoints.Subject, outlook checkpoints.Outlook) (back []string) {
	if back = outlook.Paths(); len(back) == 0 {
		return nil
	}
	all := and(back)
	if err := x.data.CheckFolder(); err != nil {
		x.say(notBack, api.LevelRisk, "%s: %v", all, ops.ErrorOf(err))
		return nil
	}
	switch large, err := x.data.TooLarge(ctx, s); {
	case errors.Is(err, checkpoints.ErrNoWorker):
		x.say(notBack, api.LevelRisk, "%s: %v, so an upgrade goes ahead with nothing saved", all, checkpoints.ErrNoWorker)
		return nil
	case errors.Is(err, tree.ErrNoRoom):
		x.say(api.TopicPutBack, api.LevelGap, "an upgrade would be held back: %v", ops.ErrorOf(err))
	case err != nil:
		x.dataUnknown("whether a mount is too large to be saved by default", err)
	case large != nil:
		x.say(notBack, api.LevelRisk, "%s: too large to be saved by default", and(large))
		x.add(additions{checkpoint: true})
		back = slices.DeleteFunc(back, func(path string) bool { return slices.Contains(large, path) })
	}
	x.checkSpared(outlook)
	return x.checkOutsiders(ctx, back)
}

// checkSpared names the host folders that only the second try rewinds.
func (x *exam) checkSpared(outlook checkpoints.Outlook) {
	setback := plan.Setback{Alone: x.group.Members == nil, Asked: x.e.Spec.Settings.Checkpoint != nil}
	var spared []string
	for _, source := range outlook.Covered {
		mount := plan.Mount{Name: source.Name, HostFolder: source.HostFolder, KnownData: slices.Contains(x.e.Spec.Known().Data, source.Target)}
		if first, _ := plan.Rewinds(setback, []plan.Mount{mount}); len(first) == 0 {
			spared = append(spared, source.Target)
		}
	}
	if spared != nil {
		x.say(api.TopicPutBack, api.LevelNote, "%s: you may write to this host folder too, so it is saved, and rewound only if a SQLite file in it "+
			"has changed or the old release fails without that", and(spared))
	}
}

// checkOutsiders returns those of the paths that drover would rewind, given who else writes the data now. One outsider
// keeps it from rewinding any of a group's.
func (x *exam) checkOutsiders(ctx context.Context, paths []string) []string {
	found, err := x.findOutsiders(ctx)
	if err != nil {
		x.dataUnknown("who else writes its data", err)
	}
	if found == nil {
		return paths
	}
	x.say(notBack, api.LevelRisk, "what something else writes too is saved, but for now drover would not rewind it by itself: %s. "+
		"End that before an upgrade, or put the other service in its group", strings.Join(found, "; "))
	return slices.DeleteFunc(paths, func(path string) bool {
		return x.group.Members != nil || slices.ContainsFunc(found, func(line string) bool { return strings.Contains(line, ":"+path+": ") })
	})
}

func (x *exam) findOutsiders(ctx context.Context) (found []string, _ error) {
	var own []string
	members := x.subjects()
	for _, m := range members {
		if m.Named != nil {
			own = append(own, m.Named.Addresses...)
		}
	}
	for _, m := range members {
		lines, err := x.swap.Outsiders(ctx, m, x.group.Member(m.Spec.Name).Database, own)
		if found = append(found, lines...); err != nil {
			return found, err
		}
	}
	return found, nil
}

func (x *exam) checkLeftOut(outlook checkpoints.Outlook) {
	own := cmp.Or(x.e.Spec.Settings.Checkpoint, &spec.Checkpoint{})
	for _, left := range outlook.LeftOut {
		switch left.Cause {
		case checkpoints.Chosen:
			x.say(notBack, api.LevelNote, "%s: %s", left.Path, left.Reason)
		case checkpoints.Shared:
			x.say(notBack, api.LevelRisk, "%s: %s. Give them all one group or, if it need not go back, name it in `checkpoint.exclude`", left.Path, left.Reason)
			x.joinGroup()
		case checkpoints.Unnamed:
			x.say(notBack, api.LevelRisk, "%s: %s", left.Path, left.Reason)
			x.add(additions{paths: append(outlook.Paths(), left.Path+"/ITS_DATA")})
		default:
			x.say(notBack, api.LevelRisk, "%s: %s. Mount it read-only or, if it need not go back, say so", left.Path, left.Reason)
			x.add(additions{exclude: append(slices.Clone(own.Exclude), tree.Literal(left.Path))})
		}
	}
	if len(outlook.Exclude) > 0 && len(outlook.Covered) > 0 {
		x.say(notBack, api.LevelNote, "what is excluded on purpose: %s", strings.Join(outlook.Exclude, ", "))
	}
}

// joinGroup gives the same name to each service of a project that has none yet, so that following it joins them.
func (x *exam) joinGroup() {
	if own := x.e.Spec.Settings.Group; own != "" {
		x.findings[len(x.findings)-1].Text += ". This service has `group: " + yamlText(own) + "` already"
		return
	}
	x.set("group: " + yamlText(x.e.Spec.Project) + "  # the same in each of those services")
}

func (x *exam) checkDatabases() {
	outside := slices.DeleteFunc(slices.Clone(x.databases[x.e.Spec.Name]), func(db string) bool { return x.group.Member(db).Agent != "" })
	if len(outside) > 0 {
		x.say(notBack, api.LevelRisk, "what it changes in %s: that database is not in a group with it, so a failed migration stays. "+
			"Give the database and all its users one group", and(outside))
		x.joinGroup()
	}
}

func (x *exam) checkOutsideVolumes(ctx context.Context) {
	if x.e.Named == nil || x.e.IsJob() {
		return
	}
	changed, err := x.engine.Diff(ctx, x.e.Named.ID)
	if err != nil {
		x.dataUnknown("what it has written outside its volumes", err)
	}
	worth := layer.Worth(changed, x.e.Spec)
	if len(worth) == 0 {
		return
	}
	const few = 3
	files := checkpoints.ListOf(tree.Paths{Count: int64(len(worth)), List: worth[:min(len(worth), few)]})
	if layer.Applies(x.e.Spec) {
		x.say(notBack, api.LevelGap, "a new container starts without the files that are outside any volume, though a checkpoint keeps up to %s of them: %s",
			size(layer.Limit(x.e.Spec)), files)
	} else {
		x.say(notBack, api.LevelRisk, "these files are outside any volume, and are lost with the container: %s", files)
	}
	x.add(additions{volume: true})
}
