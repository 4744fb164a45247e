package locks_test

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/locks"
	"github.com/drover/drover/store"
)

func TestDeletingAnAgentClearsEveryKeyThatTheRegistryDeclaresForIt(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for _, agent := range []string{"scout", "scout-2"} {
			r.acquire(admin, locks.StartKey(agent).String(), time.Hour)
			r.take(locks.TurnKey(agent), agent)
			r.take(locks.RolloverKey(agent), agent)
			r.busy(agent, "", agent, 0)
			r.busy(agent, "a:b", agent, 0)
		}
		r.acquire(operator, "scout", time.Hour)
		r.want(r.db.Update(func(tx *store.Tx) error { return r.ClearAgent(tx, "scout") }), "")
		pass(claimTTL) // the refresher brings none back
		r.wantOwners("scout-2", "scout-2", "scout-2", "admin", "scout-2", "ci")
		if len(r.Busy("scout")) > 0 || len(r.Bound("scout")) > 0 || r.Held(locks.StartKey("scout")) {
			t.Fatal("memory still shows the agent's keys")
		}
	})
}

// keyLiteral matches a string that is, or begins, one of drover's keys.
// "agent:" and "agent:%s" do not match: they build the name of an actor.
var keyLiteral = regexp.MustCompile("^[\"`](ops:|agent:([a-z_]+|%[sv]):|agent:(start|turn|rollover|busy)[\"`])")

func keysIn(source []byte) (found []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if kind == token.STRING && keyLiteral.MatchString(text) && !strings.HasPrefix(text[1:], "ops: ") {
			found = append(found, text)
		}
	}
	return found
}

func TestOnlyTheRegistryBuildsDroversKeys(t *testing.T) {
	const sample = `f("agent:start:"+n, "agent:new_kind:%s", "agent:%s:%s", "agent:busy", "ops:"+n, "agent:"+n, "agent:%s", "ops: no such operation")`
	if found := keysIn([]byte(sample)); len(found) != 5 {
		t.Fatalf("the search finds %q, want the first five", found)
	}
	module, sawRegistry := os.DirFS(".."), false
	err := fs.WalkDir(module, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(module, path)
		if found := keysIn(source); path == "locks/registry.go" {
			sawRegistry = len(found) > 0
		} else if len(found) > 0 {
			t.Errorf("%s spells %s: declare the key in locks/registry.go, and use it from there", path, found)
		}
		return err
	})
	if err != nil || !sawRegistry {
		t.Fatalf("the walk missed the registry: %v", err)
	}
}
