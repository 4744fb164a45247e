package server

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/auth"
	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

// host is a data directory whose server runs only during a call.
type host struct {
	t   *testing.T
	dir string
}

func (h host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h host) run(do func(*store.DB, *auth.Service)) {
	db, err := store.Open(filepath.Join(h.dir, DatabaseFile), store.Options{})
	h.check(err)
	defer func() { h.check(db.Close()) }()
	log, err := audit.Open(db, audit.Options{})
	h.check(err)
	defer log.Close()
	access, err := auth.Open(db, log)
	h.check(err)
	do(db, access)
}

func (h host) create(name string) (token api.Token) {
	h.run(func(_ *store.DB, access *auth.Service) {
		var err error
		token, err = access.Create(api.Caller{Name: "admin"}, api.TokenRequest{Name: name, Role: api.Viewer})
		h.check(err)
	})
	return token
}

func (h host) revoke(name string) {
	h.run(func(_ *store.DB, access *auth.Service) { h.check(access.Revoke(api.Caller{Name: "admin"}, name)) })
}

func (h host) backup() string {
	file, err := os.CreateTemp(h.t.TempDir(), "")
	h.check(err)
	h.run(func(db *store.DB, _ *auth.Service) { h.check(db.Backup(file)) })
	h.check(file.Close())
	return file.Name()
}

// restore expects those tokens afterwards.
func (h host) restore(backup, want string) *Restore {
	h.t.Helper()
	r, err := PlanRestore(backup, h.dir, false, false)
	h.check(err)
	_, err = r.Run()
	h.check(err)
	var names []string
	h.run(func(_ *store.DB, access *auth.Service) {
		for _, token := range access.Tokens() {
			names = append(names, token.Name)
		}
	})
	if got := strings.Join(names, " "); got != want {
		h.t.Errorf("the tokens are %q, want %q", got, want)
	}
	return r
}

func TestABackupOfAHaltedFleetPromisesNoStart(t *testing.T) {
	h := host{t, t.TempDir()}
	h.run(func(db *store.DB, _ *auth.Service) {
		h.check(db.Update(func(tx *store.Tx) error {
			return errors.Join(rawBucket(agents).Put(tx, "ann", []byte(`{"desired":"running"}`)), flags.Put(tx, haltFlag, []byte(`"op"`)))
		}))
	})
	r, err := PlanRestore(h.backup(), t.TempDir(), false, true)
	if err != nil || r.Starts != nil || !strings.Contains(strings.Join(r.Warnings, ""), "drover resume") {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestOnlyADryRunWorksBesideARunningServer(t *testing.T) {
	h := host{t, t.TempDir()}
	backup := h.backup()
	h.run(func(*store.DB, *auth.Service) {
		if r, err := PlanRestore(backup, h.dir, false, true); err != nil || len(r.Warnings) != 1 {
			t.Errorf("a dry run: %+v, %v", r, err)
		}
		if _, err := PlanRestore(backup, h.dir, false, false); !errors.Is(err, store.ErrHeld) {
			t.Errorf("a restore: %v", err)
		}
	})
}

func TestARestoreDropsWhatWasRevokedAndNothingThatWasOnlyUnknown(t *testing.T) {
	h := host{t, t.TempDir()}
	h.create("a")
	h.create("b")
	first := h.backup()
	h.create("c")
	h.create("d")
	second := h.backup()
	h.revoke("d")
	h.restore(first, "a b")
	h.revoke("b")
	h.restore(second, "a c")

	moved := host{t, t.TempDir()}
	moved.create("new")
	moved.restore(first, "a b")
	moved.revoke("a")
	moved.restore(second, "b c d")
}

func TestASignOutOutlastsARestore(t *testing.T) {
	h := host{t, t.TempDir()}
	req := api.SignInRequest{Token: h.create("a").Token}
	var signIns [2]auth.SignIn
	h.run(func(_ *store.DB, access *auth.Service) {
		for i := range signIns {
			var err error
			signIns[i], _, err = access.SignIn(req)
			h.check(err)
		}
	})
	backup := h.backup()
	h.run(func(_ *store.DB, access *auth.Service) { h.check(access.SignOut(signIns[0])) })
	h.restore(backup, "a")
	h.run(func(_ *store.DB, access *auth.Service) {
		_, ended := access.Browser(signIns[0])
		if _, kept := access.Browser(signIns[1]); ended || !kept {
			t.Errorf("the sign-in that ended works: %v, and the other: %v", ended, kept)
		}
	})
}

func TestARotatedGatewayURLAndABrokenLeaseOutlastARestore(t *testing.T) {
	h := host{t, t.TempDir()}
	update := func(edit func(*store.Tx) error) {
		h.run(func(db *store.DB, _ *auth.Service) { h.check(db.Update(edit)) })
	}
	withLocks := func(do func(*locks.Manager) error) {
		h.run(func(db *store.DB, _ *auth.Service) {
			m, err := locks.Open(db, locks.Options{})
			h.check(err)
			defer m.Close()
			h.check(do(m))
		})
	}
	admin := api.Caller{Name: "admin", Role: api.Admin}
	for _, key := range []string{"broken", "kept"} {
		withLocks(func(m *locks.Manager) error {
			_, err := m.Acquire(t.Context(), admin, api.AcquireRequest{Key: key, TTL: api.Duration(api.MaxTTL)})
			return err
		})
	}
	h.create("a")
	backup := h.backup()
	update(func(tx *store.Tx) error { return rotations.Put(tx, "scout", []byte(`"new"`)) })
	withLocks(func(m *locks.Manager) error {
		_, err := m.Release(admin, api.ReleaseRequest{Key: "broken", Force: true})
		return err
	})

	h.restore(backup, "a")
	update(func(tx *store.Tx) error {
		word, _, err := rotations.Get(tx, "scout")
		if string(word) != `"new"` {
			t.Errorf("the rotation is %q", word)
		}
		return err
	})
	withLocks(func(m *locks.Manager) error {
		if held := m.List("", "", 0).Items; len(held) != 1 || held[0].Key != "kept" {
			t.Errorf("the leases are %+v", held)
		}
		return nil
	})
}

func TestADamagedDatabaseIsReplacedWithAWarning(t *testing.T) {
	h := host{t, t.TempDir()}
	h.create("a")
	backup := h.backup()
	h.check(os.Truncate(filepath.Join(h.dir, DatabaseFile), 0))
	if r := h.restore(backup, "a"); len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "may come back") {
		t.Errorf("the warnings are %q", r.Warnings)
	}
}
