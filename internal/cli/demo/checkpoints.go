package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/worker/tree"
)

// checkpointFolder is where the server keeps checkpoints, in its data directory.
const checkpointFolder = "checkpoints"

// removeCheckpoints empties each agent's checkpoint folder. Workers wrote them as root, so it takes a worker.
func (p Project) removeCheckpoints(ctx context.Context, docker *engine.Docker, dataDir string) (err error) {
	for role := range roles {
		folder := filepath.Join(dataDir, checkpointFolder, fmt.Sprintf("%s-%s-1", p, role))
		if os.RemoveAll(folder) != nil {
			err = errors.Join(err, p.empty(ctx, docker, folder))
		}
	}
	return err
}

// empty removes the checkpoints in a folder with a worker. The worker has the demo's label, so remove deletes it later.
func (p Project) empty(ctx context.Context, docker *engine.Docker, folder string) error {
	const inWorker = "/checkpoints"
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stream, err := docker.StartWorker(ctx, engine.Worker{
		Args: []string{tree.Command}, Capabilities: tree.CapsToRemove, Labels: map[string]string{labelKey: string(p)},
		Mounts: []engine.WorkerMount{{OwnPath: folder, Target: inWorker, Writable: true}},
	})
	if err != nil {
		return fmt.Errorf("the checkpoints in %s stay: %w", folder, err)
	}
	worker := tree.NewClient(stream, inWorker)
	list, err := tree.List(folder)
	for _, m := range list {
		err = errors.Join(err, worker.Remove(ctx, m.ID))
	}
	return errors.Join(err, worker.Sweep(ctx))
}
