package web

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/drover/drover/internal/api"
)

// BenchmarkViews reads what each view of the page needs, over HTTP, with 200 agents and 1,000,000
// audit entries (20,000 with -short).
func BenchmarkViews(b *testing.B) {
	const agents = 200
	entries := 1_000_000
	if testing.Short() {
		entries = 20_000
	}
	s := newSite(b, options{})
	services := make([]string, agents)
	for i := range services {
		services[i] = fmt.Sprintf(`"a%d": {"image": %q, "x-drover": {"min_uptime": "1ms"}}`, i, image)
	}
	s.finish(s.admin, "POST /apply", `{"project": {"name": "lab", "services": {`+strings.Join(services, ",")+`}}}`)
	run := s.finish(s.operator, "POST /fleet/restart", "")
	for i := range agents {
		s.call(s.operator, "POST /locks/acquire", fmt.Sprintf(`{"key": "task/%d", "ttl": "1h"}`, i)).want(http.StatusOK)
	}
	s.fill(entries, func(i int) api.Entry {
		return api.Entry{Actor: "olga", Action: "restart", Agent: fmt.Sprintf("lab-a%d-1", i%agents), Operation: fmt.Sprint("op_", i), Outcome: "restarted"}
	})

	for _, view := range []struct{ name, paths string }{
		{"fleet", "/agents /status /stats /operations"},
		{"agent", "/agents/lab-a7-1 /agents/lab-a7-1/stats /operations?agent=lab-a7-1 /audit?order=desc&agent=lab-a7-1"},
		{"run", "/operations/" + run.ID},
		{"locks", "/locks?limit=200"},
		{"audit", "/audit?order=desc"},
		{"audit_rare_action", "/audit?order=desc&action=apply"},
		{"audit_no_match", "/audit?order=desc&agent=lab-a7-1&actor=vic"},
		{"audit_operation", "/audit?operation=" + run.ID},
		{"audit_since", "/audit?since=1s"},
		{"tokens", "/tokens"},
	} {
		b.Run(view.name, func(b *testing.B) {
			for b.Loop() {
				for path := range strings.FieldsSeq(view.paths) {
					resp := must(s.http.Do(s.newRequest(s.admin, "GET "+path, "")))
					must(io.Copy(io.Discard, resp.Body))
					if err := resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
						b.Fatalf("%s: %s, %v", path, resp.Status, err)
					}
				}
			}
		})
	}
}
