package history

import (
	"encoding/json"
	"strings"

	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

// MovePaths gives all of an agent's revisions the host paths that move returns. That changes their hashes, so whatever
// names a revision, such as a rejection, is changed with them.
func MovePaths(tx *store.Tx, a *roster.Agent, move func(string) string) error {
	list, err := Read(tx, a)
	if err != nil {
		return err
	}
	hashes := map[string]string{}
	moveSpec := func(s *spec.Spec, hash string) {
		moved := s.WithHostPaths(move)
		if moved.Hash() != s.Hash() {
			hashes[hash], moved.Origin.Hash = moved.Hash(), "" // only Compose can say what its own is now
		}
		*s = moved
	}
	moveSpec(&a.Spec, a.Hash)
	for _, r := range a.Revisions() {
		moveSpec(&r.Spec, r.Hash)
	}
	for i := range list {
		moveSpec(&list[i].Spec, list[i].Hash)
	}
	return rename(tx, a, list, hashes)
}

// RenameImage gives an image the ID that it has on this host. An engine with another image store knows it by another.
func RenameImage(tx *store.Tx, a *roster.Agent, from, to string) error {
	list, err := Read(tx, a)
	if err != nil {
		return err
	}
	return rename(tx, a, list, map[string]string{from: to})
}

// rename replaces hashes wherever an agent's record or its revisions have them as a value, and stores the revisions.
func rename(tx *store.Tx, a *roster.Agent, list []Entry, hashes map[string]string) error {
	type both struct {
		Agent roster.Agent
		List  []Entry
	}
	var pairs []string
	for from, to := range hashes {
		pairs = append(pairs, `"`+from+`"`, `"`+to+`"`)
	}
	text, err := json.Marshal(both{*a, list})
	if err != nil {
		return err
	}
	var renamed both
	if err := json.Unmarshal([]byte(strings.NewReplacer(pairs...).Replace(string(text))), &renamed); err != nil {
		return err
	}
	*a = renamed.Agent
	return revisions.Put(tx, a.Spec.Name, renamed.List)
}
