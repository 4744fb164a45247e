package models

import (
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/internal/gateway"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/ops"
)

// EndApply returns once a project's gateway has the keys and budgets that its apply leaves. If that has failed,
// the earlier keys and URLs come back, except where the new ones have served a call: the earlier may be revoked.
func (g *Gateways) EndApply(op *ops.Op, project string, failure error) {
	if errors.Is(failure, ops.ErrShutdown) { // it goes on at the next boot
		return
	}
	var err error
	if r, _ := g.record(project); r.Apply == op.ID && len(r.Earlier) > 0 {
		var working []string
		if failure != nil && g.Sync(context.WithoutCancel(op.Context()), project) == nil {
			working = g.peek(project).status.Working
		}
		back := slices.DeleteFunc(slices.Clone(r.Earlier), func(p gateway.Provider) bool { return failure == nil || slices.Contains(working, p.Name) })
		err = op.Commit(func(tx *store.Tx) error { return g.edit(tx, project, func(r *record) { r.settle(op.ID, back) }) })
		for _, p := range back {
			op.Note("the provider %s has its earlier key and URL again, since the apply failed before the new ones had served a call", p.Name)
		}
	}
	if err == nil && op.Context().Err() == nil { // otherwise the Reconciler does it, and nobody waits
		err = g.Sync(op.Context(), project)
	}
	if err != nil {
		op.Note("%v", err)
	}
}

// settle puts those providers back, and forgets the other earlier keys.
func (r *record) settle(apply string, back []gateway.Provider) {
	if r.Apply != apply {
		return
	}
	for i, now := range r.Providers {
		if earlier, found := (record{Providers: back}).provider(now.Name); found {
			r.Providers[i] = earlier
		}
	}
	r.Earlier = nil
}
