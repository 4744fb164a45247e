package e2e

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/drover/drover/internal/api"
)

func TestPageSignsInAndOut(t *testing.T) {
	t.Parallel()
	s := serve(t)
	b := newTab(t)

	b.step("a token signs in, at the address that was asked for", func() {
		b.do(chromedp.Navigate(s.url + "/#/tokens"))
		b.fill("Token", " "+s.token+" "+kb.Enter)
		b.sees("h1", "Tokens")
		b.do(chromedp.Reload())
		b.sees("h1", "Tokens")
	})

	var token string
	b.step("a new token is shown once", func() {
		b.fill("Name", "wall"+kb.Enter)
		b.sees(".tokens", "wall Viewer")
		b.sees(".notices", "not shown again")
		token = b.text(".secret")
		b.press("Fleet")
		b.sees(".empty", "No agents yet", "drover apply")
		b.press("Tokens")
		b.sees(".tokens", "wall")
		if strings.Contains(b.text("body"), token) {
			t.Error("the token is shown again")
		}
	})

	b.step("a revoked token signs its page out", func() {
		// The end of a sign-in refuses the requests that are on their way, and may cut the event stream.
		b.excuse("401")
		b.excuse("net::ERR_INCOMPLETE_CHUNKED_ENCODING")
		b.press("Sign out")
		b.fill("Token", token+kb.Enter)
		b.sees(".account", "wall (viewer)")
		b.sees("main", "Only an admin manages tokens")
		check(t, s.api.RevokeToken(t.Context(), "wall"))
		b.sees("h1", "Sign in")
		b.fill("Token", token+kb.Enter)
		b.sees("form .error", "token")
	})

	b.step("a link signs in once, and leaves the address", func() {
		link, err := s.api.Link(t.Context(), api.Admin)
		check(t, err)
		_, hash, _ := strings.Cut(link.URL, "#")
		b.visit(hash)
		b.sees("h1", "Fleet")
		if address := inPage[string](b, `() => location.hash`); address != "#/" {
			t.Errorf("the address still ends in %q", address)
		}
		b.press("Sign out")
		b.sees("h1", "Sign in")
		b.visit(hash)
		b.sees("form .error", "drover open")
	})
}
