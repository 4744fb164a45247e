// Package auth keeps users' tokens, and the browser sign-ins and one-time links made from them.
// The store holds only hashes, and a request is authenticated from memory.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// A secret is its kind, a public ID and a random part: "drv_ID_RANDOM". Its key is the first two.
const (
	kindToken  = "drv_"
	kindSignIn = "drs_"
	kindLink   = "drl_"
)

// credentials holds tokens and sign-ins by key. Links live in memory alone.
const credentials store.Bucket[credential] = "auth.credentials"

// ErrRevoked is the cause with which a Grant's context ends.
var ErrRevoked = api.Errorf(api.Unauthenticated, "the token was revoked, or its sign-in has ended: ask an admin for a new one")

// credential is a token, a sign-in or a link.
type credential struct {
	Key       string    `json:"key"`
	Hash      []byte    `json:"hash"`
	PageHash  []byte    `json:"page_hash,omitempty"` // of a sign-in's second secret
	Token     string    `json:"token"`               // the key of the token whose revocation ends it; for a token, its own key
	Name      string    `json:"name"`
	Role      api.Role  `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

func (c credential) is(kind string) bool { return strings.HasPrefix(c.Key, kind) }

func (c credential) expired() bool { return !c.ExpiresAt.IsZero() && !time.Now().Before(c.ExpiresAt) }

func (c credential) caller() api.Caller {
	return withRole(api.Caller{Name: c.Name, ID: strings.TrimPrefix(c.Token, kindToken)}, c.Role)
}

// withRole puts the role in the ID, so that a viewer made from an admin's token does not count
// as the creator of that admin's messages.
func withRole(c api.Caller, role api.Role) api.Caller {
	token, _, _ := strings.Cut(c.ID, "/")
	c.Role, c.ID = role, token+"/"+string(role)
	return c
}

// Lower returns c with a role that its own includes.
func Lower(c api.Caller, role api.Role) (api.Caller, error) {
	if err := validRole(role); err != nil {
		return api.Caller{}, err
	}
	if !c.Role.Includes(role) {
		return api.Caller{}, api.Errorf(api.Forbidden, "%s has the role %s, and cannot act as %s", c.Name, c.Role, role)
	}
	return withRole(c, role), nil
}

// mint returns a new credential and its secret, which is not kept.
func mint(kind, name string, role api.Role) (credential, string) {
	key := kind + rand.Text()[:12]
	secret := key + "_" + rand.Text()
	return credential{Key: key, Hash: hashOf(secret), Token: key, Name: name, Role: role, CreatedAt: time.Now().UTC()}, secret
}

func hashOf(secret string) []byte {
	hash := sha256.Sum256([]byte(secret))
	return hash[:]
}

func matches(secret string, hash []byte) bool {
	return subtle.ConstantTimeCompare(hashOf(secret), hash) == 1
}

// Grant is what a valid secret gives.
type Grant struct {
	Caller api.Caller
	Alive  context.Context // ends, with ErrRevoked, when the secret does
}

type entry struct {
	credential
	grant Grant
	end   context.CancelCauseFunc
}

// Service is safe for concurrent use.
type Service struct {
	db    *store.DB
	audit *audit.Log

	changing sync.Mutex // held from a change's checks until its commit; authentication does not take it

	mu   sync.RWMutex
	live map[string]*entry
}

// Open loads the stored tokens and sign-ins.
func Open(db *store.DB, auditLog *audit.Log) (*Service, error) {
	s := &Service{db: db, audit: auditLog, live: map[string]*entry{}}
	err := db.View(func(tx *store.Tx) error {
		return credentials.Scan(tx, store.Range{}, func(_ string, c credential) bool {
			s.remember(c)
			return true
		})
	})
	if err != nil {
		return nil, fmt.Errorf("reading the tokens: %w", err)
	}
	return s, nil
}

// Bearer authenticates a user's token.
func (s *Service) Bearer(token string) (Grant, bool) { return s.find(kindToken, token).granted() }

// Browser authenticates a sign-in.
func (s *Service) Browser(secrets SignIn) (Grant, bool) { return s.findSignIn(secrets).granted() }

func (e *entry) granted() (Grant, bool) {
	if e == nil {
		return Grant{}, false
	}
	return e.grant, true
}

// find returns nil unless secret is a live credential of that kind.
func (s *Service) find(kind, secret string) *entry {
	key := secret[:max(0, strings.LastIndexByte(secret, '_'))]
	s.mu.RLock()
	e := s.live[key]
	s.mu.RUnlock()
	if e == nil || !matches(secret, e.Hash) || !e.is(kind) || e.expired() {
		return nil
	}
	return e
}

func (s *Service) matching(match func(credential) bool) []credential {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var found []credential
	for _, e := range s.live {
		if match(e.credential) {
			found = append(found, e.credential)
		}
	}
	return found
}

func (s *Service) remember(c credential) {
	alive, end := context.WithCancelCause(context.Background())
	if !c.ExpiresAt.IsZero() {
		expiry := time.AfterFunc(time.Until(c.ExpiresAt), func() { end(ErrRevoked) })
		context.AfterFunc(alive, func() { expiry.Stop() })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live[c.Key] = &entry{credential: c, grant: Grant{Caller: c.caller(), Alive: alive}, end: end}
}

func (s *Service) forget(all ...credential) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range all {
		if e := s.live[c.Key]; e != nil {
			delete(s.live, c.Key)
			e.end(ErrRevoked)
		}
	}
}

// add stores c, which is valid once the transaction commits.
func (s *Service) add(tx *store.Tx, c credential) error {
	tx.After(func() { s.remember(c) })
	return credentials.Put(tx, c.Key, c)
}

// drop deletes credentials, which end once the transaction commits.
func (s *Service) drop(tx *store.Tx, all ...credential) error {
	tx.After(func() { s.forget(all...) })
	var err error
	for _, c := range all {
		err = errors.Join(err, credentials.Delete(tx, c.Key))
	}
	return err
}

func (s *Service) record(tx *store.Tx, actor, outcome string, c credential) error {
	details := api.Details{Name: c.Name, Role: c.Role}
	return s.audit.Append(tx, api.Entry{Actor: actor, Action: api.ActionToken, Outcome: outcome, Details: details})
}
