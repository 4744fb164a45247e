package swap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/history"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/plan"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// A create whose client died holds its name for a while before any listing shows it.
const (
	conflictTries = 50
	conflictPause = 200 * time.Millisecond
)

// Gateways connects agents that have models with their project's gateway.
type Gateways interface {
	Equip(ctx context.Context, b *engine.Blueprint)
	Attach(ctx context.Context, s spec.Spec, id string) error
	Starting(e roster.Entry)
	Erase(op *ops.Op) error
	ProbeEnv(s spec.Spec) []string
	Refresh(ctx context.Context, agents []string)
	Outage(e roster.Entry) (verdict.Excuse, time.Time)
}

func (x *executor) create(ctx context.Context) error {
	target := x.plan.Target
	image, err := x.keepImage(ctx)
	if err != nil {
		return err
	}
	if err := x.describeGood(ctx); err != nil {
		return err
	}
	if err := x.keepGood(ctx); err != nil {
		return err
	}
	if err := x.Engine.Prepare(ctx, target.Spec); err != nil {
		return err
	}
	offered, err := x.offerVolumes(ctx)
	if err != nil {
		return err
	}
	id, err := x.createOrAdopt(ctx, x.blueprint(image, offered.byPath))
	if errors.Is(err, engine.ErrNotFound) && id == "" { // a prune that the roster has not yet heard of
		x.Roster.DoubtImage(target.Image)
		if image, err = x.keepImage(ctx); err == nil {
			id, err = x.createOrAdopt(ctx, x.blueprint(image, offered.byPath))
		}
	}
	if err != nil {
		return err
	}
	c, err := x.Engine.Inspect(ctx, id)
	if err != nil {
		return err
	}
	if c.ImageID != target.Image { // if the tag has just moved, its new image has no checkpoint and no group planned for it
		x.Roster.DoubtImage(target.Image)
		if again, err := x.keepImage(ctx); err != nil {
			return err
		} else if again != image {
			if err := x.Engine.Remove(ctx, id); err != nil {
				return err
			}
			return x.create(ctx)
		}
	}
	x.on[plan.New] = &c
	x.Roster.Show(x.Agent, func(s *roster.Seen) { s.Temp = &c })
	if err := x.recordVolumes(offered, &c); err != nil {
		return err
	}
	if err := x.putLayerBack(ctx, id); err != nil {
		return err
	}
	if _, err := x.Roster.Keep(ctx, target.Spec, c.ImageID); err != nil { // the tag may have moved just now
		return err
	}
	// A revision must not fail its gate for want of its gateway. Any other container is better up than down.
	if err := x.Gateways.Attach(x.Shutdown, target.Spec, id); err != nil && x.plan.Has(plan.Gate) {
		return cmp.Or(context.Cause(x.Shutdown), err)
	}
	return nil
}

// keepImage returns the reference to make the target's container from. An image that has been pruned is pulled
// again by its digest.
func (x *executor) keepImage(ctx context.Context) (string, error) {
	target := x.plan.Target
	image, err := x.Roster.Keep(ctx, target.Spec, target.Image)
	if !errors.Is(err, engine.ErrNotFound) {
		return image, err
	}
	if target.Spec.IsGateway() { // its image is drover's own binary
		return target.Spec.Image, x.Engine.ProvideGatewayImage(ctx, target.Spec.Image)
	}
	why := "it came from no registry"
	if target.Digest != "" {
		pinned := target.Spec
		pinned.Image = target.Digest
		x.Doing(api.PhaseWaiting, "pulling "+target.Digest)
		if err := x.Engine.Pull(x.Shutdown, pinned, nil, nil); x.Shutdown.Err() != nil || errors.Is(err, engine.ErrUnknown) {
			return "", cmp.Or(context.Cause(x.Shutdown), err)
		} else if err != nil {
			x.log.Warn().Err(err).Msg("a pruned image cannot be pulled again")
		}
		image, err = x.Roster.Keep(ctx, target.Spec, target.Image)
		if !errors.Is(err, engine.ErrNotFound) {
			return image, err
		}
		why = "it cannot be pulled as " + target.Digest
	}
	return "", api.Errorf(api.PullFailed, "its image %s (%.19s) has been pruned or removed from this host, and %s; build or pull it, then apply",
		target.Spec.Image, target.Image, why)
}

// keepGood tags the image that a rollback would need, if it is still here. On the containerd image store,
// `docker image prune -a` takes that tag even from an image that is in use.
func (x *executor) keepGood(ctx context.Context) error {
	if good := x.entry.Good; good != nil {
		if _, err := x.Roster.Keep(ctx, good.Spec, good.Image); !errors.Is(err, engine.ErrNotFound) {
			return err
		}
	}
	return nil
}

// describeGood completes a revision that was recorded without its image's digest and version, while that image is still here.
func (x *executor) describeGood(ctx context.Context) error {
	good := x.entry.Good
	if good == nil {
		return nil
	}
	image := x.Roster.Describe(ctx, good.Image)
	image.Content = ""
	if old := x.entry.Named; old != nil && old.ImageID == good.Image {
		image.Content = old.Content
	}
	if described := good.Described(image); described.Digest == good.Digest && described.Version == good.Version && described.Content == good.Content {
		return nil
	}
	return x.Set(x.Op, x.Agent, func(a *roster.Agent) { history.Describe(a, image) })
}

func (x *executor) blueprint(image string, carry map[string]string) engine.Blueprint {
	target := x.plan.Target
	b := engine.Blueprint{
		Name: x.Agent + roster.SuffixNew, Spec: x.joiningMates(target.Spec), Image: image, ImageID: target.Image, Carry: carry,
		Labels: map[string]string{
			roster.LabelInstance:  x.Store.Instance(),
			roster.LabelAgent:     x.Agent,
			roster.LabelSpec:      target.Hash,
			roster.LabelOperation: x.Op.ID,
			roster.LabelReplaces:  "",
		},
	}
	if old := x.entry.Named; old != nil && x.plan.Has(plan.Park) {
		b.Labels[roster.LabelReplaces] = old.ID
	}
	// After a power cut, the engine would otherwise start it on its own half-done migration.
	b.NoRestart = x.plan.Has(plan.Gate)
	if target.Spec.UsesAPI() {
		x.Equip(&b, x.Op.ID)
	}
	x.Gateways.Equip(x.Shutdown, &b)
	return b
}

// createOrAdopt meets a name conflict by adopting the container if its labels say that it is the one wanted.
func (x *executor) createOrAdopt(ctx context.Context, b engine.Blueprint) (id string, err error) {
	for range conflictTries {
		if id, err = x.Engine.Create(ctx, b); !errors.Is(err, engine.ErrConflict) {
			return id, err
		}
		found, err := x.Engine.List(ctx, b.Name)
		if err != nil {
			return "", err
		}
		if len(found) == 0 {
			time.Sleep(conflictPause)
			continue
		}
		other := found[0]
		same := func(label string) bool { return other.Labels[label] == b.Labels[label] }
		switch {
		case !same(roster.LabelInstance) || !same(roster.LabelAgent):
			return "", fmt.Errorf("a container that is not drover's is named %s: %w", b.Name, engine.ErrConflict)
		case same(roster.LabelOperation) && same(roster.LabelSpec) && same(roster.LabelReplaces) &&
			other.ImageID == b.ImageID && other.Status == engine.Created:
			return other.ID, x.Engine.Connect(ctx, other.ID, b.Spec)
		}
		if err := errors.Join(x.Engine.Stop(ctx, other.ID, HaltGrace), x.Engine.Remove(ctx, other.ID)); err != nil {
			return "", err
		}
	}
	return "", err
}
