package change

import (
	"context"
	"fmt"
	"strings"

	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/spec/known"
	"github.com/drover/drover/supervisor/internal/roster"
)

func (s *Images) release(ctx context.Context, r roster.Revision) known.Release {
	_, tag, _ := registry.Split(r.Spec.Image)
	if r.Image == "" {
		return known.Release{Tag: tag}
	}
	image := s.roster.Describe(ctx, r.Image)
	return known.Release{Tag: tag, Env: image.Env, Labels: image.Labels}
}

// withinMajor keeps a database on its image, if the target's has another major version that no person has asked for.
// A restart or an apply has not asked for one that only drover's own pull has put under the same tag.
func (s *Images) withinMajor(ctx context.Context, e roster.Entry, target roster.Revision) roster.Revision {
	if e.Agent == nil || e.Good == nil || target.Image == "" || target.Image == e.Good.Image || e.Spec.Image != e.Good.Spec.Image {
		return target
	}
	asked := s.Upgrades || s.Refresh || target.Spec.PullPolicy == "always" || target.Spec.Image != e.Good.Spec.Image
	if !s.Unattended && (asked || !s.roster.Pulled(target.Spec, target.Image)) {
		return target
	}
	present := s.release(ctx, *e.Good)
	was, now, crosses := target.Spec.Known(present.Variables()...).Crosses(present, s.release(ctx, target))
	if !crosses {
		return target
	}
	name := e.Spec.Name
	why := fmt.Sprintf("%s stays on version %s of its database, because %s is version %s, which may not read its data; "+
		"name a tag of %[2]s in its file, or run `drover upgrade %[1]s --pull` to cross", name, was, target.Spec.Image, now)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.op != nil && s.heldBack[name] == "" {
		s.op.Note("%s", why)
	}
	if s.heldBack[name] = why; target.Spec.Image != e.Spec.Image { // a release that it would have followed
		target.Spec, target.Hash = e.Spec, e.Hash
	}
	return onImageOf(e.Good, target)
}

// HeldBack says why the set has kept an agent from a new major version, or returns "".
func (s *Images) HeldBack(agent string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heldBack[agent]
}

// knownNotes say which known image applies to an apply's spec or to a new container, and what follows from that.
func (c *Change) knownNotes(f Forecast) []string {
	if c.Spec == nil && f.Plan.Target.Hash == "" {
		return nil
	}
	s := c.Target.Spec
	image := s.Known(c.Images.release(c.Context(), c.Target).Variables()...)
	if image.Name == "" {
		return nil
	}
	notes := []string{fmt.Sprintf("drover knows its image as the %s %s: %s", image.Kind, image.Name, effects(image, s))}
	if len(s.Settings.Models) > 0 && image.Gateway != "" {
		notes = append(notes, "to point it at the gateway, "+image.Gateway)
	}
	if image.Advice != "" {
		notes = append(notes, image.Advice)
	}
	return notes
}

func effects(image known.Image, s spec.Spec) string {
	switch {
	case image.Kind == known.Database:
		return "no unattended upgrade takes it across a major version"
	case image.Kind == known.ModelStore:
		return "its models in " + strings.Join(image.Models, ", ") + " are not copied"
	case image.Kind == known.Proxy && len(s.Upstreams()) == 0:
		return "list the services behind it in its depends_on, and it is restarted when one gets another address"
	case image.Kind == known.Proxy:
		return "it is restarted when " + strings.Join(s.Upstreams(), " or ") + " gets another address"
	case image.NeverRewind != nil:
		return "its sessions are never rewound, and " + image.ReadyURL + " tells when it is ready"
	}
	return image.ReadyURL + " tells when it is ready"
}
