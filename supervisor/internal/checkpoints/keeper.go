// Package checkpoints saves and restores agents' data. It decides what is covered, runs the worker containers that
// do the copying, and keeps each agent's checkpoint folder. It may pause an agent, but never starts or stops one:
// swap calls it at the right steps.
package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/tasks/wake"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/core"
	"github.com/drover/drover/supervisor/internal/ops"
	"github.com/drover/drover/supervisor/internal/queue"
	"github.com/drover/drover/supervisor/internal/roster"
)

// Engine is what checkpoints ask of Docker.
type Engine interface {
	Ping(ctx context.Context) (engine.Info, error)
	List(ctx context.Context, names ...string) ([]engine.Summary, error)
	Inspect(ctx context.Context, id string) (engine.Container, error)
	Prepare(ctx context.Context, s spec.Spec) error
	VolumeOptions(ctx context.Context) (map[string]map[string]string, error)
	Pause(ctx context.Context, id string) error
	Unpause(ctx context.Context, id string) error
	StartWorker(ctx context.Context, w engine.Worker) (engine.WorkerStream, error)
	Workers(ctx context.Context, labels map[string]string) ([]engine.Summary, error)
	RemoveWorker(ctx context.Context, id string) error
}

// Keeper has the checkpoints of all agents.
type Keeper struct {
	core.Core
	Engine  Engine
	Dir     string // holds a folder for each agent
	DataDir string // drover's own, which no checkpoint may cover
	changed wake.Signal
	copying chan struct{} // holds a token for each first pass
	records sync.Mutex    // held while one is renamed

	folder struct {
		sync.Mutex      // taken before mu
		hadID      bool // at some time since drover started
		isRead     bool // the roster shows what it holds
		isAbsent   bool
	}

	mu        sync.Mutex
	workers   map[string]*worker   // by agent
	strays    map[string]bool      // agents that may have a stray worker: one that no operation owns
	recheck   map[string]time.Time // by agent: when to look for a worker that the engine made after its caller was gone
	clearing  map[string]bool      // agents whose stray workers are being ended
	upkeepDue map[string]string    // by agent: the operation that must end first
	tending   map[string]bool      // agents whose upkeep is under way
}

// Open reads which agents have checkpoints, and which have an open record. A checkpoint folder that is
// absent does not keep the server from starting.
func Open(c core.Core, eng Engine, dir, dataDir string) *Keeper {
	k := &Keeper{
		Core: c, Engine: eng, Dir: dir, DataDir: dataDir, copying: make(chan struct{}, copiesAtOnce),
		workers: map[string]*worker{}, strays: map[string]bool{}, recheck: map[string]time.Time{},
		clearing: map[string]bool{}, upkeepDue: map[string]string{}, tending: map[string]bool{},
	}
	k.Runner.Register(api.KindCheckpoint, ops.Kind{Enter: func(op *ops.Op) { k.Queue.Enter(op, queue.Checkpoint) }, Run: k.take})
	_ = k.CheckFolder() // it is logged, and each call that needs the folder reports it
	return k
}

// List returns an agent's checkpoints that can be read, newest first. Any others are logged.
func (k *Keeper) List(agent string) []tree.Manifest {
	if k.CheckFolder() != nil || !k.Roster.Data(agent).HasCheckpoints {
		return nil
	}
	list, err := tree.List(k.Folder(agent))
	if err != nil {
		k.Log.Error().Err(err).Str("agent", agent).Msg("some checkpoints cannot be read")
	}
	return list
}

// Described returns all of an agent's checkpoints as clients see them, its group's included: newest first, and then the
// damaged ones.
func (k *Keeper) Described(agent string) ([]api.Checkpoint, error) {
	list, mates := []api.Checkpoint{}, k.groupOf(agent).Names()
	hasSome := func(name string) bool { return k.Roster.Data(name).HasCheckpoints }
	if err := k.CheckFolder(); err != nil {
		return nil, err
	} else if !hasSome(agent) && !slices.ContainsFunc(mates, hasSome) {
		return list, nil
	}
	manifests, _ := tree.List(k.Folder(agent))     // IDs reports a folder that cannot be read
	if oldest := len(manifests) - 1; oldest >= 0 { // an earlier release did not count again after a removal
		manifests[oldest].AddedBytes = manifests[oldest].Bytes
	}
	for _, mate := range mates {
		for _, m := range k.List(mate) {
			if slices.Contains(m.Group, agent) && !slices.ContainsFunc(manifests, func(own tree.Manifest) bool { return own.ID == m.ID }) {
				at := slices.IndexFunc(manifests, func(other tree.Manifest) bool { return other.CreatedAt.Before(m.CreatedAt) })
				manifests = slices.Insert(manifests, cmp.Or(at+1, len(manifests)+1)-1, m)
			}
		}
	}
	for _, m := range manifests {
		list = append(list, k.describeFor(agent, m))
	}
	ids, err := tree.IDs(k.Folder(agent))
	if err != nil {
		return nil, api.Errorf(api.CheckpointFailed, "the checkpoints of %s cannot be read: %v", agent, err)
	}
	for _, id := range ids {
		if _, err := tree.Read(k.Folder(agent), id); errors.Is(err, tree.ErrDamaged) {
			list = append(list, api.Checkpoint{ID: id, CreatedAt: tree.TimeOf(id), Paths: []string{}, Kept: true, Damaged: true})
		}
	}
	return list, nil
}

// Get returns one checkpoint. One whose manifest cannot be read is tree.ErrDamaged.
func (k *Keeper) Get(agent, id string) (tree.Manifest, error) {
	if err := k.CheckFolder(); err != nil {
		return tree.Manifest{}, err
	}
	m, err := tree.Read(k.Folder(agent), id)
	switch {
	case errors.Is(err, tree.ErrNotFound):
		return m, api.Errorf(api.NotFound, "%s has no checkpoint %q; `drover checkpoint ls %[1]s` lists them", agent, id)
	case err != nil:
		return m, &failure{api.Errorf(api.CheckpointFailed, "%v; its copies are in %s", err, filepath.Join(k.Folder(agent), id)), err}
	}
	return m, nil
}

// find returns the ID of the newest checkpoint that matches, or "".
func (k *Keeper) find(agent string, matches func(tree.Manifest) bool) string {
	list := k.List(agent)
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i].ID
	}
	return ""
}

// Describe returns a checkpoint as clients see it.
func Describe(m tree.Manifest) api.Checkpoint {
	return api.Checkpoint{
		ID: m.ID, Reason: string(m.Reason), CreatedAt: m.CreatedAt.UTC(), Image: m.Image, ImageID: m.ImageID, Note: m.Note,
		Paths: pathsOf(m.Sources), Files: m.Files, Bytes: m.Bytes, AddedBytes: m.AddedBytes, Kept: m.Kept || m.Reason == tree.ReasonManual,
		Partial: m.Partial,
	}
}

// infoOf is what a checkpoint says of the agent whose data it holds.
func infoOf(e roster.Entry, reason tree.Reason) tree.Info {
	info := tree.Info{Reason: reason}
	if e.Good != nil {
		info.Image, info.ImageID, info.SpecHash = e.Good.Spec.Image, e.Good.Image, e.Good.Hash
	}
	return info
}

func (k *Keeper) record(actor, agent, operation, outcome, id string) {
	k.Audit.Record(api.Entry{Actor: actor, Action: api.ActionData, Agent: agent, Operation: operation, Outcome: outcome, Details: api.Details{Name: id}})
}

// withAdvice gives a worker's error its code and says what to do next. The engine's errors keep theirs.
func (k *Keeper) withAdvice(ctx context.Context, agent string, err error) error {
	code, advice, why := api.CheckpointFailed, "", ""
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case api.CodeOf(err) != api.Internal:
		return err
	case errors.Is(err, tree.ErrNoRoom):
		advice, why = "; make room in "+k.Dir+", or remove some with `drover checkpoint rm`", tree.ErrNoRoom.Error()
	case errors.Is(err, tree.ErrTooLarge):
		advice, why = "; raise `checkpoint.max_size`, or exclude more", tree.ErrTooLarge.Error()
	case errors.Is(err, tree.ErrBadArchive), errors.Is(err, tree.ErrExists):
		code = api.Invalid
	case errors.Is(err, tree.ErrDamaged):
		advice = "; `drover checkpoint verify " + agent + "` checks the others, and `--path` restores what is whole of this one"
	case errors.Is(err, tree.ErrNotFound):
		code = api.NotFound
	case errors.Is(err, tree.ErrWorkerGone):
		if _, gone := k.Engine.Ping(ctx); gone != nil {
			return gone
		}
	}
	if agent == backupFolder {
		agent = "the backup"
	}
	return &failure{api.Errorf(code, "the data of %s: %v%s", agent, err, advice).Because(why), err}
}

// failure is a worker's error with a code.
type failure struct {
	coded *api.Error
	cause error
}

func (f *failure) Error() string   { return f.coded.Message }
func (f *failure) Unwrap() []error { return []error{f.coded, f.cause} }
