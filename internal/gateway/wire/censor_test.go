package wire

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

const secretKey = "sk-proj-Zq8/Lw+3Rt7YbN2mKd9XvC4hWp6J"

func censored(t *testing.T, key string, status int, body io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(NewCensor(key).Body(io.NopCloser(body), status))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestNoFormOfTheKeyIsLeftInAnError(t *testing.T) {
	for _, form := range []string{
		secretKey, strings.ToUpper(secretKey), secretKey[:20], "sk-proj-********Wp6J", "sk-proj-Z...", `sk-\u2026Wp6J`, "Wp6J",
		url.QueryEscape(secretKey), strings.ReplaceAll(secretKey, "/", `\/`), strings.NewReplacer("+", `\\u002b`, "Y", "&#89;", "K", `\u004b`).Replace(secretKey),
		hex.EncodeToString([]byte(secretKey)), base64.RawStdEncoding.EncodeToString([]byte("Bearer " + secretKey)),
	} {
		for around, status := range map[string]int{
			`{"error":{"message":"bad key\nKEY"}}`: 401, `<p>"KEY" is wrong</p>`: 503, `{"error":"a \"KEY\""}`: 200,
			"data: {\"delta\":\"hi\"}\n\ndata: {\"message\":\"KEY\",\"type\":\"error\"}\n\n":    200,
			"data: {\"response\":{\"error\":{\"message\":\"KEY\"}}}\r\r":                        200,
			"event: error\ndata: KEY\n\n":                                                       200,
			"[{\"candidates\":[]},\n{\n  \"error\": {\n    \"message\": \"api_key:KEY\"\n}\n}]": 200,
		} {
			body, want := strings.Replace(around, "KEY", form, 1), strings.Replace(around, "KEY", strings.Repeat("*", len(form)), 1)
			for _, pieces := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
				if got := censored(t, secretKey, status, pieces); got != want || json.Valid([]byte(got)) != json.Valid([]byte(body)) {
					t.Errorf("%q became %q", body, got)
				}
			}
		}
	}
}

func TestWhatIsNotTheKeyIsNotCensored(t *testing.T) {
	for _, c := range []struct {
		key        string
		status     int
		body, want string
	}{
		{secretKey, 200, `{"error":null,"message":{"text":"keys begin with sk-proj-..."}}`, ""},
		{secretKey, 200, "data: {\"delta\":\"sk-proj-...\"}\n\ndata: {\"error\":{}}\n\n", ""},
		{secretKey, 200, "no: " + secretKey, "no: " + strings.Repeat("*", len(secretKey))},
		{"ollama", 200, `{"text":"ollama"}`, ""},
		{"ollama", 401, `{"error":"not ollama. See ollama.com"}`, `{"error":"not ******* See ollama.com"}`},
		{"sk-no-key-required", 400, `{"error":"model is required"}`, ""},
		{`a key, "odd" one`, 401, `{"error":"a key, \"odd\" one"}`, `{"error":"******************"}`},
		{secretKey, 422, strings.Repeat("long", maxHeld/3), ""},
	} {
		if c.want == "" {
			c.want = c.body
		}
		if got := censored(t, c.key, c.status, strings.NewReader(c.body)); got != c.want {
			t.Errorf("%.100q became %.100q", c.body, got)
		}
	}
}

func TestAKeyIsHiddenInAReplyOfAnyFormHoweverItIsSplit(t *testing.T) {
	const secret = "sk-proj-QwErTyUiOp0987654321AsDfGh"
	for _, form := range []string{"no such key: %s", `{"base":{"status":"yes, sk-%s"}}`, "data: %s\n\ndata: {\"error\":\"s\"}\n\ns"} {
		text, want := fmt.Sprintf(form, secret), fmt.Sprintf(form, strings.Repeat("*", len(secret)))
		readers := []io.Reader{iotest.OneByteReader(strings.NewReader(text)), iotest.DataErrReader(strings.NewReader(text))}
		for cut := range len(text) {
			readers = append(readers, io.MultiReader(strings.NewReader(text[:cut]), strings.NewReader(text[cut:])))
		}
		for i, reader := range readers {
			if got, err := io.ReadAll(NewCensor(secret).Body(io.NopCloser(reader), 200)); err != nil || string(got) != want {
				t.Fatalf("reader %d: got %q and %v, want %q", i, got, err, want)
			}
		}
	}
}
