package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/internal/api"
)

const (
	markup  = `<img src=x onerror=alert(1)><b>&amp;</b>`
	escapes = "\x1b[31mred\x1b]0;title\x07\u202e"
	// escapesShown is how the page spells them out.
	escapesShown = `\x1b[31mred\x1b]0;title\x07\u202e`
)

// A view is an address, and what it shows once its data has come.
type pageView struct{ hash, selector, text string }

func TestPageViewsWithUnrulyText(t *testing.T) {
	t.Parallel()
	s := servePageFleet(t)
	scout, long := s.name("scout"), strings.Repeat("w", 120)
	unruly, shown := markup+escapes+long, markup+escapesShown+long

	s.print(unruly)
	_, err := s.api.Acquire(t.Context(), api.AcquireRequest{Key: unruly, Owner: markup, TTL: api.Duration(time.Hour)})
	check(t, err)
	roll, err := s.api.OpenRollover(t.Context(), scout, unruly)
	check(t, err)
	defer func() { s.wait(s.api.Cancel(t.Context(), roll.ID)) }()
	status, err := s.api.Status(t.Context())
	check(t, err)

	views := []pageView{
		{"#/", ".notices", shown},
		{"#/agents/" + scout, ".facts", s.ref("scout")},
		{"#/runs/" + roll.ID, ".facts", shown},
		{"#/runs", ".operations", shown},
		{"#/locks", ".locks", shown + " "},
		{"#/runs/" + status.LastRun.ID, ".timeline", scout},
		{"#/audit", ".notices", "The chain verifies"},
	}
	b := signedIn(t, s, api.Admin)

	b.step("markup and escapes stay text, and no view is wider than a phone", func() {
		// The server stores no such image name, so it is put into the replies on their way to the page.
		inPage[bool](b, `(real, odd) => {
			const { json } = Response.prototype;
			Response.prototype.json = async function () {
				return JSON.parse(JSON.stringify(await json.call(this)), (key, value) => (key === 'image' && value.startsWith(real) ? odd : value));
			};
			return true;
		}`, s.ref("writer"), unruly)
		s.wait(s.api.Act(t.Context(), api.KindStop, s.name("writer"), api.ActRequest{})) // makes the page read the agents again
		b.do(chromedp.EmulateViewport(375, 700))
		for _, view := range append(views,
			pageView{"#/tokens", ".tokens", "admin"},
			pageView{"#/agents/" + scout, ".lines", strings.Replace(shown, `\x1b[31m`, "", 1)}, // a log's colours are shown as colours
			pageView{"#/logs/" + s.agent(scout).Project, ".lines", markup},
			pageView{"#/", ".agents", shown},
			pageView{"#/agents/" + s.name("writer"), ".facts", shown},
		) {
			b.show(view)
			if made := inPage[int](b, `() => document.querySelectorAll('main img, main b').length`); made > 0 {
				t.Errorf("%s: text became %d elements", view.hash, made)
			}
			if extra := inPage[int](b, `() => document.documentElement.scrollWidth - document.documentElement.clientWidth`); extra > 0 {
				t.Errorf("%s is %d px too wide", view.hash, extra)
			}
		}
	})

	b.step("a viewer is offered no action", func() {
		link, err := s.api.Link(t.Context(), api.Viewer)
		check(t, err)
		viewer := newTab(t)
		viewer.do(chromedp.Navigate(link.URL))
		viewer.sees(".account", "viewer")
		for _, view := range views {
			viewer.show(view)
			offered := inPage[[]string](viewer, `() => [...document.querySelectorAll('main button, main form, .lines')].map((e) => e.ariaLabel ?? e.innerText)`)
			if offered = slices.DeleteFunc(offered, func(name string) bool { return name == "Verify again" || name == "Export" }); len(offered) > 0 {
				t.Errorf("%s offers %q", view.hash, offered)
			}
		}
		if sections := viewer.text(".sections"); strings.Contains(sections, "Tokens") {
			t.Errorf("the sections are %s", sections)
		}
	})

	b.step("an admin breaks a lock, and finds that in the audit log", func() {
		b.visit("#/locks")
		b.press("Break " + unruly)
		b.sees("dialog", shown)
		b.press("Break lock")
		b.sees(".empty", "No lock is held")
		b.visit("#/audit?action=lock")
		b.sees(".entries", "Broken", shown)
		if entries := b.text(".entries"); strings.Contains(entries, "apply") {
			t.Errorf("the filter let other actions through: %s", entries)
		}
	})
}

func (b *tab) show(view pageView) {
	b.t.Helper()
	b.visit(view.hash)
	b.sees(view.selector, view.text)
}
