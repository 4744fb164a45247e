package auth

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const (
	// SignInLife is how long a browser stays signed in.
	SignInLife = 30 * 24 * time.Hour

	linkLife = 15 * time.Minute
	perToken = 100 // sign-ins, and likewise links; one more ends the oldest
)

// SignIn is what a signed-in browser holds. Neither secret is worth anything without the other.
type SignIn struct {
	Cookie string // scripts cannot read it, but the browser sends it to every port of the host
	Page   string // only scripts of the page's own origin can read it
}

// Link returns a code that signs one browser in as c's token, with at most c's role. An empty role is c's own.
func (s *Service) Link(c api.Caller, role api.Role) (code string, expires time.Time, err error) {
	role = cmp.Or(role, c.Role)
	if err := validRole(role); err != nil {
		return "", time.Time{}, err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	token, found := s.token(c.Name)
	if id, _, _ := strings.Cut(c.ID, "/"); !found || id != "" && kindToken+id != token.Key {
		return "", time.Time{}, ErrRevoked
	}
	if !c.Role.Includes(role) || !token.Role.Includes(role) {
		return "", time.Time{}, api.Errorf(api.Forbidden, "a link cannot have more than your own role, %s", c.Role)
	}
	link, code := mintChild(token, kindLink, role, linkLife)
	s.forget(s.toEvict(token, kindLink)...)
	s.remember(link)
	return code, link.ExpiresAt, nil
}

// SignIn trades a token, or a link's code, for a sign-in. It works while the store
// cannot be written, because people need the page most then.
func (s *Service) SignIn(req api.SignInRequest) (SignIn, api.Caller, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	from, err := s.redeem(strings.TrimSpace(req.Token), strings.TrimSpace(req.Code))
	if err != nil {
		return SignIn{}, api.Caller{}, err
	}
	signIn, cookie := mintChild(from, kindSignIn, from.Role, SignInLife)
	secrets := SignIn{Cookie: cookie, Page: rand.Text()}
	signIn.PageHash = hashOf(secrets.Page)
	_, err = s.db.UpdateOrHold(func(tx *store.Tx) error {
		if err := s.drop(tx, s.toEvict(from, kindSignIn)...); err != nil {
			return err
		}
		if err := s.add(tx, signIn); err != nil {
			return err
		}
		return s.record(tx, from.Name, "signed_in", signIn)
	})
	if err != nil {
		return SignIn{}, api.Caller{}, err
	}
	return secrets, signIn.caller(), nil
}

// SignOut ends the sign-in with those secrets, if there is one.
func (s *Service) SignOut(secrets SignIn) error {
	e := s.findSignIn(secrets)
	if e == nil {
		return nil
	}
	_, err := s.db.UpdateOrHold(func(tx *store.Tx) error { return s.drop(tx, e.credential) })
	return err
}

func (s *Service) findSignIn(secrets SignIn) *entry {
	if e := s.find(kindSignIn, secrets.Cookie); e != nil && matches(secrets.Page, e.PageHash) {
		return e
	}
	return nil
}

// redeem finds the credential that the caller signs in with. A link works only once.
func (s *Service) redeem(token, code string) (credential, error) {
	switch {
	case (token == "") == (code == ""):
		return credential{}, api.Invalidf("token", "give either a token or the code of a link")
	case token != "":
		if e := s.find(kindToken, token); e != nil {
			return e.credential, nil
		}
		return credential{}, api.Errorf(api.Unauthenticated, "that is not a user's token, or it was revoked: `drover open` prints a sign-in link")
	}
	e := s.find(kindLink, code)
	if e == nil {
		return credential{}, api.Errorf(api.Unauthenticated, "the link was used or has expired: `drover open` prints a new one")
	}
	s.forget(e.credential)
	return e.credential, nil
}

// mintChild makes a credential that ends when parent's token is revoked.
func mintChild(parent credential, kind string, role api.Role, life time.Duration) (credential, string) {
	c, secret := mint(kind, parent.Name, role)
	c.Token, c.ExpiresAt = parent.Token, c.CreatedAt.Add(life)
	return c, secret
}

// toEvict returns the credentials to drop, so that sibling's token has room for one more of that kind:
// the expired ones and the oldest.
func (s *Service) toEvict(sibling credential, kind string) []credential {
	all := s.matching(func(c credential) bool { return c.is(kind) && c.Token == sibling.Token })
	slices.SortFunc(all, func(a, b credential) int { return b.ExpiresAt.Compare(a.ExpiresAt) })
	keep := 0
	for keep < min(len(all), perToken-1) && !all[keep].expired() {
		keep++
	}
	return all[keep:]
}
