package backup

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/archive"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Move says that what was at or under a path of the old host goes to another.
type Move struct{ From, To string }

// Moves has the longest From first, which is the one that applies.
type Moves []Move

// ParseMoves reads the values of --map.
func ParseMoves(pairs []string) (moves Moves, err error) {
	for _, pair := range pairs {
		from, to, _ := strings.Cut(pair, "=")
		m := Move{path.Clean(from), path.Clean(to)}
		if !path.IsAbs(from) || !path.IsAbs(to) {
			return nil, api.Invalidf("--map", "%q is not OLD=NEW with two absolute paths", pair)
		}
		if slices.ContainsFunc(moves, func(other Move) bool { return other.From == m.From }) {
			return nil, api.Invalidf("--map", "%s is named twice", m.From)
		}
		moves = append(moves, m)
	}
	slices.SortFunc(moves, func(a, b Move) int { return len(b.From) - len(a.From) })
	return moves, nil
}

func (moves Moves) apply(name string) string {
	for _, m := range moves {
		if rest, inside := below(m.From, name); inside && path.IsAbs(name) {
			return path.Join(m.To, rest)
		}
	}
	return name
}

// concerns reports whether the move changes any path of an agent.
func (m Move) concerns(saved archive.Agent) (found bool) {
	var a roster.Agent
	_ = json.Unmarshal(saved.Record, &a) // Amend reports a record that cannot be read
	a.Spec.WithHostPaths(func(name string) string {
		_, inside := below(m.From, name)
		found = found || inside && path.IsAbs(name)
		return name
	})
	return found
}
