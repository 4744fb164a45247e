package cli

import (
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

func TestAPipeGetsEachByteOfAReplyOnceWhateverBecomesOfTheStream(t *testing.T) {
	const reply = "caf\xe9\r\n\x1b[1mdone"
	message := func(state api.OpState, reply string) api.Operation {
		return api.Operation{ID: "op_1", Kind: api.KindMessage, Agent: "a", State: state,
			Result: api.Result{Exchange: &api.Exchange{Text: "hello", ReplyBase64: []byte(reply)}}}
	}
	running := message(api.OpRunning, "")
	for name, c := range map[string]struct {
		stream       []any
		stored, want string
	}{
		"whole":             {[]any{plain(reply), plain("")}, reply, reply},
		"in two parts":      {[]any{plain(reply[:4]), plain(reply[4:])}, reply, reply},
		"broken":            {[]any{plain(reply[:5]), hangUp{}}, reply, reply},
		"an older server":   {[]any{api.Errorf(api.NotFound, "no such route")}, reply, reply},
		"lost in a restart": {[]any{plain(reply[:5]), hangUp{}}, "", reply[:5]},
	} {
		e, _ := scripted(t, map[string][]any{
			"POST /agents/a/messages":    {running},
			"GET /operations/op_1/reply": c.stream,
			"GET /operations/op_1":       {running, message(api.OpSucceeded, c.stored)},
		})
		r := e.run(t, "send", "a", "hello").want(t, 0)
		if r.stdout != c.want || strings.Contains(r.stderr, "incomplete") != (c.stored == "") {
			t.Errorf("%s: it printed %q and %q", name, r.stdout, r.stderr)
		}
	}
}
