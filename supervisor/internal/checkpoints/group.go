package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/group"
)

// A group's checkpoint has a part in the folder of each member that has data, all under one ID. A mount that members
// share is in the part of only one of them.

func (k *Keeper) groupOf(agent string) group.Group { return group.Find(k.Roster.All()).Of(agent) }

func (s Subject) hasMate(agent string) bool {
	return slices.ContainsFunc(s.Mates, func(mate Subject) bool { return mate.Spec.Name == agent })
}

// WithMates makes each subject a mate of the others.
func WithMates(subjects []Subject) []Subject {
	all := slices.Clone(subjects)
	for i := range all {
		all[i].Mates = slices.Concat(subjects[:i], subjects[i+1:])
	}
	return all
}

// ownShare leaves out the sources that a mate saves: the first by name, of those that cover all of one. What any of
// them excludes there stays excluded. A member keeps what it is about to restore.
func (k *Keeper) ownShare(h host, s Subject, sources []tree.Source) []tree.Source {
	var loaded tree.Manifest
	if s.Load != nil && s.Mates != nil {
		loaded, _ = k.Get(s.Spec.Name, s.Load.ID) // its restore reports that
	}
	for _, mate := range s.Mates {
		theirs, _ := mate.sources(h) // that one's own draft reports it
		for _, other := range theirs {
			named := func(own tree.Source) bool { return own.Name == other.Name }
			switch i := slices.IndexFunc(sources, named); {
			case i < 0:
			case mate.Spec.Name < s.Spec.Name && other.Paths == nil && other.MountPoints == nil && !slices.ContainsFunc(loaded.Sources, named):
				sources = slices.Delete(sources, i, i+1)
			default:
				for _, pattern := range slices.Concat(mate.settings().Exclude, other.Exclude) {
					if inside, whole := strings.CutPrefix(pattern, other.Target+"/"); whole {
						pattern = sources[i].Target + "/" + inside
					}
					sources[i].Exclude = append(sources[i].Exclude, pattern)
				}
			}
		}
	}
	return sources
}

// Save makes the checkpoint of agents that are stopped: of one, or of a group. The ID is empty if nothing is covered.
func Save(drafts ...*Draft) (id string, err error) {
	ctx := context.Background()
	if err := eachWithData(drafts, func(d *Draft) error { return d.finish(ctx, d.secondPass) }); err != nil {
		return "", err
	}
	return commit(ctx, drafts, (*Draft).info)
}

func eachWithData(drafts []*Draft, do func(*Draft) error) error {
	var all errgroup.Group
	for _, d := range drafts {
		if d.HasData() {
			all.Go(func() error { return tasks.Guard(d.keeper.Log, func() error { return do(d) }) })
		}
	}
	return all.Wait()
}

// commit makes a checkpoint of each draft that has data.
func commit(ctx context.Context, drafts []*Draft, describe func(*Draft) tree.Info) (id string, err error) {
	var members, parts []string
	for _, d := range drafts {
		if members = append(members, d.agent); d.HasData() {
			parts = append(parts, d.agent)
		}
	}
	shared := tree.NewID(time.Now())
	err = eachWithData(drafts, func(d *Draft) error {
		info := describe(d)
		if len(drafts) > 1 {
			info.SharedID, info.Group, info.Parts = shared, members, parts
		}
		return d.commit(ctx, info)
	})
	for _, d := range drafts {
		id = cmp.Or(id, d.saved)
	}
	return id, err
}

// Parts returns the agents that have a part of one of an agent's checkpoints. It fails if one of those parts is gone.
func (k *Keeper) Parts(agent, id string) ([]string, error) {
	holders, err := k.holders(agent, id)
	for _, name := range holders {
		if _, gone := k.Get(name, id); gone != nil {
			return nil, api.Errorf(api.CodeOf(gone), "the checkpoint %s of the group of %s is not whole: %v", id, agent, gone)
		}
	}
	return holders, err
}

// holders returns the agents that should have a part of one of an agent's checkpoints.
func (k *Keeper) holders(agent, id string) ([]string, error) {
	m, err := k.Get(agent, id)
	if api.CodeOf(err) == api.NotFound {
		own, _ := k.Roster.Get(agent)
		for _, e := range k.Roster.All() {
			if own.Agent != nil && e.HasCheckpoints && e.Spec.Project == own.Spec.Project {
				if theirs, _ := tree.Read(k.Folder(e.Spec.Name), id); slices.Contains(theirs.Group, agent) {
					return theirs.Parts, nil
				}
			}
		}
	}
	if slices.Contains(m.Group, agent) {
		return m.Parts, nil
	}
	if err != nil && !errors.Is(err, tree.ErrDamaged) {
		return nil, err
	}
	return []string{agent}, nil
}

// describeFor is Describe, with all the parts of a group's checkpoint.
func (k *Keeper) describeFor(agent string, m tree.Manifest) api.Checkpoint {
	all := Describe(m)
	if !slices.Contains(m.Group, agent) {
		return all
	}
	all.Group, all.Paths, all.Files, all.Bytes, all.AddedBytes = m.Group, []string{}, 0, 0, 0
	if !slices.Contains(m.Parts, agent) {
		all.Image, all.ImageID = "", ""
	}
	for _, name := range m.Parts {
		part, err := tree.Read(k.Folder(name), m.ID)
		all.Parts = append(all.Parts, api.CheckpointPart{Agent: name, Paths: pathsOf(part.Sources), Files: part.Files, Bytes: part.Bytes, Missing: err != nil})
		all.Files, all.Bytes, all.AddedBytes = all.Files+part.Files, all.Bytes+part.Bytes, all.AddedBytes+part.AddedBytes
		for _, path := range pathsOf(part.Sources) {
			all.Paths = append(all.Paths, placeFor(agent, name, path))
		}
	}
	return all
}

// placeFor names a path in a member's container, to someone who has asked about that agent.
func placeFor(agent, member, path string) string {
	if member == agent {
		return path
	}
	return member + ":" + path
}

// OtherWriters says which of a member's mounts a running container outside its group writes too.
func (k *Keeper) OtherWriters(ctx context.Context, s Subject) (lines []string, err error) {
	h, err := k.host(ctx, s)
	if err != nil {
		return nil, err
	}
	sources, _ := s.sources(h) // its draft reports that
	if h, err = k.withRunning(ctx, s, h); err != nil {
		return nil, err
	}
	for _, source := range sources {
		if why := h.whyShared(s.Spec, source); why != "" {
			lines = append(lines, s.Spec.Name+":"+source.Target+": "+why)
		}
	}
	return lines, nil
}
