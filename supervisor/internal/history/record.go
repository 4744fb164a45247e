package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
	"github.com/drover/drover/supervisor/internal/verdict"
)

// These transitions are the only changes to the revisions in an agent's record. Each is called inside an Edit.

// maxRejected bounds an agent's memory of bad revisions. The oldest is forgotten first.
const maxRejected = 32

// SetSpec replaces the spec, also in the revisions that differ from it only in what needs no new container.
func SetSpec(a *roster.Agent, s spec.Spec) {
	a.Spec, a.Hash = s, s.Hash()
	for _, r := range []**roster.Revision{&a.Good, &a.Previous} {
		if *r != nil && (*r).Hash == a.Hash {
			*r = new(**r)
			(*r).Spec = s
		}
	}
}

// Want stores the spec that a change is for. If that is on trial, the present one is kept for FallBack.
func Want(a *roster.Agent, s spec.Spec, onTrial bool) {
	a.Fallback = cmp.Or(a.Fallback, new(a.Spec))
	if !onTrial {
		a.Fallback = nil
	}
	SetSpec(a, s)
}

// FallBack undoes the spec of a swap that did not succeed.
func FallBack(a *roster.Agent) {
	if a.Fallback != nil {
		SetSpec(a, *a.Fallback)
		a.Fallback = nil
	}
}

// Adopt makes the revision of c the good one, if the agent still has its spec.
func Adopt(a *roster.Agent, c *engine.Container) {
	s, known := a.SpecOf(c)
	if !known {
		return
	}
	next := roster.Revision{Key: roster.KeyOf(c)}
	switch {
	case a.Good == nil:
	case a.Good.Key == next.Key:
		next = *a.Good
	default:
		a.Previous = a.Good
	}
	next.Spec = s
	a.Good = &next
	a.Rejected = slices.DeleteFunc(a.Rejected, func(k roster.Key) bool { return k == next.Key })
	if next.Hash == a.Hash {
		a.Fallback = nil
	}
}

// Describe adds what is known of an image to the good revision, if that has it.
func Describe(a *roster.Agent, image engine.Image) {
	if a.Good != nil && a.Good.Image == image.ID {
		a.Good = new(a.Good.Described(image))
		a.Rejected = slices.DeleteFunc(a.Rejected, func(k roster.Key) bool { return k == a.Good.ByContent() })
	}
}

// Acceptance is a container that becomes the agent's.
type Acceptance struct {
	Maker
	Container  *engine.Container
	Image      engine.Image
	Checkpoint string // holds the data that it was given
	Gated      bool
	Restored   bool             // that data was a checkpoint's
	TakenOver  *roster.Revision // what the container ran that it replaces, if drover did not make that
}

// TakenOver returns the revision of a container that drover did not make: its image, under the agent's spec.
func TakenOver(s spec.Spec, c *engine.Container, image engine.Image) *roster.Revision {
	if !strings.HasPrefix(c.ImageID, "sha256:"+strings.TrimPrefix(c.ImageName, "sha256:")) {
		s = withImage(s, spec.Spec{Image: c.ImageName, Platform: s.Platform})
	}
	return new(roster.Revision{Key: roster.Key{Image: c.ImageID, Hash: s.Hash()}, Spec: s}.Described(image))
}

// Passed records an acceptance. A new revision enters the history and begins its probation. mended is false for the
// same revision once more, with no gate, which shows nothing about earlier failures.
func Passed(tx *store.Tx, a *roster.Agent, got Acceptance) (mended bool, err error) {
	list, err := Read(tx, a)
	if old := got.TakenOver; old != nil && a.Good == nil && old.Image != got.Container.ImageID { // it is the way back
		a.Good, list = old, add(list, Entry{Revision: *old, Ended: api.EndCurrent}, nil)
	}
	before, earlier, probation := a.Good, a.Previous, a.Probation
	for _, old := range a.Revisions() {
		if before != nil && old.Image != before.Image && old.Image == got.Container.ImageID && !got.Restored {
			LeftUnrewound(a, old.Checkpoint)
		}
	}
	if got.Actor == "" && before != nil && before.Image != got.Container.ImageID && !a.Spec.IsGateway() {
		got.Container = catchUp(a, *got.Container)
	}
	Adopt(a, got.Container)
	Describe(a, got.Image)
	if a.Good == nil || err != nil {
		return false, err
	}
	a.Moved = move(before, *a.Good, got.Maker, got.Checkpoint)
	if before != nil && before.Key == a.Good.Key {
		if got.Gated {
			a.Failure = nil
		}
		if got.Gated && got.Restored {
			a.Probation = nil
		}
		return got.Gated, nil
	}
	if before == nil || before.Spec.Image != a.Good.Spec.Image {
		if err := roster.ForgetRemoval(tx, a.Good.Spec); err != nil {
			return false, err
		}
	}
	a.Failure, a.Probation = nil, nil
	if a.FailedProbation == a.Good.Image {
		a.FailedProbation = ""
	}
	now := time.Now().UTC()
	if before != nil {
		previous := *before
		previous.Checkpoint = got.Checkpoint
		if a.Previous = &previous; before.Image != a.Good.Image {
			a.LastImage = nil
		} else if earlier != nil && earlier.Image != before.Image {
			a.LastImage = earlier
		}
		a.Probation = nextProbation(a, probation, got)
	}
	if i := slices.IndexFunc(list, func(e Entry) bool { return e.Ended == api.EndCurrent }); i >= 0 && a.Previous != nil {
		list[i].Revision, list[i].Ended, list[i].EndedAt = *a.Previous, api.EndReplaced, now
		if probation != nil && probation.Failed.Reached() {
			list[i].Ended = api.EndFailedProbation
		}
	}
	list = add(list, Entry{Revision: *a.Good, Actor: got.Actor, Operation: got.Operation, At: now, Ended: api.EndCurrent}, before)
	return true, revisions.Put(tx, a.Spec.Name, list)
}

// catchUp is for a container with another image whose operation the database does not know, as after a restore from a
// backup. That image may have migrated the data, so the agent's spec follows it. It returns c as if made from that spec.
func catchUp(a *roster.Agent, c engine.Container) *engine.Container {
	if c.Labels[roster.LabelSpec] != a.Hash {
		if strings.HasPrefix(c.ImageName, roster.KeptImages) { // such a tag does not last
			c.ImageName = c.ImageID
		}
		SetSpec(a, a.Spec.Following(c.ImageName))
	}
	c.Labels = map[string]string{roster.LabelSpec: a.Hash}
	return &c
}

// Kept records that a member which keeps its container has come through a change of its group.
func Kept(a *roster.Agent, got Acceptance) {
	a.Moved = &roster.Move{Operation: got.Operation, Checkpoint: got.Checkpoint}
	if got.Restored {
		MayRewind(a, nil)
	}
}

// nextProbation returns the probation that a new revision begins, if any. A change of settings neither ends an image's
// probation nor becomes its way back.
func nextProbation(a *roster.Agent, last *roster.Probation, got Acceptance) *roster.Probation {
	now, lasts := time.Now().UTC(), a.Good.Spec.Probation()
	next := &roster.Probation{Since: now, SeenAt: now, Until: now.Add(lasts), Operation: got.Operation, Back: *a.Previous}
	var old roster.Note
	if a.Noted != nil && a.Noted.Operation == got.Operation {
		old = *a.Noted
	}
	next.Service = old.Service && !a.IsJob() && (a.JobRevision == roster.Key{} || a.Rejects(a.JobRevision))
	if last != nil && a.Good.Image == a.Previous.Image && last.Back.Image != a.Good.Image {
		if next.Back = last.Back; !last.Failed.Reached() {
			return last
		}
	}
	// Unasked, only a new image is watched, and only where the old one is worth going back to.
	if a.Good.Spec.Settings.Probation == 0 && (next.Back.Image == a.Good.Image || old.Restless || a.IsJob() || a.JobRevision == a.Previous.Key && !a.Rejects(a.JobRevision)) {
		return nil
	}
	// One that was only caught up with is of unknown age, and has no data to go back to.
	if lasts == 0 || a.Desired != api.StateRunning || got.Actor == "" && got.Checkpoint == "" {
		return nil
	}
	return next
}

// Failed records a failed gate, and rejects the revision. One whose spec is no longer known has no image's name.
func Failed(tx *store.Tx, a *roster.Agent, failure roster.Failure, tried roster.Revision, by Maker, checkpoint string) error {
	before := slices.Clone(a.Rejected)
	a.Failure, a.Moved = &failure, move(a.Good, tried, by, checkpoint)
	if !failure.Spared {
		reject(a, tried.Key, tried.ByContent())
	}
	FallBack(a)
	failure.Rejected = append(slices.DeleteFunc(slices.Clone(a.Rejected), func(k roster.Key) bool { return slices.Contains(before, k) }), failure.Rejected...)
	if failure.Excuse != "" {
		Excuse(a, failure.Excuse)
	}
	list, err := Read(tx, a)
	if err != nil || tried.Spec.Image == "" || a.Good != nil && a.Good.Key == tried.Key {
		return err
	}
	now := time.Now().UTC()
	tried.Checkpoint = ""
	list = add(list, Entry{Revision: tried, Actor: by.Actor, Operation: by.Operation, At: now, Ended: api.EndFailedGate, EndedAt: now}, a.Good)
	return revisions.Put(tx, a.Spec.Name, list)
}

// Excuse takes back what the last failed gate has rejected. Its data is not to blame either, so no more of it is rewound.
func Excuse(a *roster.Agent, why verdict.Excuse) {
	a.Rejected = slices.DeleteFunc(a.Rejected, func(k roster.Key) bool { return slices.Contains(a.Failure.Rejected, k) })
	a.Failure.Excuse, a.Failure.SecondTry = why, nil
}

// MayRewind records what a second try would rewind, should the previous container fail on the data as it is. nil drops that.
func MayRewind(a *roster.Agent, try *roster.SecondTry) {
	if a.Failure != nil {
		a.Failure.SecondTry = try
	}
}

// Returned records how the container fared that came back after the last failed gate.
func Returned(a *roster.Agent, v verdict.Verdict) {
	a.Failure.Unconfirmed, a.Failure.Previous = false, v
	if !v.Failed() {
		a.Failure.SecondTry = nil
	}
}

// RolledBack keeps a restart from undoing a rollback. The tag still names the abandoned image, so that is rejected
// under the restored spec too. undone is the operation that had brought the abandoned revision, if that is known.
func RolledBack(tx *store.Tx, a *roster.Agent) (undone string, err error) {
	a.Probation = nil
	if a.Previous == nil {
		return "", nil
	}
	for _, key := range []roster.Key{a.Previous.Key, a.Previous.ByContent()} {
		reject(a, key, roster.Key{Image: key.Image, Hash: a.Hash})
	}
	list, err := Read(tx, a)
	for i, e := range slices.Backward(list) {
		if e.Key != a.Previous.Key || e.Ended == api.EndFailedGate {
			continue
		}
		if e.Ended == api.EndReplaced {
			list[i].Ended = api.EndRolledBack
		}
		return e.Operation, revisions.Put(tx, a.Spec.Name, list)
	}
	return "", err
}

// EndProbation stops watching the good revision.
func EndProbation(a *roster.Agent) { a.Probation = nil }

// SeenOnProbation notes that the good revision is seen to run, after a time in which it was not. That does not count.
func SeenOnProbation(a *roster.Agent, unseen time.Duration) {
	a.Probation.Until, a.Probation.SeenAt = a.Probation.Until.Add(unseen), time.Now().UTC()
}

// FailProbation records that the good revision has failed after it had worked, and so is to be rolled back. One that
// worked unwatched fails so too, whether or not it has a probation.
func FailProbation(a *roster.Agent, v verdict.Verdict) {
	if now := time.Now().UTC(); a.Probation == nil {
		a.Probation = &roster.Probation{Since: now, Until: now, Operation: a.MadeBy, Back: *a.Previous}
	}
	a.Probation.Failed = v
	if a.Probation.Back.Image != a.Good.Image {
		a.FailedProbation = a.Good.Image
	}
}

// unrewoundStays is how long a person has to notice that a release which is gone has harmed the data.
const unrewoundStays = 30 * 24 * time.Hour

// LeftUnrewound records that the agent goes on with what a release wrote after that checkpoint, though the release is gone.
// Every later checkpoint has those writes too, so this one may be the last sound copy.
func LeftUnrewound(a *roster.Agent, checkpoint string) {
	if checkpoint == "" {
		return
	}
	kept := map[string]time.Time{checkpoint: time.Now().UTC()}
	for _, id := range Unrewound(a) {
		kept[id] = a.Unrewound[id]
	}
	a.Unrewound = kept
}

// Unrewound returns the checkpoints that LeftUnrewound has recorded, and whose time is not yet up.
func Unrewound(a *roster.Agent) (ids []string) {
	for id, since := range a.Unrewound {
		if time.Since(since) < unrewoundStays {
			ids = append(ids, id)
		}
	}
	return ids
}

// OweRewind records that the way back from a failed probation has failed on the present data.
func OweRewind(a *roster.Agent) { a.Probation.Rewinds = true }

// reject marks revisions, but never the one that the agent is known to run well on.
func reject(a *roster.Agent, keys ...roster.Key) {
	for _, k := range keys {
		if !a.Rejects(k) && (a.Good == nil || a.Good.Key != k && a.Good.ByContent() != k) {
			a.Rejected = append(a.Rejected, k)
		}
	}
	a.Rejected = a.Rejected[max(0, len(a.Rejected)-maxRejected):]
}

func move(from *roster.Revision, to roster.Revision, by Maker, checkpoint string) *roster.Move {
	m := &roster.Move{Operation: by.Operation, Checkpoint: checkpoint}
	m.From, m.To = Versions(from, to)
	return m
}
