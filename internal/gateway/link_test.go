package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestDroverHearsOfEveryChangeAndOfNothingAtRest(t *testing.T) {
	inBubble(t, func(b *bubble) {
		// next returns the status after the changes have stopped for a second.
		next := func() AgentStatus {
			for <-b.link.Changed(); ; {
				select {
				case <-b.link.Changed():
				case <-time.After(time.Second):
					return b.status("scout")
				}
			}
		}
		b.budget(Budget{RequestsPerHour: 1})
		next()
		b.call(script{reply: spends(1, 1)})
		equal(b, "after a call", causeOf(next()), Settling)
		equal(b, "once it has settled", causeOf(next()), "")
		equal(b, "after an hour", next().OverBudget, nil)
		equal(b, "after a day", next().Day, Counts{})
		select {
		case <-b.link.Changed():
			b.Error("a change at rest")
		case <-time.After(100 * day):
		}
	})
}

func TestABadConfigurationChangesNothingAndQuotesNoSecret(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"a secret of its own": func(c *Config) { c.Agents[1].Secret = c.Agents[0].Secret },
		"a name of its own":   func(c *Config) { c.Agents[1].Name = "scout" },
		"negative":            func(c *Config) { c.Agents[0].Budget.TokensPerDay = -1 },
		"must be anthropic":   func(c *Config) { c.Agents[0].Providers[0].API = "bedrock" },
		"must begin with":     func(c *Config) { c.Agents[0].Providers[0].URL = "ollama:11434" },
		"cannot hold a user":  func(c *Config) { c.Agents[0].Providers[0].URL = "http://u:" + realKey + "@provider.invalid" },
		"line break":          func(c *Config) { c.Agents[0].Providers[0].Key = realKey + "\nmore" },
		"PEM":                 func(c *Config) { c.CACerts = "none" },
	} {
		inBubble(t, func(b *bubble) {
			b.config.Revision = "2"
			spoil(&b.config)
			err := b.link.Configure(b.Context(), b.config)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), realKey) {
				b.Errorf("got %v, want %q", err, want)
			}
			b.restart()
			equal(b, "revision", must(b.link.Status(b.Context())).Revision, "1")
		})
	}
}

// The lines here are the released protocol, with additions such as a later version might make.
func TestAGatewayServesAnotherVersionOfDrover(t *testing.T) {
	inBubble(t, func(b *bubble) {
		ours, theirs := net.Pipe()
		go func() { _ = b.gateway.ServeLink(b.Context(), theirs) }()
		lines := bufio.NewReader(ours)
		equal(b, "greeting", must(lines.ReadString('\n')), `{"changed":true}`+"\n")
		ask := func(question, want string) {
			must(io.WriteString(ours, question+"\n"))
			got := `{"changed"`
			for strings.HasPrefix(got, `{"changed"`) {
				got = must(lines.ReadString('\n'))
			}
			equal(b, question, strings.TrimSpace(got), want)
		}
		ask(`{"id":1,"ask":"dance","steps":[1]}`, `{"id":1,"unsupported":true}`)
		ask(`{"id":2,"ask":"configure","config":{"revision":"r","new":1,"agents":[{"name":"scout","secret":"scout-0123456789abcdef","settle":"5s",`+
			`"tool_timeout":"1m","budget":{"tokens_per_hour":2},"providers":[{"name":"anthropic","api":"anthropic","url":"http://provider.invalid"}]}]}}`, `{"id":2}`)
		b.call(script{reply: spends(1, 1)})
		ask(`{"id":3,"ask":"usage","agent":"scout"}`,
			`{"id":3,"usage":[{"hour":"2000-01-01T00:00:00Z","model":"unknown","requests":1,"tokens":2,"cached_tokens":0,"estimated":false,"context":1}]}`)
		equal(b, "the budget", b.call(script{}).Code, 429)
		ask(`{"id":4,"ask":"exited","agent":"scout","at":"2000-01-01T00:00:00Z"}`, `{"id":4}`)
		equal(b, "after the exit", causeOf(b.status("scout")), "")
		check(b, ours.Close())
	})
}

func TestDroverUsesAnotherVersionOfTheGatewayAndNeverGuesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		link := NewLink(ours)
		go func() {
			lines := bufio.NewReader(theirs)
			for _, reply := range []string{
				`{"news":1}` + "\n" + `{"id":1,"status":{"mood":1,"agents":{"scout":{"busy":{"cause":"dreaming"}}}}}`,
				`{"id":2,"unsupported":true}`, `{"id":3}`, `{}`, `{"id":4,"status":{}}`,
			} {
				must(lines.ReadString('\n'))
				must(io.WriteString(theirs, reply+"\n"))
			}
			_ = theirs.Close()
		}()
		equal(t, "a new cause", must(link.Status(t.Context())).Agents["scout"].Busy.String(), "dreaming")
		equal(t, "an old gateway", link.Exited(t.Context(), "scout", time.Now()), ErrUnsupported)
		_, err := link.Status(t.Context())
		equal(t, "an empty answer is an error", err != nil, true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = link.Status(ctx)
		equal(t, "no answer is an error", errors.Is(err, context.DeadlineExceeded), true)
		_, err = link.Status(t.Context())
		equal(t, "a late answer is not a fresh one", errors.Is(err, ErrLinkClosed), true)
		<-link.Done()
		check(t, link.Close())
	})
}
