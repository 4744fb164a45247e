package enginetest

import (
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// ImportImage adds an image that another fake had, under the same ID and tags.
func (f *Fake) ImportImage(id string, tags []string, does Behaviour) {
	f.locked(func() {
		f.images[id] = &image{id: id, content: id, does: does}
		for _, tag := range tags {
			f.tag(id, tag, "tag")
		}
	})
}

// ImportVolume adds a volume that another fake had. With OnDisk, its files are those that its folder holds.
func (f *Fake) ImportVolume(name string) { f.locked(func() { f.volumes[name] = files{} }) }

// ImportContainer adds a container that another fake had, or a worker that has exited. s is what it was made from.
// One that was running runs on, and is not started again.
func (f *Fake) ImportContainer(c engine.Container, s spec.Spec) {
	f.locked(func() {
		if c.Labels[engine.WorkerLabel] != "" {
			ended := make(chan struct{})
			close(ended)
			f.serial++
			f.containers[c.ID] = &box{Container: c, serial: f.serial, working: ended}
			return
		}
		b, err := f.create(engine.Blueprint{Name: c.Name, Spec: s, Image: c.ImageID, Labels: c.Labels, Carry: c.Volumes})
		must(err)
		delete(f.containers, b.ID)
		b.ID, b.Status, b.Policy, b.StartedAt, b.FinishedAt, b.ExitCode = c.ID, c.Status, c.Policy, c.StartedAt, c.FinishedAt, c.ExitCode
		f.containers[b.ID] = b
		if b.stopped = c.Status != engine.Running; !b.stopped {
			b.begin(engine.Running)
		}
	})
}
