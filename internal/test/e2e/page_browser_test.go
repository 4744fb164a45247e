package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// launchVariable makes the test binary become the Chromium that it names.
const launchVariable = "DROVER_TEST_CHROMIUM"

// tab is a Chromium of its own, worked by keyboard. Any error in its console fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu      sync.Mutex
	excused []string // parts of the browser's own reports of requests that the test makes fail
}

// newTab starts a browser. Call it after serve, so that it closes before the server does.
func newTab(t *testing.T) *tab {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		enginetest.Missing(t, "Chromium (apt install chromium)")
	}
	// The sandbox cannot start as root or in most containers, and the only page opened is ours.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.WSURLReadTimeout(patience))
	if runtime.GOOS == "linux" {
		self, err := os.Executable()
		check(t, err)
		options = append(options, chromedp.ExecPath(self), chromedp.Env(launchVariable+"="+path))
	}
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	b := &tab{t: t, ctx: ctx}
	var console sync.WaitGroup
	t.Cleanup(func() {
		stop()
		stopAllocator()
		console.Wait()
	})
	check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if (message.Type == chromedp.ConsoleError || message.IsException()) && !b.isExcused(message) {
				t.Errorf("in the console: %s (%s)", message.Text, message.URL)
			}
		}
	})
	return b
}

// signedIn is a new tab that has followed a one-time link.
func signedIn(t *testing.T, s *server, role api.Role) *tab {
	t.Helper()
	b := newTab(t)
	link, err := s.api.Link(t.Context(), role)
	check(t, err)
	b.do(chromedp.Navigate(link.URL))
	b.sees("h1", "Fleet")
	return b
}

// excuse allows Chromium's own report of a failed request, which no page can prevent.
func (b *tab) excuse(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.excused = append(b.excused, part)
}

func (b *tab) isExcused(message chromedp.ConsoleMessage) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, part := range b.excused {
		if message.Source == "network" && strings.Contains(message.Text, part) {
			return true
		}
	}
	return false
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

// inPage calls a JavaScript function with arguments, and returns what it returns.
func inPage[T any](b *tab, function string, args ...any) T {
	b.t.Helper()
	encoded, err := json.Marshal(append([]any{}, args...))
	check(b.t, err)
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, encoded), chromedp.EvalAwaitPromise))
	check(b.t, err)
	return value
}

// text is what the elements that match show, with each run of white space as one space.
func (b *tab) text(selector string) string {
	b.t.Helper()
	shown := inPage[string](b, `(s) => [...document.querySelectorAll(s)].map((e) => e.innerText).join(' ')`, selector)
	return strings.Join(strings.Fields(shown), " ")
}

func (b *tab) until(what string, holds func() bool) {
	b.t.Helper()
	if !within(patience, holds) {
		b.t.Fatalf("waited in vain until %s. The page shows: %s", what, b.text("body"))
	}
}

// sees waits until the elements that match show all of those texts.
func (b *tab) sees(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("%s shows %q", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
	}
}

// loses waits until they no longer show that text.
func (b *tab) loses(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%s is without %q", selector, text), func() bool { return !strings.Contains(b.text(selector), text) })
}

func (b *tab) visit(hash string) {
	b.t.Helper()
	inPage[string](b, `(hash) => location.hash = hash`, hash)
}

// focus waits for a control with that name that is not off, and moves to it. While a dialog is
// open, nothing outside it takes the focus.
func (b *tab) focus(name string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%q can be used", name), func() bool {
		return inPage[bool](b, `(name) => [...document.querySelectorAll('button, a, input, textarea, summary')].some((e) => {
			if ((e.ariaLabel ?? (e.labels?.[0] ?? e).innerText).trim() !== name || e.ariaDisabled) return false;
			e.focus();
			return document.activeElement === e;
		})`, name)
	})
}

func (b *tab) press(name string) {
	b.t.Helper()
	b.fill(name, kb.Enter)
}

func (b *tab) fill(name, keys string) {
	b.t.Helper()
	b.focus(name)
	b.do(chromedp.KeyEvent(keys))
}

// step is a named part of a test. It builds on those before it, so a failed one ends the test.
func (b *tab) step(name string, run func()) {
	b.t.Helper()
	b.t.Log(name)
	if run(); b.t.Failed() {
		b.t.FailNow()
	}
}
