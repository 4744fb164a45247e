package supervisor

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	secrets     = store.Bucket[string]("supervisor.secrets")
	tokenSecret = "agent_tokens"
	tokenPrefix = "dra_"
)

// tokens derives agents' tokens instead of storing them, so that making a container needs no write.
type tokens struct {
	roster   *roster.Roster
	secret   string
	dir, url string
}

func openTokens(db *store.DB, agents *roster.Roster, dir, url string) (*tokens, error) {
	t := &tokens{roster: agents, dir: dir, url: url}
	err := db.View(func(tx *store.Tx) (err error) {
		t.secret, _, err = secrets.Get(tx, tokenSecret)
		return err
	})
	if err == nil && t.secret == "" {
		t.secret = rand.Text() + rand.Text()
		err = db.Update(func(tx *store.Tx) error { return secrets.Put(tx, tokenSecret, t.secret) })
	}
	if err != nil {
		return nil, fmt.Errorf("prepare agents' tokens: %w", err)
	}
	return t, nil
}

func (t *tokens) mint(agent, operation string) string {
	mac := hmac.New(sha256.New, []byte(t.secret))
	mac.Write([]byte(agent + "\x00" + operation))
	return tokenPrefix + hex.EncodeToString(mac.Sum(nil)) + "_" + agent
}

func (t *tokens) equip(b *engine.Blueprint, operation string) {
	b.APIDir = t.dir
	b.Env = map[string]string{"DROVER_URL": t.url, "DROVER_TOKEN": t.mint(b.Spec.Name, operation), "DROVER_AGENT": b.Spec.Name}
}

func (t *tokens) caller(token string) (api.Caller, bool) {
	_, name, _ := strings.Cut(strings.TrimPrefix(token, tokenPrefix), "_")
	e, known := t.roster.Get(name)
	makers := map[string]string{} // by container
	for _, c := range e.Own() {
		makers[c.ID] = c.Labels[roster.LabelOperation]
	}
	if known && e.At.IsZero() { // the engine has not answered since the boot, and the agent may well be running
		makers[e.Container] = e.MadeBy
	}
	for container, operation := range makers {
		if operation != "" && hmac.Equal([]byte(token), []byte(t.mint(name, operation))) {
			return api.Caller{Name: "agent:" + name, Role: api.Self, Agent: name, Container: container, ID: "agent:" + e.ID}, true
		}
	}
	return api.Caller{}, false
}

// endLeases ends the leases that an agent took before its container last stopped, or with a container that is gone.
// It goes by the engine's times, so it also covers a stop that happened while drover was down.
func endLeases(leases *locks.Manager, name string, seen roster.Seen) {
	for _, id := range leases.Bound(name) {
		ended := time.Now()
		for _, container := range seen.Own() {
			if container.ID != id {
				continue
			}
			ended = container.FinishedAt
			if !container.Up() && seen.At.After(ended) { // a request may have arrived after its sender exited
				ended = seen.At
			}
		}
		leases.EndBound(id, ended)
	}
}
