package claude

import (
	"fmt"
	"strings"
	"testing"
)

func reply(input, cached int) string {
	return fmt.Sprintf(`{"type":"assistant","isSidechain":false,"message":{"usage":{"input_tokens":%d,`+
		`"cache_creation_input_tokens":0,"cache_read_input_tokens":%d,"output_tokens":0}}}`+"\n", input, cached)
}

func TestTheContextsSizeIsThatOfTheLastRealReply(t *testing.T) {
	subagent := strings.Replace(reply(7, 0), "false", "true", 1)
	user := `{"type":"user","message":{"content":"` + strings.Repeat("x", 1<<20) + `"}}` + "\n"
	transcript := reply(900, 0) + strings.Replace(reply(3, 40), "\n", "\r\n", 1) + subagent + reply(0, 0) + user + "\n" + reply(1, 1)[:50]
	if tokens, err := lastUsage([]byte(transcript)); tokens != 43 || err != nil {
		t.Errorf("got %d tokens (%v), want 43", tokens, err)
	}
}

func FuzzTranscript(f *testing.F) {
	for _, seed := range []string{"", reply(1, 2), reply(-5, 0), reply(1<<62, 1<<62), `{"type":"assistant","message":"text"}`, "\xff\n{"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if tokens, err := lastUsage([]byte(text)); (err == nil) != (tokens > 0) {
			t.Errorf("got %d tokens and the error %v", tokens, err)
		}
		if tokens, _ := lastUsage([]byte(text + "\n" + reply(40, 2))); tokens != 42 {
			t.Errorf("what came before the last reply changed its count to %d", tokens)
		}
	})
}
