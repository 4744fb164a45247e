package web

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// pageFiles returns every embedded file's content, by its path.
func pageFiles(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(assets, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := assets.ReadFile(name)
		files[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func getPage(target, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, target, nil)
	request.Header.Set("If-None-Match", etag)
	reply := httptest.NewRecorder()
	pageHandler().ServeHTTP(reply, request)
	return reply
}

func TestPageAssetsTotalUnder200KiB(t *testing.T) {
	total := 0
	for _, content := range pageFiles(t) {
		total += len(content)
	}
	if total == 0 || total >= 200<<10 {
		t.Errorf("the page's assets total %d bytes, want some and under 200 KiB", total)
	}
}

func TestPageUsesEveryEmbeddedFileAndNoOther(t *testing.T) {
	files := pageFiles(t)
	imports := regexp.MustCompile(`(?m)^import .*'(.+)';\r?$`)
	links := regexp.MustCompile(`(?:href|src)="(.+?)"`)
	used := map[string]bool{"assets/index.html": true}
	for name, content := range files {
		for _, match := range imports.FindAllStringSubmatch(content, -1) {
			used[path.Join(path.Dir(name), match[1])] = true
		}
		for _, match := range links.FindAllStringSubmatch(content, -1) {
			used[match[1]] = true
		}
	}
	for name := range used {
		if _, found := files[name]; !found {
			t.Errorf("the page loads %s, which is not embedded", name)
		}
	}
	for name := range files {
		if !used[name] {
			t.Errorf("nothing loads %s", name)
		}
	}
}

func TestPageIsServedUnderAStrictPolicy(t *testing.T) {
	for target, kind := range map[string]string{
		"/":                     "text/html",
		"/assets/main.js":       "javascript",
		"/assets/css/theme.css": "text/css",
		"/assets/icon.svg":      "image/svg+xml",
	} {
		reply := getPage(target, "")
		if got := reply.Header().Get("Content-Type"); reply.Code != http.StatusOK || !strings.Contains(got, kind) {
			t.Errorf("%s: %d %s, want 200 %s", target, reply.Code, got, kind)
		}
		policy := reply.Header().Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || strings.ContainsAny(policy, "*:") {
			t.Errorf("%s: the policy %q allows more than the page's own files", target, policy)
		}
	}
}

func TestPageFileIsSentAgainOnlyIfItDiffers(t *testing.T) {
	etag := getPage("/assets/main.js", "").Header().Get("ETag")
	if code := getPage("/assets/main.js", etag).Code; code != http.StatusNotModified {
		t.Errorf("the same file: %d, want 304", code)
	}
	if code := getPage("/", etag).Code; code != http.StatusOK {
		t.Errorf("another file: %d, want 200", code)
	}
}

func TestPageServesNoFolderAndNothingOutsideItsFiles(t *testing.T) {
	for _, target := range []string{"/assets", "/assets/", "/assets/missing.js", "/assets/../page.go", "/page.go"} {
		if code := getPage(target, "").Code; code != http.StatusNotFound {
			t.Errorf("%s: %d, want 404", target, code)
		}
	}
}

func TestPageWordsEveryAttentionCode(t *testing.T) {
	sources, _ := filepath.Glob("../internal/api/*.go") // the pattern is sound
	words, found := pageFiles(t)["assets/ui/attention.js"], 0
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		for _, code := range regexp.MustCompile(`\bAttention\w+ += "(\w+)"`).FindAllStringSubmatch(string(text), -1) {
			if found++; !strings.Contains(words, code[1]+": [") && !strings.Contains(words, "code === '"+code[1]+"'") {
				t.Errorf("the page has no words for %s", code[1])
			}
		}
	}
	if found == 0 {
		t.Error("no codes were found")
	}
}
