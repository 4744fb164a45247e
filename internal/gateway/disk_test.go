package gateway

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// crash goes on from a copy of the volume as it is now, after change has had it.
func (b *bubble) crash(change func(dir string)) {
	b.dir = b.TempDir()
	check(b, os.CopyFS(b.dir, os.DirFS(b.gateway.disk.dir)))
	change(b.dir)
	b.restart()
}

func (b *bubble) problem() string { return must(b.link.Status(b.Context())).Problem }

func TestACrashInTheMiddleOfAWriteKeepsTheCounts(t *testing.T) {
	inBubble(t, func(b *bubble) {
		for i := range int64(3) {
			b.call(script{reply: spends(10, 0)})
			time.Sleep(savePause + time.Millisecond)
			b.crash(func(dir string) {
				path := filepath.Join(dir, usageFile)
				check(b, os.WriteFile(path, append(must(os.ReadFile(path)), `{"agent":"sco`...), 0o600))
			})
			equal(b, "counts", b.status("scout").Day, Counts{Requests: i + 1, Tokens: 10 * (i + 1)})
			equal(b, "problem", b.problem(), "")
		}
	})
}

func TestAnAgentWhoseRequestDiedWithTheGatewayIsStillBusy(t *testing.T) {
	inBubble(t, func(b *bubble) {
		go b.call(script{takes: time.Minute})
		time.Sleep(time.Second)
		b.crash(func(string) {})
		b.busyFor(Retrying, retrySettle)
		b.restart()
		equal(b, "after another start", causeOf(b.status("scout")), "")
	})
}

func TestDamagedFilesAreReportedAndCanBeMended(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.call(script{reply: spends(10, 0)})
		time.Sleep(time.Second)
		b.crash(func(dir string) {
			path := filepath.Join(dir, usageFile)
			damage := "\x00\x00\n" + `{"agent":"scout","memory":{"calls":[null]}}` + "\n"
			check(b, os.WriteFile(path, append([]byte(damage), must(os.ReadFile(path))...), 0o600))
			check(b, os.WriteFile(filepath.Join(dir, configFile), []byte("{"), 0o600))
		})
		equal(b, "without a configuration", b.call(script{}).Code, 503)
		equal(b, b.problem(), strings.HasPrefix(b.problem(), configFile), true)
		time.Sleep(time.Second)
		b.configure()
		equal(b, b.problem(), strings.HasPrefix(b.problem(), "2 damaged lines"), true)
		equal(b, "tokens", b.status("scout").Day.Tokens, 10)
	})
}

func TestAVolumeThatCannotBeWrittenStopsNoAgent(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.budget(Budget{RequestsPerHour: 1})
		b.stop()
		obstacles := []string{filepath.Join(b.dir, usageFile+".new"), filepath.Join(b.dir, configFile+".new")}
		for _, path := range obstacles {
			check(b, os.Mkdir(path, 0o700))
		}
		b.start()
		equal(b, "a call", b.call(script{reply: spends(10, 0)}).Code, 200)
		equal(b, "a configuration was refused", b.link.Configure(b.Context(), Config{}) != nil, true)
		equal(b, "the budget", b.call(script{}).Code, 429)
		time.Sleep(time.Minute)
		equal(b, b.problem(), strings.HasPrefix(b.problem(), "cannot save the counts"), true)

		check(b, os.Remove(obstacles[0]))
		time.Sleep(time.Minute)
		equal(b, "problem", b.problem(), "")
		b.crash(func(string) {})
		equal(b, "tokens", b.status("scout").Day.Tokens, 10)
	})
}

func TestTheUsageFileStaysSmall(t *testing.T) {
	inBubble(t, func(b *bubble) {
		for i := range 400 { // unanswered calls make each line long
			b.call(script{reply: asksFor(strings.Repeat("n", 200), strings.Repeat("i", i%60+1))})
			if i%4 == 0 {
				time.Sleep(time.Second)
			}
		}
		b.stop()
		size := must(os.Stat(filepath.Join(b.dir, usageFile))).Size()
		b.start()
		if size > 2*rewriteSlack {
			b.Errorf("it has %d bytes", size)
		}
		equal(b, "requests", b.status("scout").Day.Requests, 400)
	})
}

func TestKeysArePrivateAndGoWithTheLastAgent(t *testing.T) {
	inBubble(t, func(b *bubble) {
		b.call(script{body: `{"messages":[{"content":"private words"}]}`, reply: `{"content":[{"text":"private words"}]}`})
		equal(b, "mode", must(os.Stat(filepath.Join(b.dir, configFile))).Mode(), 0o600)
		check(b, b.link.Configure(b.Context(), Config{}))
		time.Sleep(time.Second)
		for _, f := range must(os.ReadDir(b.dir)) {
			if raw := must(os.ReadFile(filepath.Join(b.dir, f.Name()))); bytes.Contains(raw, []byte(realKey)) || bytes.Contains(raw, []byte("private")) {
				b.Errorf("%s holds %s", f.Name(), raw)
			}
		}
	})
}
