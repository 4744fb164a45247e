package locks

import (
	"regexp"
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// family is a kind of key that belongs to drover. Only this file knows their prefixes.
type family struct {
	prefix   string
	perAgent bool // the agent's name follows the prefix
	perHold  bool // and then a colon and the hold's name
}

var (
	fleetFamily    = family{prefix: "ops:fleet_restart"}
	rolloverFamily = family{prefix: "agent:rollover:", perAgent: true}
	turnFamily     = family{prefix: "agent:turn:", perAgent: true}
	startFamily    = family{prefix: "agent:start:", perAgent: true}
	busyFamily     = family{prefix: "agent:busy:", perAgent: true, perHold: true}

	// registry is in the order in which keys are taken.
	registry = []family{fleetFamily, rolloverFamily, turnFamily, startFamily, busyFamily}

	agentName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]*$`)
)

// Key is one of drover's own keys. Only the registry makes them.
type Key struct{ name string }

func (k Key) String() string { return k.name }

// FleetKey guards the fleet against a second run.
func FleetKey() Key { return Key{fleetFamily.prefix} }

// RolloverKey guards an agent against a second rollover.
func RolloverKey(agent string) Key { return Key{rolloverFamily.prefix + agent} }

// TurnKey is the queue for an agent: messages, rollovers and drains.
func TurnKey(agent string) Key { return Key{turnFamily.prefix + agent} }

// StartKey guards every change to an agent's container.
func StartKey(agent string) Key { return Key{startFamily.prefix + agent} }

func busyKey(agent, hold string) string { return busyFamily.prefix + agent + ":" + hold }

// Reserved reports whether key begins as drover's own keys do, even if it is not one of them.
func Reserved(key string) bool {
	return strings.HasPrefix(key, "ops:") || strings.HasPrefix(key, "agent:")
}

// AgentOf returns the agent that a maintenance hold on key would be for, if any.
func AgentOf(key string) string {
	if f, agent, _ := parseKey(key); !f.perHold {
		return agent
	}
	return ""
}

func parseKey(key string) (f family, agent string, declared bool) {
	for _, f := range registry {
		rest, ok := strings.CutPrefix(key, f.prefix)
		if f.perHold && ok {
			rest, _, ok = strings.Cut(rest, ":")
		}
		if ok && (f.perAgent && agentName.MatchString(rest) || !f.perAgent && rest == "") {
			return f, rest, true
		}
	}
	return family{}, "", false
}

// checkKey returns an error unless the caller may use key.
func checkKey(c api.Caller, key string) error {
	switch {
	case key == "":
		return api.Invalidf("key", "is required")
	case len(key) > api.MaxLockKey:
		return api.Invalidf("key", "is %d bytes long, and the limit is %d bytes", len(key), api.MaxLockKey)
	case !Reserved(key):
		return nil
	case c.Role != api.Admin:
		return api.Errorf(api.Forbidden, "keys that begin with ops: or agent: are drover's, and need an admin token; choose another key")
	}
	if _, _, declared := parseKey(key); !declared {
		return api.Invalidf("key", "%q is not one of drover's keys; a maintenance hold takes %s or %s", key, FleetKey(), StartKey("NAME"))
	}
	return nil
}

// ClearAgent deletes the record of each of drover's keys that names the agent, so that a new agent of that
// name starts clean. Claims keep their in-process locks until they are released.
func (m *Manager) ClearAgent(tx *store.Tx, agent string) error {
	for key := range m.fenceOf {
		if _, name, _ := parseKey(key); name != "" && name == agent {
			if err := m.clear(tx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Manager) clear(tx *store.Tx, key string) error {
	r, err := m.current(tx, key)
	if r == nil {
		return err
	}
	if !r.Own && !r.isHold() {
		if err := m.audit(tx, api.System, outcomeReleased, key, r.Owner); err != nil {
			return err
		}
	}
	return m.end(tx, r)
}
