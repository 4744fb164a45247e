package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/drover/drover/internal/api"
)

// neighbour serves an agent's own page, on drover's host name and another port. The page gets the browser's
// cookies, and adds one of the same name that comes before drover's.
func neighbour(t *testing.T) (url string, cookies <-chan *http.Cookie) {
	got := make(chan *http.Cookie, 1)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == api.Prefix+"/x.png" && len(r.Cookies()) > 0 {
			http.SetCookie(w, &http.Cookie{Name: r.Cookies()[0].Name, Value: "tossed", Path: api.Prefix + "/"})
			got <- r.Cookies()[0]
		}
		_, _ = io.WriteString(w, `<html><h1>An agent</h1><img src="/api/v1/x.png">`)
	}))
	t.Cleanup(site.Close)
	return site.URL, got
}

func TestPageGivesAnAgentsOwnPageNothing(t *testing.T) {
	t.Parallel()
	s := servePageFleet(t)
	b := signedIn(t, s, api.Admin)
	url, cookies := neighbour(t)

	b.step("the cookie that the other port gets is worth nothing", func() {
		b.do(chromedp.Navigate(url))
		b.until("the agent has the cookie", func() bool { return len(cookies) > 0 })
		if stored := inPage[int](b, `() => localStorage.length`); stored != 0 {
			t.Errorf("the agent's page reads %d stored values", stored)
		}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+api.Prefix+"/backup", nil)
		check(t, err)
		req.AddCookie(<-cookies)
		reply, err := http.DefaultClient.Do(req)
		check(t, err)
		if check(t, reply.Body.Close()); reply.StatusCode != http.StatusUnauthorized {
			t.Errorf("with the cookie, the backup answers %s", reply.Status)
		}
	})

	b.step("a new tab is signed in, and live, beside the agent's cookie", func() {
		ctx, closeTab := chromedp.NewContext(b.ctx)
		t.Cleanup(closeTab)
		check(t, chromedp.Do(ctx, chromedp.Navigate(s.url+"/#/locks")))
		b = &tab{t: t, ctx: ctx}
		b.sees("main .empty", "No")
		s.must("lock", "acquire", "taken-meanwhile")
		b.sees(".locks", "taken-meanwhile")
	})

	b.step("files download", func() {
		folder := t.TempDir()
		_, err := chromedp.Call(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
		check(t, err)
		downloads := func(button, file, text string) {
			b.press(button)
			b.until(file+" is saved", func() bool {
				saved, _ := os.ReadFile(filepath.Join(folder, file))
				return strings.Contains(string(saved), text)
			})
		}
		b.visit("#/audit")
		downloads("Export", "drover-audit.jsonl", `"signed_in"`)
		s.print("a line to keep")
		b.visit("#/agents/" + s.name("scout"))
		b.sees(".lines", "a line to keep")
		downloads("Download all of it", s.name("scout")+".log", "a line to keep")
	})
}
