package api

import "time"

// Lease is a lock with an expiry. Only the reply to an acquire holds the token.
type Lease struct {
	Key        string    `json:"key"`
	Token      string    `json:"token,omitempty"`
	Owner      string    `json:"owner"`
	Fence      uint64    `json:"fence"`
	AcquiredAt time.Time `json:"acquired_at"`
	ExpiresAt  time.Time `json:"expires_at"`
	Waiters    int       `json:"waiters"`
}

// AcquireRequest is the body of POST /locks/acquire.
type AcquireRequest struct {
	Key   string   `json:"key"`
	TTL   Duration `json:"ttl,omitempty"`
	Owner string   `json:"owner,omitempty"`
	Wait  Duration `json:"wait,omitempty"`
	Force bool     `json:"force,omitempty"`
}

// RefreshRequest is the body of POST /locks/refresh. Without a TTL the lease keeps the one it has.
type RefreshRequest struct {
	Key   string   `json:"key"`
	Token string   `json:"token"`
	TTL   Duration `json:"ttl,omitempty"`
}

// ReleaseRequest is the body of POST /locks/release.
type ReleaseRequest struct {
	Key   string `json:"key"`
	Token string `json:"token,omitempty"`
	Force bool   `json:"force,omitempty"`
}

// Released is the reply to a release, and to /idle.
type Released struct {
	Released bool `json:"released"`
}
