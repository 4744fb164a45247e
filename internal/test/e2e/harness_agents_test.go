package e2e

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/test/enginetest"
)

// ref is the reference of this test's image of that name. A Compose file writes it "${P}-name".
func (s *server) ref(name string) string { return s.project + "-" + name }

// image builds, or rebuilds, this test's image of that name, and returns its ID. Use it in place of
// enginetest.Build, whose clean-up would remove containers while drover still runs.
func (s *server) image(name string, does enginetest.Behaviour) string {
	s.t.Helper()
	return enginetest.Build(afterServer{s.t, s}, s.ref(name), does)
}

// afterServer puts clean-ups off until the server has stopped.
type afterServer struct {
	testing.TB
	s *server
}

func (a afterServer) Cleanup(fn func()) { a.s.cleanups = append(a.s.cleanups, fn) }

// write makes a file in the folder where commands run, with the project's name for each "${P}".
func (s *server) write(name, text string) (path string) {
	s.t.Helper()
	path = filepath.Join(s.work, name)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "${P}", s.project)), 0o644))
	return path
}

// apply writes compose.yaml and runs `drover apply`. The folder gives the project its name.
func (s *server) apply(compose string, flags ...string) result {
	s.t.Helper()
	s.write("compose.yaml", compose)
	return s.run(append([]string{"apply"}, flags...)...)
}

// mustApply is apply for a file that has to succeed.
func (s *server) mustApply(compose string, flags ...string) {
	s.t.Helper()
	if r := s.apply(compose, flags...); r.code != 0 {
		s.t.Fatalf("drover apply: %s", r)
	}
}

// name is the name of a service's first agent, and of its container.
func (s *server) name(service string) string { return s.project + "-" + service + "-1" }

// agent reads an agent, by its own name or its service's.
func (s *server) agent(name string) api.Agent {
	s.t.Helper()
	agent, err := s.api.Agent(context.Background(), name)
	check(s.t, err)
	return agent
}

// wait takes the reply that began an operation, and returns the operation once it has ended.
func (s *server) wait(op api.Operation, err error) api.Operation {
	s.t.Helper()
	check(s.t, err)
	op, err = s.api.Wait(context.Background(), op.ID, patience)
	check(s.t, err)
	if !op.State.Final() {
		s.t.Fatalf("waited in vain until the %s ended: it is %s (%s)", op.Kind, op.State, op.Progress)
	}
	return op
}

// audit reads up to a thousand entries, oldest first.
func (s *server) audit(q api.AuditQuery) []api.Entry {
	s.t.Helper()
	q.Limit = 1000
	page, err := s.api.Audit(context.Background(), q)
	check(s.t, err)
	return page.Items
}

// inspect asks the engine about a container, by its name or ID.
func (s *server) inspect(name string) container.InspectResponse {
	s.t.Helper()
	c, err := s.docker.ContainerInspect(context.Background(), name)
	check(s.t, err)
	return c
}

// containers lists those of this drover's agents, stopped ones too.
func (s *server) containers() []container.Summary {
	s.t.Helper()
	return slices.DeleteFunc(s.containersAndWorkers(), isWorker)
}

func isWorker(c container.Summary) bool { return c.Labels[engine.WorkerLabel] != "" }

func (s *server) containersAndWorkers() []container.Summary {
	s.t.Helper()
	mine := filters.NewArgs(filters.Arg("label", "drover.instance="+s.instance))
	all, err := s.docker.ContainerList(context.Background(), container.ListOptions{All: true, Filters: mine})
	check(s.t, err)
	return all
}

// exec is `docker exec`. The test agent is its own toolbox: see enginetest.Agent.
func (s *server) exec(name string, cmd ...string) result {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	d := enginetest.Real(s.t)
	id, err := d.ExecCreate(ctx, name, cmd, nil)
	check(s.t, err)
	var stdout, stderr bytes.Buffer
	code, err := d.ExecRun(ctx, id, nil, &stdout, &stderr)
	check(s.t, err)
	return result{stdout.String(), stderr.String(), code}
}
