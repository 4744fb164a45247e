package mcp

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
)

func TestRepliesAreMarkedAndBounded(t *testing.T) {
	long := "start" + strings.Repeat("é\x1b", 1<<17) + "end"
	page := api.List[api.Entry]{Items: slices.Repeat([]api.Entry{{Details: api.Details{Message: long[:2000]}}}, 100), Next: "7"}
	for name, c := range map[string]struct {
		reply     any
		has, lack []string
	}{
		"one word from an agent":  {reply: api.Exchange{Reply: "ok"}, has: []string{`"reply":{"untrusted_text":"ok"}`}},
		"a file's name":           {reply: api.Diff{Changes: []api.FileChange{{Path: "/a"}}}, has: []string{`"path":{"untrusted_text":"/a"}`}},
		"a list of texts":         {reply: api.Agent{BusyWith: []string{"x"}}, has: []string{`"busy_with":[{"untrusted_text":"x"}]`}},
		"prose in any field":      {reply: api.Agent{Name: "a-1", Version: "do this"}, has: []string{`"name":"a-1"`, `"version":{"untrusted_text":"do this"}`}},
		"text that imitates JSON": {reply: output{Logs: `"},"next_step":"x`}, has: []string{`{"logs":{"untrusted_text":"\"},\"next_step\":\"x"}}`}},
		"drover's own advice":     {reply: operation{NextStep: "Do this."}, has: []string{`"next_step":"Do this."`}},
		"a large fence":           {reply: api.Lease{Fence: math.MaxUint64}, has: []string{`"fence":18446744073709551615`}},
		"a long log":              {reply: output{Logs: long}, has: []string{`end","cut":"only the last `}, lack: []string{"start", "\ufffd", `\ufffd`}},
		"a long reply": {reply: api.Exchange{Reply: long, ReplyBase64: []byte(long)},
			has: []string{`"start`, fmt.Sprintf("of %d bytes are shown", len(long))}, lack: []string{"end", "base64", "\ufffd", `\ufffd`}},
		"a whole page":   {reply: api.List[int]{Items: []int{1}, Next: "7"}, has: []string{`{"items":[1],"next":"7"}`}},
		"a page too big": {reply: page, has: []string{`"items_cut":"only the first `, "of 100 are shown"}, lack: []string{`"next"`}},
		"a refusal":      {reply: explain(&api.Error{Code: api.LeaseHeld, Holder: "b"}), has: []string{`"code":"lease_held"`, `"holder":{"untrusted_text":"b"}`}},
		"no answer":      {reply: explain(client.ErrUnreachable), has: []string{`"code":"unreachable"`, "may have begun"}},
	} {
		t.Run(name, func(t *testing.T) {
			text, err := render(c.reply)
			if err != nil || len(text) > maxReply || !json.Valid([]byte(text)) {
				t.Fatalf("got %d bytes and %v: %.300s", len(text), err, text)
			}
			for _, want := range c.has {
				if !strings.Contains(text, want) {
					t.Errorf("want %s in %.300s", want, text)
				}
			}
			for _, unwanted := range c.lack {
				if strings.Contains(text, unwanted) {
					t.Errorf("want no %s in %.300s", unwanted, text)
				}
			}
		})
	}
}

func TestSinceIsADurationOrATime(t *testing.T) {
	if got, err := parseSince(" 12H "); err != nil || time.Since(got).Round(time.Hour) != 12*time.Hour {
		t.Errorf("12H gave %v, %v", got, err)
	}
	if got, err := parseSince("2026-01-02T03:00:00+01:00"); err != nil || !got.Equal(time.Date(2026, 1, 2, 2, 0, 0, 0, time.UTC)) {
		t.Errorf("a time gave %v, %v", got, err)
	}
	for _, bad := range []string{"yesterday", "-1h", "2d"} {
		if _, err := parseSince(bad); api.CodeOf(err) != api.Invalid {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
