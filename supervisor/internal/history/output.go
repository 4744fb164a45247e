package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

const (
	keptOutputs = 3
	outputBytes = 1 << 20
	usualLines  = 20_000 // enough for outputBytes, unless the lines are very short
	readTimeout = 20 * time.Second
)

// Engine is what the history asks of Docker.
type Engine interface {
	Logs(ctx context.Context, id string, q api.LogQuery, w io.Writer) error
}

// Outputs keeps the last output of replaced containers, as Dir/AGENT/TIME_CONTAINER_VERSION.log.
// Without a Dir it keeps nothing.
type Outputs struct {
	Engine Engine
	Dir    string
}

// lastBytes keeps at least the last outputBytes of what is written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	*l = append(*l, p...)
	if len(*l) > 2*outputBytes {
		*l = append((*l)[:0], l.tail()...)
	}
	return len(p), nil
}

func (l lastBytes) tail() []byte { return l[max(0, len(l)-outputBytes):] }

// Keep saves the output of a container that is about to be removed, and drops the oldest beyond three.
func (o Outputs) Keep(agent, container, version string) error {
	kept, names, err := o.list(agent)
	short := container[:min(len(container), 12)]
	if o.Dir == "" || err != nil || slices.ContainsFunc(kept, func(k api.KeptOutput) bool { return k.ContainerID == short }) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	var out lastBytes
	err = o.Engine.Logs(ctx, container, api.LogQuery{Tail: usualLines}, &out)
	if err == nil && len(out) < outputBytes && bytes.Count(out, []byte("\n")) >= usualLines {
		out = nil
		err = o.Engine.Logs(ctx, container, api.LogQuery{Tail: -1}, &out)
	}
	if err != nil {
		return err
	}
	dir := filepath.Join(o.Dir, agent)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, fmt.Sprintf("%020d_%s_%s.log", time.Now().UnixNano(), short, url.PathEscape(version[:min(len(version), 60)])))
	if err := os.WriteFile(path, out.tail(), 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(path))
	}
	for _, old := range names[min(len(names), keptOutputs-1):] {
		err = errors.Join(err, os.Remove(old))
	}
	return err
}

// List returns what is kept of an agent, newest first.
func (o Outputs) List(agent string) ([]api.KeptOutput, error) {
	kept, _, err := o.list(agent)
	return kept, err
}

func (o Outputs) list(agent string) (kept []api.KeptOutput, paths []string, err error) {
	kept = []api.KeptOutput{}
	if o.Dir == "" {
		return kept, nil, nil
	}
	files, err := os.ReadDir(filepath.Join(o.Dir, agent))
	if errors.Is(err, fs.ErrNotExist) {
		return kept, nil, nil
	}
	for _, file := range slices.Backward(files) {
		parts := strings.SplitN(strings.TrimSuffix(file.Name(), ".log"), "_", 3)
		at, notOurs := strconv.ParseInt(parts[0], 10, 64)
		info, gone := file.Info()
		if len(parts) < 3 || notOurs != nil || gone != nil {
			continue
		}
		version, _ := url.PathUnescape(parts[2]) // Keep escaped it
		kept = append(kept, api.KeptOutput{Previous: len(kept) + 1, ContainerID: parts[1], Version: version, ReplacedAt: time.Unix(0, at).UTC(), Bytes: info.Size()})
		paths = append(paths, filepath.Join(o.Dir, agent, file.Name()))
	}
	return kept, paths, err
}

// Copy writes the output that q.Previous names to w.
func (o Outputs) Copy(agent string, q api.LogQuery, w io.Writer) error {
	_, paths, err := o.list(agent)
	switch {
	case err != nil:
		return err
	case q.Follow || q.Timestamps || !q.Since.IsZero():
		return api.Invalidf("previous", "a replaced container's output is kept without times and does not grow, so only `tail` goes with it")
	case q.Previous < 1 || q.Previous > len(paths):
		return api.Errorf(api.NotFound, "%s has the output of %d replaced containers, so there is no number %d", agent, len(paths), q.Previous)
	}
	text, err := os.ReadFile(paths[q.Previous-1])
	if err != nil {
		return err
	}
	if lines := slices.Collect(bytes.Lines(text)); q.Tail >= 0 {
		text = bytes.Join(lines[max(0, len(lines)-q.Tail):], nil)
	}
	_, err = w.Write(text)
	return err
}

// Forget drops what is kept of an agent that has been removed.
func (o Outputs) Forget(agent string) error {
	if o.Dir == "" {
		return nil
	}
	return os.RemoveAll(filepath.Join(o.Dir, agent))
}
