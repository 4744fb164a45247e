package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// A restore leaves the backup in its own format, which may be an older one. So it reads the stored records
// themselves, and only the fields that every format has. No release may rename them.
type (
	rawBucket = store.Bucket[json.RawMessage]

	stored struct {
		Name      string    `json:"name"`       // of a credential
		Key       string    `json:"key"`        // of a credential or a lease
		Token     string    `json:"token"`      // of a credential; the same as Key unless it is a sign-in
		CreatedAt time.Time `json:"created_at"` // of a credential
		Desired   api.State `json:"desired"`    // of an agent
		DesiredAt time.Time `json:"desired_at"` // of an agent
	}
)

const (
	credentials = "auth.credentials"
	agents      = "roster.agents"
	leases      = "locks.leases"
	providers   = "models.projects"

	rotations = rawBucket("models.rotations")
	flags     = rawBucket("supervisor.flags")
	haltFlag  = "halt"
)

// byAgent holds what the removal of an agent deletes, under its name.
var byAgent = []rawBucket{agents, "history.revisions", "fleet.agents", "releases.told", "supervisor.bootstraps", "supervisor.staged_bootstraps"}

type record struct{ bucket, key string }

// comparison finds what was withdrawn since a backup. Of each record, the newest database that knew it decides.
type comparison struct {
	*Restore
	old      *store.Tx
	settled  map[record]bool
	compared bool // with some database
}

// with compares the backup with one more database, which is older than those before it.
func (c *comparison) with(later *store.Tx) error {
	if later.Instance() != c.old.Instance() { // such as the one that a first start made on a new host
		return nil
	}
	continues, until, err := audit.Shared(c.old, later)
	if err != nil {
		return err
	}
	// A database that is older than the backup lacks what was made afterwards, and has not withdrawn it.
	knew := func(made time.Time) bool { return continues || !made.IsZero() && !made.After(until) }
	for _, bucket := range []string{credentials, agents, leases, providers} {
		var failed error
		err := store.Bucket[stored](bucket).Scan(c.old, store.Range{}, func(key string, then stored) bool {
			failed = c.settle(record{bucket, key}, then, later, knew)
			return failed == nil
		})
		if err := errors.Join(err, failed); err != nil {
			return err
		}
	}
	if err := c.keepRotations(later, continues); err != nil {
		return err
	}
	if c.compared {
		return nil
	}
	c.compared = true
	halt, halted, err := flags.Get(later, haltFlag)
	if halted {
		c.keep("the fleet: stays halted", func(tx *store.Tx) error { return flags.Put(tx, haltFlag, halt) })
	}
	return err
}

func (c *comparison) settle(r record, then stored, later *store.Tx, knew func(time.Time) bool) error {
	now, found, err := store.Bucket[stored](r.bucket).Get(later, r.key)
	if err != nil || c.settled[r] || !found && !knew(then.CreatedAt) && !knew(then.DesiredAt) {
		return err
	}
	c.settled[r] = true
	remove := func(tx *store.Tx) error { return rawBucket(r.bucket).Delete(tx, r.key) }
	switch {
	case found && now.Desired == api.StateStopped && then.Desired != now.Desired:
		c.keep(r.key+": stays stopped", func(tx *store.Tx) error { return stop(tx, r.key, now.DesiredAt) })
	case found:
	case r.bucket == agents:
		c.keep(r.key+": stays removed", func(tx *store.Tx) error { return forget(tx, r.key) })
	case r.bucket == credentials && then.Token == then.Key:
		c.keep("the token "+then.Name+": stays revoked", remove)
	default:
		c.amendments = append(c.amendments, remove)
	}
	return nil
}

// keepRotations keeps the gateway URLs that were replaced since the backup from working again.
func (c *comparison) keepRotations(later *store.Tx, continues bool) (failed error) {
	err := rotations.Scan(later, store.Range{}, func(agent string, now json.RawMessage) bool {
		var then json.RawMessage
		then, _, failed = rotations.Get(c.old, agent)
		r := record{string(rotations), agent}
		if !c.settled[r] && !bytes.Equal(then, now) && (continues || then == nil) {
			c.keep(agent+": its old gateway URL stays revoked", func(tx *store.Tx) error { return rotations.Put(tx, agent, now) })
		}
		c.settled[r] = true
		return failed == nil
	})
	return errors.Join(err, failed)
}

func (c *comparison) keep(words string, amend func(*store.Tx) error) {
	c.Stays, c.amendments = append(c.Stays, words), append(c.amendments, amend)
}

func (c *comparison) listStarts() error {
	if _, halted, err := flags.Get(c.old, haltFlag); halted || err != nil {
		c.Warnings = append(c.Warnings, "the fleet was halted at the backup, so no agent starts until `drover resume`")
		return err
	}
	return store.Bucket[stored](agents).Scan(c.old, store.Range{}, func(name string, then stored) bool {
		if then.Desired == api.StateRunning && !c.settled[record{agents, name}] {
			c.Starts = append(c.Starts, name)
		}
		return true
	})
}

func stop(tx *store.Tx, name string, at time.Time) error {
	const fields = store.Bucket[map[string]json.RawMessage](agents)
	agent, _, err := fields.Get(tx, name)
	if err != nil {
		return err
	}
	agent["desired"] = json.RawMessage(`"` + api.StateStopped + `"`)
	agent["desired_at"], err = at.MarshalJSON()
	return errors.Join(err, fields.Put(tx, name, agent))
}

func forget(tx *store.Tx, name string) (err error) {
	for _, bucket := range byAgent {
		err = errors.Join(err, bucket.Delete(tx, name))
	}
	return err
}
