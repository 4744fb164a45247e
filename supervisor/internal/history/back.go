package history

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Back says how far a rollback goes. Its zero value is the previous revision.
type Back struct {
	To           int    // a revision's number
	KeepSettings bool   // only the image goes back: that of To, or else the last other one
	Probation    bool   // to the revision before the one on trial, with today's environment
	Before       string // the operation that is taken back, for a member that goes back with another
}

// WithData is the way back for a rollback with data. A later change of settings has saved none, so only the image goes back.
func (b Back) WithData(a *roster.Agent) Back {
	if b == (Back{}) && a.Previous != nil && a.Previous.Checkpoint == "" && a.Previous.Image == a.Good.Image {
		b.KeepSettings = true
	}
	return b
}

// Target returns the revision that a rollback is for.
func (b Back) Target(db *store.DB, a *roster.Agent) (target roster.Revision, err error) {
	name := a.Spec.Name
	if b.Before != "" {
		return b.before(db, a)
	}
	if b.Probation {
		return BeforeProbation(a), nil
	}
	if b == (Back{}) && a.Previous == nil {
		return target, api.Errorf(api.Invalid, "%s has run only one revision, so there is nothing to roll back to", name)
	}
	if b == (Back{}) {
		return *a.Previous, nil
	}
	entry, found, err := b.find(db, a)
	switch {
	case err != nil:
		return target, err
	case !found && b.To == 0:
		return target, api.Errorf(api.Invalid, "%s has run well on no other image; `drover history %[1]s` lists its revisions", name)
	case !found:
		return target, api.Invalidf("to", "%s has no revision %d; `drover history %[1]s` lists those that are kept", name, b.To)
	}
	target = entry.Revision
	if b.KeepSettings {
		target.Spec = withImage(a.Spec, target.Spec)
		target.Hash = target.Spec.Hash()
	} else if target.Hash == a.Hash {
		target.Spec = a.Spec // they differ only in settings that need no new container, and those stay
	}
	if a.Good != nil && a.Good.Key == target.Key {
		return target, api.Errorf(api.Invalid, "%s already has the image and the spec that this would go back to", name)
	}
	return target, nil
}

// BeforeProbation returns the revision before the one on trial, with today's environment, secrets and x-drover settings.
// So it brings back no revoked key, and takes no agent off the gateway. Without a probation it is the good revision.
func BeforeProbation(a *roster.Agent) roster.Revision {
	if a.Probation == nil {
		return *a.Good
	}
	return withSecrets(a.Probation.Back, a.Good.Spec)
}

func withSecrets(back roster.Revision, today spec.Spec) roster.Revision {
	s := &back.Spec
	s.Environment, s.Secrets, s.Settings, s.SafeDefaults = today.Environment, today.Secrets, today.Settings, today.SafeDefaults
	gateway := func(d spec.Dependency) bool { return d.Agent == spec.GatewayName(today.Project) }
	s.DependsOn = slices.DeleteFunc(slices.Clone(s.DependsOn), gateway)
	if i := slices.IndexFunc(today.DependsOn, gateway); i >= 0 {
		s.DependsOn = append(s.DependsOn, today.DependsOn[i])
	}
	if hash := s.Hash(); hash != back.Hash {
		back.Hash, s.Origin.Hash = hash, "" // Compose gave that for another file
	}
	return back
}

// Notes returns the line with which a dry run names the revision, by its number in `drover history`. There is none
// for a previous revision that many failed tries have pushed out of the history.
func (b Back) Notes(db *store.DB, a *roster.Agent) ([]string, error) {
	entry, found, err := b.find(db, a)
	switch {
	case !found:
		return nil, err
	case b.KeepSettings:
		return []string{fmt.Sprintf("it would go back to the image of revision %d, and keep its present settings", entry.Number)}, nil
	}
	return []string{fmt.Sprintf("it would go back to revision %d", entry.Number)}, nil
}

// find returns the newest entry of the history that the rollback asks for.
func (b Back) find(db *store.DB, a *roster.Agent) (entry Entry, found bool, err error) {
	err = db.View(func(tx *store.Tx) error {
		list, err := Read(tx, a)
		for _, e := range list {
			if b.matches(a, e) {
				entry, found = e, true
			}
		}
		return err
	})
	return entry, found, err
}

func (b Back) matches(a *roster.Agent, e Entry) bool {
	switch {
	case b.Before != "":
		return false
	case b.To != 0:
		return e.Number == b.To
	case b.KeepSettings:
		triedAlready := a.Rejects(roster.Key{Image: e.Image, Hash: withImage(a.Spec, e.Spec).Hash()})
		return e.Ended == api.EndReplaced && a.Good != nil && e.Image != a.Good.Image && !triedAlready
	}
	return a.Previous != nil && e.Key == a.Previous.Key && e.Ended != api.EndFailedGate
}

func withImage(s, from spec.Spec) spec.Spec {
	if s.Image != from.Image || s.Platform != from.Platform {
		if cmp.Or(from.FileImage, from.Image) != cmp.Or(s.FileImage, s.Image) {
			s.Origin.Hash = "" // Compose gave it for a file with another image
		}
		s.Image, s.Platform, s.FileImage = from.Image, from.Platform, from.FileImage
	}
	return s
}
