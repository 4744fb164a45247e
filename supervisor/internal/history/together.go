package history

import (
	"cmp"
	"slices"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// ErrUntouched means that an operation left nothing of an agent to take back.
var ErrUntouched = api.Errorf(api.Invalid, "that change has left nothing of it to take back")

// ran returns the revisions that an agent has run, oldest first.
func ran(db *store.DB, a *roster.Agent) (list []Entry, err error) {
	err = db.View(func(tx *store.Tx) error {
		list, err = Read(tx, a)
		return err
	})
	return slices.DeleteFunc(list, func(e Entry) bool { return e.Ended == api.EndFailedGate }), err
}

// Undoes returns the operation that a rollback to that image takes back, or "" if the history no longer has it.
func (b Back) Undoes(db *store.DB, a *roster.Agent, image string) (operation string, err error) {
	list, err := ran(db, a)
	for i := 1; i < len(list); i++ {
		if left := list[i-1]; left.Image == image && list[i].Image != image && (operation == "" || b.To == 0) && left.Number >= b.To {
			operation = list[i].Operation
		}
	}
	return operation, err
}

// before returns the revision that the agent had before an operation. Settings that have changed since then stay.
func (b Back) before(db *store.DB, a *roster.Agent) (target roster.Revision, err error) {
	list, err := ran(db, a)
	i := slices.IndexFunc(list, func(e Entry) bool { return e.Operation == b.Before })
	if i < 1 || err != nil {
		return target, cmp.Or[error](err, ErrUntouched)
	}
	switch target = list[i-1].Revision; {
	case b.Probation:
		target = withSecrets(target, a.Good.Spec)
	case list[i].Hash != a.Good.Hash || target.Hash == a.Hash:
		target.Spec = withImage(a.Spec, target.Spec)
		target.Hash = target.Spec.Hash()
	}
	if target.Key == a.Good.Key {
		return target, ErrUntouched
	}
	return target, nil
}
