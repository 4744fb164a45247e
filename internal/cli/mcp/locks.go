package mcp

import (
	"cmp"
	"context"
	"time"

	"github.com/drover/drover/internal/api"
)

// defaultTTL is longer than the API's, because a model cannot refresh a lease while it thinks or runs a command.
const defaultTTL = 10 * time.Minute

func (s *server) addLockTools() {
	add(s, tool{"acquire_lock", "Take a lock", agents, adds,
		"Takes a lock that all agents on this host share, so that only one at a time works on a branch, a file or a deploy. " +
			"It is yours until expires_at. Keep the reply's token to yourself: refresh_lock and release_lock need it. " +
			"If another holds the lock, the error is lease_held."}, s.acquireLock)
	add(s, tool{"refresh_lock", "Extend a lock", agents, adds,
		"Extends a lock that you hold. If the error is lease_absent or lease_foreign, you have lost it: stop the work that it guards."}, s.refreshLock)
	add(s, tool{"release_lock", "Release a lock", agents, adds,
		"Releases a lock that you hold. released is false if it was no longer yours."}, s.releaseLock)
}

type acquireInput struct {
	Key  string  `json:"key" jsonschema:"the lock's name, on which the agents have agreed, such as repo/main"`
	TTL  seconds `json:"ttl_seconds,omitempty" jsonschema:"how long it lasts without a refresh; 600 unless given"`
	Wait seconds `json:"wait_seconds,omitempty" jsonschema:"how long to wait in line if it is held; at most 50"`
}

func (s *server) acquireLock(ctx context.Context, in acquireInput) (api.Lease, error) {
	ttl, wait := cmp.Or(in.TTL.duration(), defaultTTL), min(in.Wait.duration(), maxWait)
	return s.Client.Acquire(ctx, api.AcquireRequest{Key: in.Key, TTL: api.Duration(ttl), Wait: api.Duration(wait)})
}

type leaseInput struct {
	Key   string `json:"key" jsonschema:"the lock's name"`
	Token string `json:"token" jsonschema:"the token that acquire_lock gave"`
}

type refreshInput struct {
	leaseInput
	TTL seconds `json:"ttl_seconds,omitempty" jsonschema:"how long it lasts from now; as before unless given"`
}

func (s *server) refreshLock(ctx context.Context, in refreshInput) (api.Lease, error) {
	return s.Client.Refresh(ctx, api.RefreshRequest{Key: in.Key, Token: in.Token, TTL: api.Duration(in.TTL.duration())})
}

func (s *server) releaseLock(ctx context.Context, in leaseInput) (api.Released, error) {
	return s.Client.Release(ctx, api.ReleaseRequest{Key: in.Key, Token: in.Token})
}
