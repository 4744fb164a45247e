package swap

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Only its container says whose an anonymous volume is. So drover remembers the last one that an agent had at each path,
// and a new container gets that wherever it would get an empty one: after a rollback to an image with another VOLUME, or
// after the agent was removed. The key has the project in it, since another project's agent of that name is a stranger.
const anonymous = store.Bucket[volumes]("swap.volumes")

type volumes struct {
	Had map[string]string `json:"had"` // path to name

	// What the last container that got other volumes than its predecessor's has to say of them.
	Operation string   `json:"operation,omitempty"`
	Got       []string `json:"got,omitempty"`
	Left      []string `json:"left,omitempty"`
}

func volumesKey(s spec.Spec) string { return s.Project + "/" + s.Name }

func (s *Swapper) volumesOf(agent spec.Spec) (v volumes, err error) {
	err = s.Store.View(func(tx *store.Tx) error {
		v, _, err = anonymous.Get(tx, volumesKey(agent))
		return err
	})
	return v, err
}

// Carry returns the anonymous volumes that the agent's next container may get, by path.
func (s *Swapper) Carry(e roster.Entry) (map[string]string, error) {
	v, err := s.volumesOf(e.Spec)
	return overlaid(v.Had, presentVolumes(e)), err
}

func presentVolumes(e roster.Entry) map[string]string {
	if e.Named != nil {
		return e.Named.Volumes
	}
	return e.Volumes
}

func overlaid(earlier, later map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, earlier)
	maps.Copy(all, later)
	return all
}

// KeepVolumes remembers the anonymous volumes of an agent that is being removed.
func KeepVolumes(tx *store.Tx, e roster.Entry) error {
	if e.Agent == nil || len(e.Volumes) == 0 {
		return nil
	}
	v, _, err := anonymous.Get(tx, volumesKey(e.Spec))
	if err != nil {
		return err
	}
	return anonymous.Put(tx, volumesKey(e.Spec), volumes{Had: overlaid(v.Had, e.Volumes)})
}

// VolumeNotes says which anonymous volumes an operation's container got back and, if it was accepted, which it left behind.
func (s *Swapper) VolumeNotes(e roster.Entry, operation string) []string {
	v, err := s.volumesOf(e.Spec)
	switch {
	case err != nil:
		return []string{"what became of its anonymous volumes cannot be read: " + err.Error()}
	case v.Operation != operation:
		return nil
	case e.MadeBy != operation:
		return v.Got
	}
	return slices.Concat(v.Got, v.Left)
}

// offer is the anonymous volumes that a container is made with.
type offer struct {
	byPath map[string]string
	gone   []string // the engine makes these anew, under the name by which checkpoints know them
}

func (x *executor) offerVolumes(ctx context.Context) (o offer, err error) {
	if o.byPath, err = x.Carry(x.entry); err != nil {
		return o, err
	}
	for path, name := range o.byPath {
		if old := x.entry.Named; old != nil && old.Volumes[path] == name {
			continue
		}
		if there, err := x.Engine.HasVolume(ctx, name); err != nil {
			return o, err
		} else if !there {
			o.gone = append(o.gone, name)
		}
	}
	return o, nil
}

// recordVolumes stores how the new container's anonymous volumes differ from its predecessor's, if they do.
func (x *executor) recordVolumes(o offer, c *engine.Container) error {
	v, before := volumes{Had: o.byPath, Operation: x.Op.ID}, presentVolumes(x.entry)
	for _, path := range slices.Sorted(maps.Keys(o.byPath)) {
		name := o.byPath[path]
		mounted := slices.ContainsFunc(c.Mounts, func(m engine.Mount) bool { return m.Volume == name })
		switch {
		case c.Volumes[path] == name && slices.Contains(o.gone, name):
			v.Got = append(v.Got, fmt.Sprintf("its anonymous volume %s has been removed from this host, so %s starts empty", name, path))
		case c.Volumes[path] == name && before[path] != name:
			v.Got = append(v.Got, fmt.Sprintf("it gets back the anonymous volume %s that it had at %s", name, path))
		case !mounted && before[path] == name && !slices.Contains(o.gone, name):
			v.Left = append(v.Left, fmt.Sprintf("its data at %s stays behind in the anonymous volume %s, which the new container does not mount; "+
				"a rollback gets it back, unless `docker volume prune` has removed it", path, name))
		}
	}
	if v.Got == nil && v.Left == nil {
		return nil
	}
	return x.Op.Commit(func(tx *store.Tx) error { return anonymous.Put(tx, volumesKey(x.entry.Spec), v) })
}
