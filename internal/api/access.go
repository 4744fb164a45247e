package api

import (
	"slices"
	"time"
)

// Role is what a token may do.
type Role string

// The roles. Admin includes operator, which includes viewer. Self, an agent's own token, includes none of them.
const (
	Admin    Role = "admin"
	Operator Role = "operator"
	Viewer   Role = "viewer"
	Self     Role = "self"
)

// Includes reports whether r may do all that least may.
func (r Role) Includes(least Role) bool {
	ranks := []Role{Viewer, Operator, Admin}
	need := slices.Index(ranks, least)
	return r == least || need >= 0 && slices.Index(ranks, r) > need
}

// Caller is who stands behind a request.
type Caller struct {
	Name      string `json:"name"` // the actor in the audit log: a token's name, "agent:NAME" or "drover"
	Role      Role   `json:"role"`
	Agent     string `json:"agent,omitempty"` // with Self: the agent that the token acts for
	Container string `json:"-"`               // with Self: the container that was given the token
	ID        string `json:"-"`               // differs between two callers that had one name at different times
}

// System is the actor of what drover does by itself.
const System = "drover"

// Token is a user's token. Only the reply that creates it holds the secret.
type Token struct {
	Name      string    `json:"name"`
	Role      Role      `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	Token     string    `json:"token,omitempty"`
}

// TokenRequest is the body of POST /tokens.
type TokenRequest struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// SignInRequest is the body of POST /session: a token, or the code of a one-time link.
type SignInRequest struct {
	Token string `json:"token,omitempty"`
	Code  string `json:"code,omitempty"`
}

// SignedIn is the reply to POST /session. The cookie that comes with it counts only beside Secret, in SecretHeader.
type SignedIn struct {
	Caller
	Secret string `json:"secret"`
}

// Headers of a request that say more about its caller.
const (
	SecretHeader = "Drover-Secret" // the secret of a sign-in
	RoleHeader   = "Drover-Role"   // a lower role, to use instead of the token's own
)

// LinkRequest is the body of POST /session/links. The role defaults to the caller's, and cannot exceed it.
type LinkRequest struct {
	Role Role `json:"role,omitempty"`
}

// Link signs a browser in, once.
type Link struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}
