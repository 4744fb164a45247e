package auth

import (
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const maxTokens = 1000

// A name has no colon, so no user can appear as "agent:NAME" in the audit log.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// Tokens lists users' tokens by name, without their secrets.
func (s *Service) Tokens() []api.Token {
	var tokens []api.Token
	for _, c := range s.tokens() {
		tokens = append(tokens, api.Token{Name: c.Name, Role: c.Role, CreatedAt: c.CreatedAt})
	}
	slices.SortFunc(tokens, func(a, b api.Token) int { return strings.Compare(a.Name, b.Name) })
	return tokens
}

// Create makes a token. Only this result holds its secret.
func (s *Service) Create(by api.Caller, req api.TokenRequest) (api.Token, error) {
	if !validName.MatchString(req.Name) {
		return api.Token{}, api.Invalidf("name", "use 1 to 64 letters, digits and . _ @ -, beginning with a letter or digit")
	}
	if strings.EqualFold(req.Name, api.System) {
		return api.Token{}, api.Invalidf("name", "%q stands for drover itself in the audit log: choose another", req.Name)
	}
	if err := validRole(req.Role); err != nil {
		return api.Token{}, err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if _, taken := s.token(req.Name); taken {
		return api.Token{}, api.Errorf(api.NameTaken, "a token named %s exists: choose another name, or run `drover token rm %[1]s`", req.Name)
	}
	if len(s.tokens()) >= maxTokens {
		return api.Token{}, api.Errorf(api.TooMany, "the limit of %d tokens is reached: revoke one with `drover token rm`", maxTokens)
	}
	c, secret := mint(kindToken, req.Name, req.Role)
	err := s.db.Update(func(tx *store.Tx) error {
		if err := s.add(tx, c); err != nil {
			return err
		}
		return s.record(tx, by.Name, "created", c)
	})
	if err != nil {
		return api.Token{}, err
	}
	return api.Token{Name: c.Name, Role: c.Role, CreatedAt: c.CreatedAt, Token: secret}, nil
}

// Revoke ends a token with its sign-ins and links. It fails while the store cannot be
// written, because a revocation that a crash could undo is worse than one that is refused.
func (s *Service) Revoke(by api.Caller, name string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	c, found := s.token(name)
	if !found {
		return api.Errorf(api.NotFound, "no token has that name: `drover token ls` lists them")
	}
	if c.Role == api.Admin && len(s.admins()) == 1 {
		return &api.Error{Code: api.Invalid, Field: "name", Message: name + " is the last admin token: first run `drover token create NAME --role admin`"}
	}
	return s.db.Update(func(tx *store.Tx) error {
		if err := s.drop(tx, s.credentialsOf(name)...); err != nil {
			return err
		}
		return s.record(tx, by.Name, "revoked", c)
	})
}

func validRole(role api.Role) error {
	if !role.Includes(api.Viewer) {
		return api.Invalidf("role", "use admin, operator or viewer")
	}
	return nil
}

func (s *Service) tokens() []credential {
	return s.matching(func(c credential) bool { return c.is(kindToken) })
}

func (s *Service) admins() []credential {
	return s.matching(func(c credential) bool { return c.is(kindToken) && c.Role == api.Admin })
}

func (s *Service) token(name string) (credential, bool) {
	found := s.matching(func(c credential) bool { return c.is(kindToken) && c.Name == name })
	if len(found) == 0 {
		return credential{}, false
	}
	return found[0], true
}

// credentialsOf returns the token of that name, with its sign-ins and links.
func (s *Service) credentialsOf(name string) []credential {
	return s.matching(func(c credential) bool { return c.Name == name })
}
