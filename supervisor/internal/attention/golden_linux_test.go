package attention_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/audit"
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli"
	"github.com/drover/drover/internal/server/notify"
	"github.com/drover/drover/internal/test/enginetest"
	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
	"github.com/drover/drover/supervisor/internal/sim"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// story is what a person does in a simulated world, and all that drover then has to tell.
type story struct {
	*sim.World
	since    uint64 // the last audit entry of the setting up
	commands []string
	byAgent  bool // several agents' notices come at once, in any order
	told
}

type told struct {
	Results []api.Operation
	Listing api.List[api.Operation]
	Trail   []api.Entry
}

// begin deploys the services on their first release.
func (s *story) begin(first enginetest.Behaviour, services ...string) {
	release(s.World, "1.4.2", first)
	s.Succeed(s.Apply(services...))
	sim.Pass(time.Hour)
	s.since = s.Audit.Head()
}

// run waits for the operation that a command has begun.
func (s *story) run(command string) func(api.Operation, error) {
	return func(op api.Operation, err error) {
		s.commands, s.Results = append(s.commands, command), append(s.Results, s.Ended(op, err))
	}
}

// Each golden file has what the real commands print of a story, and every notice that the real notifier sends.
func TestTheCommonestOutcomesReadAsTheirGoldenFiles(t *testing.T) {
	for name, play := range outcomes {
		t.Run(name, func(t *testing.T) {
			var s story
			sim.Run(t, func(_ *testing.T, w *sim.World) {
				s.World = w
				w.KeepData()
				play(&s)
				s.Listing = sim.Must(w.Operations.List(sim.Admin, api.OperationQuery{Limit: len(s.Results) + 1}))
				s.Trail = w.Entries(api.AuditQuery{After: s.since})
				if s.byAgent {
					slices.SortStableFunc(s.Trail, func(a, b api.Entry) int { return strings.Compare(a.Agent, b.Agent) })
				}
				w.Intercept(nil)
				wantAdvisedCheckpoints(w)
			})
			seen, got := withFixedIDs(s.told), ""
			for i, command := range s.commands {
				got += "$ drover " + command + "\n" + printed(t, seen.Results[i], "ops", "--follow", seen.Results[i].ID) + "\n"
			}
			seen.Listing.Items, seen.Listing.Next = seen.Listing.Items[:len(seen.Results)], ""
			for i := range seen.Listing.Items {
				seen.Listing.Items[i].CreatedAt = time.Now().Add(-330 * time.Second)
			}
			if len(seen.Results) > 0 {
				got += "$ drover ops\n" + printed(t, seen.Listing, "ops") + "\n"
			}
			got += notices(t, seen.Trail)

			file := filepath.Join("testdata", name+".txt")
			if *update {
				sim.Must(0, os.WriteFile(file, []byte(got), 0o644))
			}
			if want := string(sim.Must(os.ReadFile(file))); got != want {
				t.Errorf("got:\n%s\nwant:\n%s\nIf that reads better, run this test with -update.", got, want)
			}
		})
	}
}

// wantAdvisedCheckpoints checks that retention leaves the checkpoints that an attention says to restore.
func wantAdvisedCheckpoints(w *sim.World) {
	sim.Pass(time.Minute)
	for _, e := range w.Roster().All() {
		for _, advice := range regexp.MustCompile(`checkpoint restore (\S+) ([\w-]+)`).FindAllStringSubmatch(fmt.Sprint(e.Attention), -1) {
			sim.ExpectText(w.T, fmt.Sprint(sim.Must(w.Checkpoints.List(advice[1]))), advice[2])
		}
	}
}

// withFixedIDs numbers the operations and the checkpoints in the order in which they come up, and has a fixed folder for those.
func withFixedIDs(random told) (fixed told) {
	text := regexp.MustCompile(`/[\w/.-]+/checkpoints`).ReplaceAllString(string(sim.Must(json.Marshal(random))), "/var/lib/drover/checkpoints")
	for pattern, format := range map[string]string{`op_\w+`: "op_%012d", `\d{8}-\d{6}-\w{4}`: "20260101-030000-%04d"} {
		numbers := map[string]int{}
		text = regexp.MustCompile(pattern).ReplaceAllStringFunc(text, func(id string) string {
			if numbers[id] == 0 {
				numbers[id] = len(numbers) + 1
			}
			return fmt.Sprintf(format, numbers[id])
		})
	}
	sim.Must(0, json.Unmarshal([]byte(text), &fixed))
	return fixed
}

// printed returns both streams of a command whose server has only that reply.
func printed(t *testing.T, reply any, args ...string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		sim.Must(0, json.NewEncoder(w).Encode(reply))
	}))
	defer server.Close()
	t.Setenv("DROVER_URL", server.URL)
	t.Setenv("DROVER_TOKEN", "token")
	t.Setenv("DROVER_DATA_DIR", t.TempDir())
	out := sim.Must(os.Create(filepath.Join(t.TempDir(), "out")))
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = out, out
	err := cli.Run(t.Context(), args)
	os.Stdout, os.Stderr = stdout, stderr
	if err != nil {
		sim.Must(fmt.Fprintln(out, "drover:", cli.Explain(err)))
	}
	sim.Must(0, out.Close())
	return string(sim.Must(os.ReadFile(out.Name())))
}

// notices returns what a receiver is sent of those entries.
func notices(t *testing.T, entries []api.Entry) (text string) {
	bodies := make(chan string, len(entries)+1)
	inbox := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bodies <- string(sim.Must(io.ReadAll(r.Body)))
		sim.Must(io.WriteString(w, "{}"))
	}))
	defer inbox.Close()
	db := sim.Must(store.Open(storetest.PathInMemory(t), store.Options{Log: zerolog.Nop()}))
	defer func() { sim.Must(0, db.Close()) }()
	log := sim.Must(audit.Open(db, audit.Options{Log: zerolog.Nop()}))
	defer log.Close()
	notifier := sim.Must(notify.New(db, log, zerolog.Nop(), []string{"ntfy://" + inbox.Listener.Addr().String() + "/topic?scheme=http"}, ""))
	const last = "the story is over"
	for _, e := range append(entries, api.Entry{Action: api.ActionEngine, Outcome: api.Unavailable, Details: api.Details{Message: last}}) {
		sim.Must(0, db.Update(func(tx *store.Tx) error { return log.Append(tx, e) }))
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { notifier.Run(ctx); close(done) }()
	defer func() { cancel(); <-done }()
	for body := <-bodies; !strings.Contains(body, last); body = <-bodies {
		text += "Notice:\n" + body + "\n\n"
	}
	return text + "No further notice.\n"
}
