package sim

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/locks"
)

// Apply is `drover apply`.
func (w *World) Apply(services ...string) (api.Operation, error) {
	return w.Fleet.Apply(Admin, Project(services...))
}

func (w *World) RestartAll(options api.RunOptions) (api.Operation, error) {
	return w.Fleet.Restart(Admin, api.FleetRequest{RunOptions: options})
}

func (w *World) UpgradeWith(options api.RunOptions) (api.Operation, error) {
	return w.Fleet.Restart(Admin, api.FleetRequest{OnlyDrifted: true, RunOptions: options})
}

func (w *World) SayBusy(name string) {
	Must(w.Drain.Busy(w.Self(name), api.BusyRequest{TTL: api.Duration(api.MaxTTL)}))
}

func (w *World) SayIdle(name string) { Must(w.Drain.Idle(w.Self(name), api.BusyRequest{})) }

// Seize is an admin's forced take of one of drover's keys.
func (w *World) Seize(key locks.Key) api.Lease {
	return Must(w.Locks.Acquire(context.Background(), Admin, api.AcquireRequest{Key: key.String(), TTL: api.Duration(time.Hour), Force: true}))
}

func (w *World) BreakLease(key locks.Key) {
	Must(w.Locks.Release(Admin, api.ReleaseRequest{Key: key.String(), Force: true}))
}

// DockerRun starts a container that is not drover's, from the members of a service.
func (w *World) DockerRun(name string, keys ...string) string {
	keys = append(keys, fmt.Sprintf(`"image": %q`, Image))
	s, _, err := spec.ParseService("other", "lab", name, []byte("{"+strings.Join(keys, ", ")+"}"))
	if err != nil {
		w.T.Fatal(err)
	}
	s.Name = name
	return Must(w.Fake.Run(s))
}

// Deploy builds a good image and applies those services, which must succeed.
func (w *World) Deploy(services ...string) {
	w.T.Helper()
	w.Fake.Build(Image, Good)
	w.Succeed(w.Fleet.Apply(Admin, Project(services...)))
}

// Ended returns an operation that was accepted, once it has ended.
func (w *World) Ended(op api.Operation, err error) api.Operation {
	w.T.Helper()
	if err != nil {
		w.T.Fatalf("refused: %v", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Hour)
	defer cancel()
	if op, err = w.Operations.Wait(ctx, Admin, op.ID); err != nil || !op.State.Final() {
		w.T.Fatalf("%s %s is stuck: %s (%s) %v", op.Kind, op.ID, op.State, op.Progress, err)
	}
	return op
}

// Succeed is Ended for an operation that must succeed.
func (w *World) Succeed(op api.Operation, err error) api.Operation {
	w.T.Helper()
	if op = w.Ended(op, err); op.State != api.OpSucceeded {
		w.T.Fatalf("%s %s: %v", op.Kind, op.State, op.Error)
	}
	return op
}

// Act is `drover start`, `stop`, `restart` and the like.
func (w *World) Act(kind api.Kind, name string) (api.Operation, error) {
	return w.Agents.Act(Admin, kind, name, api.ActRequest{})
}

// Upgrade is `drover upgrade`.
func (w *World) Upgrade() (api.Operation, error) {
	return w.Fleet.Restart(Admin, api.FleetRequest{OnlyDrifted: true})
}

func HaltThenResume(w *World) {
	w.Succeed(w.Fleet.Halt(Admin))
	w.Succeed(w.Fleet.Resume(Admin))
}

// DeployOnDB deploys db and those services twice, so that each has a previous revision.
func (w *World) DeployOnDB(dependents ...string) {
	db := Service("db", OnDBImage, XDrover(`"auto_upgrade": true`, `"probation": "0s"`, `"rollover": {"prompt": ["/agent", "cat"], "handover": "`+HandoverFile+`"}`))
	for range 2 {
		w.Fake.Build(DBImage, Good)
		w.Deploy(append(dependents, db)...)
	}
}

// PutService is a PUT of what Service would put into a file.
func (w *World) PutService(name string, keys ...string) (api.Operation, error) {
	return w.Agents.Put(Admin, name, []byte(strings.TrimPrefix(Service(name, keys...), fmt.Sprintf("%q: ", name))))
}

// ApplyWith is Apply with an edited request.
func (w *World) ApplyWith(edit func(*api.ApplyRequest), services ...string) (api.Operation, error) {
	req := Project(services...)
	edit(&req)
	return w.Fleet.Apply(Admin, req)
}

func (w *World) TakeOver(services ...string) (api.Operation, error) {
	return w.ApplyWith(func(r *api.ApplyRequest) { r.Takeover = true }, services...)
}

func Pruning(r *api.ApplyRequest) { r.Prune = true }

const ClaimTTL = 30 * time.Second

var (
	FleetKey   = locks.FleetKey().String()
	OneByOne   = api.RunOptions{Parallel: 1}
	TokenShape = regexp.MustCompile(`\b[A-Z2-7]{26}\b|dra_\w+`) // of a lease, or of an agent
)

func (w *World) ForceRestart(name string) {
	w.T.Helper()
	w.Succeed(w.Agents.Act(Admin, api.KindRestart, name, api.ActRequest{Force: true}))
}
