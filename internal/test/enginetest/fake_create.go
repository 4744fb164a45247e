package enginetest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// Check notes a spec's external networks and volumes, of which the fake has none.
func (c *Client) Check(ctx context.Context, s spec.Spec) ([]string, error) {
	return read(ctx, c, "Check", func() ([]string, error) { return lacks(s), nil })
}

// Prepare fails for what Check notes, and makes again the networks that were removed.
func (c *Client) Prepare(ctx context.Context, s spec.Spec) error {
	_, err := read(ctx, c, "Prepare", func() (none struct{}, err error) {
		if notes := lacks(s); len(notes) > 0 {
			err = api.Errorf(api.Invalid, "%s", notes[0])
			return none, err
		}
		for _, name := range networksOf(s) {
			c.f.networks[name] = network{generation: c.f.networks[name].generation}
		}
		return none, nil
	})
	return err
}

func lacks(s spec.Spec) (notes []string) {
	for _, network := range s.Definitions.Networks {
		if network.External {
			notes = append(notes, "the external network "+network.Name+" does not exist")
		}
	}
	for _, volume := range s.Definitions.Volumes {
		if volume.External {
			notes = append(notes, "the external volume "+volume.Name+" does not exist")
		}
	}
	slices.Sort(notes)
	return notes
}

// Connect only checks that the container exists.
func (c *Client) Connect(ctx context.Context, id string, _ spec.Spec) error {
	return c.change(ctx, "Connect", id, func(*box) error { return nil })
}

// Create heeds the spec's labels, environment, restart policy, health check, volumes, networks, ports and shared namespaces.
func (c *Client) Create(ctx context.Context, bp engine.Blueprint) (string, error) {
	return read(ctx, c, "Create", func() (string, error) {
		b, err := c.f.create(bp)
		if err != nil {
			return "", err
		}
		if !bp.Spec.IsGateway() {
			b.Labels["com.docker.compose.project"], b.Labels["com.docker.compose.service"] = bp.Spec.Project, bp.Spec.Service
		}
		if b.Policy = bp.Spec.RestartPolicy(); bp.NoRestart {
			b.Policy = "no"
		}
		return b.ID, nil
	})
}

func (f *Fake) create(bp engine.Blueprint) (*box, error) {
	s, img := bp.Spec, f.image(bp.Image)
	if img == nil || !img.isFor(s.Platform) {
		return nil, missing("image", bp.Image)
	}
	if err := f.vacant(bp.Name); err != nil {
		return nil, err
	}
	b := &box{
		Container: engine.Container{
			Summary: engine.Summary{ID: f.newID(), Name: bp.Name, ImageID: img.id, Content: img.content, Labels: merge(img.does.Labels, s.Labels, bp.Labels), Status: engine.Created},
			Policy:  cmp.Or(s.Restart, "no"), Check: checkOf(img.does, s.Healthcheck), Volumes: map[string]string{},
			StopTimeout: (s.StopTimeout() + time.Second - 1).Truncate(time.Second), ImageName: bp.Image,
		},
		serial: f.serial, blueprint: bp, does: img.does, env: merge(img.does.Env), mounts: map[string]string{}, files: files{},
	}
	for name, value := range s.Environment {
		if delete(b.env, name); value != nil {
			b.env[name] = *value
		}
	}
	maps.Copy(b.env, bp.Env)
	b.Variables = slices.Sorted(maps.Keys(b.env))
	for _, name := range s.Shares() {
		if other := f.find(name); other != nil { // otherwise the engine keeps the name, and the start fails
			name = other.ID
		}
		b.Joins = append(b.Joins, name)
	}
	b.declarePorts()
	f.mount(b)
	f.connect(b)
	f.containers[b.ID] = b
	f.announce(b, "create")
	return b, nil
}

func (f *Fake) mount(b *box) {
	anonymous := slices.Clone(b.does.Volumes)
	for _, m := range b.blueprint.Spec.Volumes {
		anonymous = slices.DeleteFunc(anonymous, func(target string) bool { return target == m.Target })
		if m.Source != "" {
			b.mounts[m.Target] = m.Source
			b.Mounts = append(b.Mounts, f.mountOf(m))
		} else if m.Type == "volume" {
			anonymous = append(anonymous, m.Target)
		}
	}
	for _, target := range anonymous {
		b.Volumes[target] = cmp.Or(b.blueprint.Carry[target], f.newID())
		b.Mounts = append(b.Mounts, f.mountOf(spec.Mount{Type: "volume", Source: b.Volumes[target], Target: target}))
	}
	maps.Copy(b.mounts, b.Volumes)
	f.mountRest(b)
	for _, name := range b.mounts {
		if f.volumes[name] == nil {
			f.volumes[name] = files{}
		}
	}
}

func checkOf(does Behaviour, own spec.Healthcheck) *engine.Check {
	test := own.Test
	if len(test) == 0 && does.Check {
		test = []string{"CMD", Agent, "health"}
	}
	if len(test) < 2 {
		return nil
	}
	command := test[1:]
	if test[0] == "CMD-SHELL" {
		command = slices.Concat([]string{"/bin/sh", "-c"}, command)
	}
	return &engine.Check{
		Command:     command,
		Interval:    cmp.Or(time.Duration(own.Interval), does.CheckInterval, 30*time.Second),
		Timeout:     cmp.Or(time.Duration(own.Timeout), 30*time.Second),
		StartPeriod: time.Duration(own.StartPeriod),
		Retries:     cmp.Or(own.Retries, 3),
	}
}

func merge(all ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, m := range all {
		maps.Copy(merged, m)
	}
	return merged
}
