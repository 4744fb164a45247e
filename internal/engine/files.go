package engine

import (
	"archive/tar"
	"context"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
)

// ReadFile reads a file of a container, which need not run. The engine cannot see into a tmpfs.
func (d *Docker) ReadFile(ctx context.Context, id, path string, limit int64) (File, error) {
	return ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) (File, error) {
		file, target, err := readPath(ctx, cli, id, path, limit)
		if err == nil && target != "" { // the engine has followed the whole chain of links
			file, _, err = readPath(ctx, cli, id, target, limit)
		}
		if err != nil && strings.Contains(err.Error(), "not a directory") {
			err = &failure{ErrNotFound, engineText(err)}
		}
		return file, err
	})
}

func readPath(ctx context.Context, cli *client.Client, id, path string, limit int64) (file File, target string, err error) {
	archive, stat, err := cli.CopyFromContainer(ctx, id, path)
	if err != nil {
		return file, "", err
	}
	defer archive.Close() //nolint:errcheck // only read
	// The archive's own times are whole seconds.
	file = File{Regular: stat.Mode.IsRegular(), Size: stat.Size, ModTime: stat.Mtime}
	if stat.Mode&os.ModeSymlink != 0 {
		return file, stat.LinkTarget, nil
	}
	if !file.Regular || file.Size > limit {
		return file, "", nil
	}
	content := tar.NewReader(archive)
	header, err := content.Next()
	if err != nil {
		return file, "", err
	}
	if file.Size = header.Size; file.Size <= limit { // it may have grown since the stat
		file.Data, err = io.ReadAll(content)
	}
	return file, "", err
}

// What the engine itself puts into a container.
var enginePaths = []string{
	"/dev", "/proc", "/sys", "/.dockerenv", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/mtab",
	"/sbin/docker-init", "/usr/sbin/docker-init",
}

// Diff lists the files outside volumes that a container has added or changed, which its removal loses.
func (d *Docker) Diff(ctx context.Context, id string) ([]string, error) {
	c, err := d.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	changes, err := ask(ctx, d, callTimeout, func(ctx context.Context, cli *client.Client) ([]container.FilesystemChange, error) {
		return cli.ContainerDiff(ctx, id)
	})
	if err != nil {
		return nil, err
	}
	ignored := slices.AppendSeq(slices.Clone(enginePaths), maps.Keys(c.HostConfig.Tmpfs))
	for _, m := range c.Mounts {
		ignored = append(ignored, m.Destination)
	}
	parents := map[string]bool{}
	for _, change := range changes {
		parents[path.Dir(change.Path)] = true
	}
	var files []string
	for _, change := range changes {
		mounted := slices.ContainsFunc(ignored, func(dir string) bool { return within(change.Path, dir) })
		if change.Kind != container.ChangeDelete && !parents[change.Path] && !mounted {
			files = append(files, change.Path)
		}
	}
	slices.Sort(files)
	return files, nil
}
