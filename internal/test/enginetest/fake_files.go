package enginetest

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

// files is a volume or a container's own layer, by path.
type files map[string]engine.File

type logLine struct {
	at   time.Time
	text string
}

// locate returns where a container's path is kept, and its key there.
func (f *Fake) locate(b *box, path string) (files, string) {
	for _, target := range slices.Backward(slices.Sorted(maps.Keys(b.mounts))) {
		if rest, ok := strings.CutPrefix(path, target+"/"); ok {
			return f.volumes[b.mounts[target]], rest
		}
	}
	return b.files, path
}

// WriteFile writes a file in a container, or in the volume that it has there.
func (f *Fake) WriteFile(container, path, text string) {
	f.with(container, func(b *box) { f.write(b, path, text) })
}

// read finds a file or a folder.
func (f *Fake) read(b *box, path string) (engine.File, bool) {
	if onDisk := f.diskOf(b).Path(path); onDisk != "" {
		return readFromDisk(onDisk)
	}
	home, key := f.locate(b, path)
	file, found := home[key]
	return file, found || b.mounts[path] != "" || slices.ContainsFunc(slices.Collect(maps.Keys(home)), func(other string) bool {
		return strings.HasPrefix(other, key+"/")
	})
}

func (f *Fake) erase(b *box, path string) {
	if onDisk := f.diskOf(b).Path(path); onDisk != "" {
		must(os.RemoveAll(onDisk))
		return
	}
	home, key := f.locate(b, path)
	delete(home, key)
}

func (f *Fake) write(b *box, path, text string) {
	if disk := f.diskOf(b); disk.Path(path) != "" {
		disk.Write(path, text)
		return
	}
	home, key := f.locate(b, path)
	home[key] = engine.File{Regular: true, Size: int64(len(text)), ModTime: time.Now().Round(0), Data: []byte(text)}
}

// Print adds a line to a container's output.
func (f *Fake) Print(container, line string) {
	f.with(container, func(b *box) { b.output = append(b.output, logLine{time.Now(), line}) })
}

// ReadFile is as engine.Docker's.
func (c *Client) ReadFile(ctx context.Context, id, path string, limit int64) (engine.File, error) {
	return about(ctx, c, "ReadFile", id, func(b *box) (engine.File, error) {
		file, found := c.f.read(b, path)
		if !found {
			return file, missing("file", path)
		}
		if file.Data = slices.Clone(file.Data); file.Size > limit {
			file.Data = nil
		}
		return file, nil
	})
}

// Diff is as engine.Docker's.
func (c *Client) Diff(ctx context.Context, id string) ([]string, error) {
	return about(ctx, c, "Diff", id, func(b *box) ([]string, error) { return slices.Sorted(maps.Keys(b.files)), nil })
}

// Logs is as engine.Docker's, but what is printed while it follows comes only when the container stops.
func (c *Client) Logs(ctx context.Context, id string, q api.LogQuery, w io.Writer) error {
	_, err := ask(ctx, c, "Logs", func(*struct{}) (func() error, error) {
		b := c.f.find(id)
		if b == nil {
			return nil, missing("container", id)
		}
		lines, seen, r, link := b.output, len(b.output), b.run, c.f.link
		if q.Tail >= 0 {
			lines = lines[max(seen-q.Tail, 0):]
		}
		return func() error {
			if ctx.Err() != nil { // the caller has left, and w is no longer ours
				return engine.ErrUnknown
			}
			if err := printLines(w, lines, q); err != nil || !q.Follow || r == nil {
				return err
			}
			if err := await(ctx, link, r.ctx.Done()); err != nil {
				return err
			}
			c.f.locked(func() { lines = b.output[seen:] })
			return printLines(w, lines, q)
		}, nil
	})
	return err
}

func printLines(w io.Writer, lines []logLine, q api.LogQuery) error {
	for _, line := range lines {
		if line.at.Before(q.Since) {
			continue
		}
		if q.Timestamps {
			line.text = line.at.UTC().Format(time.RFC3339Nano) + " " + line.text
		}
		if _, err := fmt.Fprintln(w, line.text); err != nil {
			return err
		}
	}
	return nil
}
