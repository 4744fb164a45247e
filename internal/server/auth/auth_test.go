package auth

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

type fixture struct {
	*Service
	t     testing.TB
	path  string
	file  string // admin.token
	admin api.Caller
}

func setup(t testing.TB) *fixture {
	t.Helper()
	f := &fixture{t: t, path: storetest.Path(t), file: filepath.Join(t.TempDir(), "admin.token")}
	db := storetest.OpenAt(t, f.path)
	log, err := audit.Open(db, audit.Options{})
	f.must(err)
	t.Cleanup(log.Close)
	f.Service, err = Open(db, log)
	f.must(err)
	f.must(f.EnsureAdmin(f.file))
	grant, ok := f.Bearer(f.fileToken())
	if !ok {
		t.Fatal("admin.token does not authenticate")
	}
	f.admin = grant.Caller
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) want(err error, code api.Code) {
	f.t.Helper()
	if api.CodeOf(err) != code {
		f.t.Fatalf("got %v, want %s", err, code)
	}
}

// reboot drops all that is in memory.
func (f *fixture) reboot() {
	service, err := Open(f.db, f.audit)
	f.must(err)
	f.Service = service
}

func (f *fixture) fileToken() string {
	raw, err := os.ReadFile(f.file)
	f.must(err)
	return strings.TrimSpace(string(raw))
}

func (f *fixture) create(name string, role api.Role) (string, Grant) {
	f.t.Helper()
	token, err := f.Create(f.admin, api.TokenRequest{Name: name, Role: role})
	f.must(err)
	grant, _ := f.Bearer(token.Token)
	return token.Token, grant
}

func (f *fixture) signIn(req api.SignInRequest) SignIn {
	f.t.Helper()
	cookie, _, err := f.SignIn(req)
	f.must(err)
	return cookie
}

func (f *fixture) link(c api.Caller, role api.Role) string {
	f.t.Helper()
	code, _, err := f.Link(c, role)
	f.must(err)
	return code
}

func valid(_ Grant, ok bool) bool { return ok }

func TestTokensAndSignInsSurviveARebootAsHashes(t *testing.T) {
	f := setup(t)
	token, _ := f.create("nightly", api.Operator)
	cookie := f.signIn(api.SignInRequest{Token: token + "\r\n"})
	f.reboot()
	if grant, ok := f.Bearer(token); !ok || grant.Caller.Name != "nightly" || grant.Caller.Role != api.Operator || !valid(f.Browser(cookie)) {
		t.Fatalf("after a reboot: %+v, %v", grant.Caller, ok)
	}
	file, err := os.ReadFile(f.path)
	f.must(err)
	for _, secret := range []string{token, cookie.Cookie, "_" + cookie.Page, f.fileToken()} {
		if bytes.Contains(file, []byte(secret[strings.LastIndex(secret, "_")+1:])) {
			t.Errorf("the store holds %s", secret)
		}
	}
}

func TestEachSecretServesOnlyItsOwnPurpose(t *testing.T) {
	f := setup(t)
	cookie, code := f.signIn(api.SignInRequest{Token: f.fileToken()}), f.link(f.admin, "")
	if valid(f.Bearer(cookie.Cookie)) || valid(f.Bearer(code)) || valid(f.Browser(SignIn{code, cookie.Page})) || valid(f.Browser(SignIn{Cookie: f.fileToken()})) {
		t.Error("a secret passed for one of another kind")
	}
	_, _, err := f.SignIn(api.SignInRequest{Token: cookie.Cookie})
	f.want(err, api.Unauthenticated)
}

func TestRevocationEndsAllThatHangsOnTheToken(t *testing.T) {
	f := setup(t)
	token, grant := f.create("ann", api.Operator)
	cookie, code := f.signIn(api.SignInRequest{Token: token}), f.link(grant.Caller, "")
	browser, _ := f.Browser(cookie)
	f.must(f.Revoke(f.admin, "ann"))
	for _, alive := range []context.Context{grant.Alive, browser.Alive} {
		if !errors.Is(context.Cause(alive), ErrRevoked) {
			t.Error("a grant outlived its token")
		}
	}
	_, again := f.create("ann", api.Operator)
	if again.Caller.ID == grant.Caller.ID {
		t.Error("a new token of the same name is the same caller")
	}
	_, _, err := f.SignIn(api.SignInRequest{Code: code})
	f.want(err, api.Unauthenticated)
	_, _, err = f.Link(grant.Caller, "")
	f.want(err, api.Unauthenticated)
	f.reboot()
	if valid(f.Bearer(token)) || valid(f.Browser(cookie)) {
		t.Error("a reboot brought a revoked secret back")
	}
}

func TestALinkSignsInOnceWithAtMostItsMakersRole(t *testing.T) {
	f := setup(t)
	code := f.link(f.admin, api.Viewer)
	var wins atomic.Int32
	var browser api.Caller
	var tries sync.WaitGroup
	for range 8 {
		tries.Go(func() {
			if _, c, err := f.SignIn(api.SignInRequest{Code: code}); err == nil && wins.Add(1) == 1 {
				browser = c
			}
		})
	}
	tries.Wait()
	if wins.Load() != 1 || browser.Role != api.Viewer || browser.ID == f.admin.ID {
		t.Fatalf("%d sign-ins, as %+v", wins.Load(), browser)
	}
	_, _, err := f.Link(browser, api.Operator)
	f.want(err, api.Forbidden)
	_, _, err = f.Link(f.admin, api.Self)
	f.want(err, api.Invalid)
}

func TestLinksAndSignInsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setup(t)
		cookie, code := f.signIn(api.SignInRequest{Token: f.fileToken()}), f.link(f.admin, "")
		time.Sleep(linkLife)
		_, _, err := f.SignIn(api.SignInRequest{Code: code})
		f.want(err, api.Unauthenticated)
		time.Sleep(SignInLife - linkLife - time.Second)
		grant, ok := f.Browser(cookie)
		if !ok || grant.Alive.Err() != nil {
			t.Fatal("the sign-in ended early")
		}
		time.Sleep(time.Second)
		synctest.Wait()
		if valid(f.Browser(cookie)) || grant.Alive.Err() == nil {
			t.Error("the sign-in, or its streams, outlived 30 days")
		}
	})
}

func TestOnlyTheNewestSignInsAreKept(t *testing.T) {
	f := setup(t)
	var cookies []SignIn
	for range perToken + 1 {
		cookies = append(cookies, f.signIn(api.SignInRequest{Token: f.fileToken()}))
	}
	f.must(f.SignOut(cookies[2]))
	f.reboot()
	for i, cookie := range cookies {
		if valid(f.Browser(cookie)) != (i != 0 && i != 2) {
			t.Errorf("sign-in %d is wrongly kept or ended", i)
		}
	}
}

func TestBadTokenRequestsAreRefusedByField(t *testing.T) {
	f := setup(t)
	for req, field := range map[api.TokenRequest]string{
		{Role: api.Viewer}:                                "name",
		{Name: "agent:scout", Role: api.Viewer}:           "name",
		{Name: "Drover", Role: api.Viewer}:                "name",
		{Name: "a\n", Role: api.Viewer}:                   "name",
		{Name: strings.Repeat("a", 65), Role: api.Viewer}: "name",
		{Name: "a"}:                 "role",
		{Name: "a", Role: api.Self}: "role",
	} {
		_, err := f.Create(f.admin, req)
		if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Field != field {
			t.Errorf("%+v: got %v, want a refusal of %s", req, err, field)
		}
	}
	_, err := f.Create(f.admin, api.TokenRequest{Name: "admin", Role: api.Viewer})
	f.want(err, api.NameTaken)
	f.want(f.Revoke(f.admin, "nobody"), api.NotFound)
	if len(f.Tokens()) != 1 {
		t.Errorf("tokens: %+v", f.Tokens())
	}
}

func TestTheLastAdminTokenCannotBeRevoked(t *testing.T) {
	f := setup(t)
	err := f.Revoke(f.admin, "admin")
	f.want(err, api.Invalid)
	if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Field != "name" {
		t.Errorf("the refusal does not name its field: %#v", err)
	}
	f.create("root", api.Admin)
	f.must(f.Revoke(f.admin, "admin"))
	f.must(f.EnsureAdmin(f.file))
	if tokens := f.Tokens(); len(tokens) != 1 || tokens[0].Name != "root" {
		t.Errorf("a boot brought the revoked admin back: %+v", tokens)
	}
}

func TestResetReplacesALostAdminToken(t *testing.T) {
	f := setup(t)
	old := f.fileToken()
	cookie := f.signIn(api.SignInRequest{Token: old})
	other, _ := f.create("ann", api.Viewer)
	f.must(os.Chmod(f.file, 0o644))
	token, err := f.ResetAdmin(f.file)
	f.must(err)
	f.reboot()
	if valid(f.Bearer(old)) || valid(f.Browser(cookie)) || !valid(f.Bearer(other)) || !valid(f.Bearer(token)) || f.fileToken() != token {
		t.Error("the reset did not replace the admin token, and it alone")
	}
	if info, err := os.Stat(f.file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("admin.token: %v, %v", info, err)
	}
	if _, err := f.ResetAdmin(filepath.Join(f.file, "nowhere")); err == nil || !valid(f.Bearer(token)) {
		t.Errorf("a reset that could not write its file: %v", err)
	}
}

func TestTheAdminTokenBelongsToTheOwnerOfItsDirectory(t *testing.T) {
	f := setup(t)
	owner := os.Geteuid()
	if owner == 0 {
		owner = 1234
		f.must(os.Chown(filepath.Dir(f.file), owner, owner))
	}
	_, err := f.ResetAdmin(f.file)
	f.must(err)
	var file syscall.Stat_t
	if f.must(syscall.Stat(f.file, &file)); int(file.Uid) != owner {
		t.Errorf("admin.token belongs to %d, want %d", file.Uid, owner)
	}
}

func TestWithAFullDiskSignInWorksAndTokensDoNotChange(t *testing.T) {
	f := setup(t)
	token, _ := f.create("ann", api.Viewer)
	storetest.Break(t, f.path)
	_, err := f.Create(f.admin, api.TokenRequest{Name: "bob", Role: api.Viewer})
	f.want(err, api.StoreUnavailable)
	f.want(f.Revoke(f.admin, "ann"), api.StoreUnavailable)
	if !valid(f.Browser(f.signIn(api.SignInRequest{Token: token}))) || len(f.Tokens()) != 2 {
		t.Errorf("tokens: %+v", f.Tokens())
	}
}

func FuzzOnlyTheTokenItselfAuthenticates(f *testing.F) {
	service := setup(f)
	token := service.fileToken()
	for _, keep := range []uint8{0, 4, 16, 17, 42, 43} {
		f.Add(keep, "_")
		f.Add(keep, "")
	}
	f.Fuzz(func(t *testing.T, keep uint8, rest string) {
		guess := token[:min(int(keep), len(token))] + rest
		if valid(service.Bearer(guess)) != (guess == token) {
			t.Errorf("wrong verdict on %q", guess)
		}
	})
}
