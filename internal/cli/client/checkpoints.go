package client

import (
	"archive/tar"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/drover/drover/internal/api"
)

func checkpointPath(name, id string) string {
	return agentPath(name) + "/checkpoints/" + url.PathEscape(id)
}

// Checkpoints lists an agent's checkpoints, newest first.
func (c *Client) Checkpoints(ctx context.Context, name string) (api.List[api.Checkpoint], error) {
	return call[api.List[api.Checkpoint]](ctx, c, http.MethodGet, agentPath(name)+"/checkpoints", nil)
}

// CreateCheckpoint saves an agent's data, with no restart.
func (c *Client) CreateCheckpoint(ctx context.Context, name string, req api.CheckpointRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, agentPath(name)+"/checkpoints", req)
}

// RestoreCheckpoint replaces an agent's container with one on a checkpoint's data.
func (c *Client) RestoreCheckpoint(ctx context.Context, name, id string, req api.RestoreRequest) (api.Operation, error) {
	return call[api.Operation](ctx, c, http.MethodPost, checkpointPath(name, id)+"/restore", req)
}

// DiffCheckpoint compares a checkpoint with another or, if to is empty, with the live data.
func (c *Client) DiffCheckpoint(ctx context.Context, name, id, to string) (api.Diff, error) {
	return call[api.Diff](ctx, c, http.MethodGet, checkpointPath(name, id)+"/diff"+query("to", to), nil)
}

// ExportCheckpoint writes a checkpoint to w as a tar stream.
func (c *Client) ExportCheckpoint(ctx context.Context, name, id string, w io.Writer) error {
	return c.stream(ctx, http.MethodGet, api.Prefix+checkpointPath(name, id)+"/export", nil, nil, func(r io.Reader) error {
		return copyTar(w, r)
	})
}

// ImportCheckpoint adds a checkpoint from what ExportCheckpoint wrote.
func (c *Client) ImportCheckpoint(ctx context.Context, name string, archive io.Reader) (added api.Checkpoint, err error) {
	header := http.Header{"Content-Type": {"application/x-tar"}}
	err = c.send(ctx, http.MethodPost, api.Prefix+agentPath(name)+"/checkpoints/import", io.NopCloser(archive), header, func(r io.Reader) error {
		return json.NewDecoder(r).Decode(&added)
	})
	return added, err
}

// VerifyCheckpoint reads all of a checkpoint. Damage is in the verdict, and is no error.
func (c *Client) VerifyCheckpoint(ctx context.Context, name, id string) (api.CheckpointVerdict, error) {
	return call[api.CheckpointVerdict](ctx, c, http.MethodGet, checkpointPath(name, id)+"/verify", nil)
}

// DeleteCheckpoint removes a checkpoint.
func (c *Client) DeleteCheckpoint(ctx context.Context, name, id string) error {
	return c.copy(ctx, http.MethodDelete, api.Prefix+checkpointPath(name, id), nil, io.Discard)
}

// copyTar copies an archive, and makes sure that tar reports one that was cut short. tar notices a cut inside a file,
// but takes a cut between two files for the end of the archive. In that case copyTar appends an invalid header.
func copyTar(w io.Writer, r io.Reader) error {
	copied := io.TeeReader(r, w)
	for archive := tar.NewReader(copied); ; {
		if _, err := archive.Next(); err == io.EOF {
			_, err = io.Copy(io.Discard, copied)
			return err
		} else if err != nil {
			_, _ = io.WriteString(w, strings.Repeat("this export was cut\n", 64)) // err matters more than a failure here
			return err
		}
		if _, err := io.Copy(io.Discard, archive); err != nil {
			return err
		}
	}
}
