package supervisor

import (
	"context"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/releases"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Releases says what agents' registries have that is newer.
type Releases struct {
	roster *roster.Roster
	finder *releases.Finder
}

// List returns a row for each agent, by name. It pulls nothing. One registry's failure is the error of its rows.
func (r *Releases) List(ctx context.Context, q api.ReleaseQuery) ([]api.Releases, error) {
	if err := r.roster.NeedEngine(); err != nil {
		return nil, err
	}
	return r.finder.List(ctx, q.Refresh)
}
