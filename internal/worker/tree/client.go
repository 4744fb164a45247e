package tree

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"time"
)

// Client makes calls to one worker, one at a time. Closing the connection ends the worker.
//
// A call returns as soon as its context ends, with the context's cause. The worker stops a moment later, and the next
// call waits for that. So a cancelled call may yet have taken effect.
//
// Every progress function may be nil. It runs on the caller's goroutine.
type Client struct {
	dir string

	busy   chan struct{} // held from a request until its last reply; guards the fields below
	enc    *gob.Encoder
	dec    *gob.Decoder
	calls  uint64
	broken error
}

// NewClient returns a client of the worker at the other end of conn, which sees the agent's checkpoint folder at dir.
// Reading conn must give the worker's standard output and nothing else.
func NewClient(conn io.ReadWriter, dir string) *Client {
	return &Client{dir: dir, busy: make(chan struct{}, 1), enc: gob.NewEncoder(conn), dec: gob.NewDecoder(conn)}
}

// Estimate measures what a save would hold, and the disk that it would go to.
func (c *Client) Estimate(ctx context.Context, req SaveRequest, progress func(Progress)) (Estimate, error) {
	r, err := c.call(ctx, request{Verb: verbEstimate, Save: req}, progress, nil)
	return r.Estimate, err
}

// FirstPass copies the data while the agent runs. It fails with [ErrNoRoom], [ErrTooLarge] or [ErrTooDeep], and then
// leaves nothing behind. It begins with a [Client.Sweep]. It checks each older copy that it links to, and works out the
// checksum of each new one.
func (c *Client) FirstPass(ctx context.Context, req SaveRequest, progress func(Progress)) error {
	_, err := c.call(ctx, request{Verb: verbFirstPass, Save: req}, progress, nil)
	return err
}

// SecondPass copies what has changed since the first pass, and must run while the agent is stopped or paused. The agent may
// go on as soon as it returns. If it fails or ctx ends, repeat it or call [Client.Discard].
func (c *Client) SecondPass(ctx context.Context, progress func(Progress)) error {
	_, err := c.call(ctx, request{Verb: verbSecondPass}, progress, nil)
	return err
}

// Commit syncs the tree that the second pass finished, and makes it a checkpoint by one rename.
func (c *Client) Commit(ctx context.Context, info Info) (Manifest, error) {
	r, err := c.call(ctx, request{Verb: verbCommit, Info: info}, nil, nil)
	return r.Manifest, err
}

// Discard removes the tree that the passes built, if there is one. A worker whose input closes does the same.
func (c *Client) Discard(ctx context.Context) error {
	_, err := c.call(ctx, request{Verb: verbDiscard}, nil, nil)
	return err
}

// Save takes a checkpoint of data that nothing is writing, in one pass. If a checkpoint already has info.OnceKey, it
// returns that one and saves nothing. Since the agent is down, it checks no older copy and works out no checksum.
func (c *Client) Save(ctx context.Context, req SaveRequest, info Info, progress func(Progress)) (Manifest, error) {
	r, err := c.call(ctx, request{Verb: verbSave, Save: req, Info: info}, progress, nil)
	return r.Manifest, err
}

// Restore checks the checkpoint, rewrites what differs from it, and syncs the data. It can be cut at any point and
// repeated. After an error, the data may be half written unless the result says Untouched.
func (c *Client) Restore(ctx context.Context, req RestoreRequest, progress func(Progress)) (RestoreResult, error) {
	r, err := c.call(ctx, request{Verb: verbRestore, Restore: req}, progress, nil)
	return r.Restore, err
}

// Diff compares a checkpoint with another, or with the live data.
func (c *Client) Diff(ctx context.Context, req DiffRequest, progress func(Progress)) (DiffResult, error) {
	r, err := c.call(ctx, request{Verb: verbDiff, Diff: req}, progress, nil)
	return r.Diff, err
}

// Export writes a checkpoint to w as a tar stream of its manifest, list and data. With [ErrNotFound] it has written nothing.
func (c *Client) Export(ctx context.Context, id string, w io.Writer) error {
	_, err := c.call(ctx, request{Verb: verbExport, ID: id}, nil, w)
	return err
}

// Import makes a checkpoint, with the same ID, of what [Client.Export] wrote. It fails with [ErrBadArchive], [ErrExists] or
// [ErrNoRoom], and then leaves nothing behind.
func (c *Client) Import(ctx context.Context, req ImportRequest, archive io.Reader) (Manifest, error) {
	return c.upload(ctx, request{Verb: verbImport, Import: req}, archive)
}

// Pack writes the copy of one source to w as tar entries, without a tar stream's end. If the worker writes them to
// req.Pipe instead, it calls opened first.
func (c *Client) Pack(ctx context.Context, req PackRequest, w io.Writer, opened func()) error {
	_, err := c.call(ctx, request{Verb: verbPack, Pack: req}, func(Progress) { opened() }, w)
	return err
}

// Fill unpacks what [Client.Pack] wrote into a place that is missing or empty, and syncs it. Any other place is left as
// it is, with [ErrExists]. It can be cut at any point and repeated. Until it has succeeded, nothing may use the place.
func (c *Client) Fill(ctx context.Context, req FillRequest, entries io.Reader) error {
	_, err := c.upload(ctx, request{Verb: verbFill, Fill: req}, entries)
	return err
}

func (c *Client) upload(ctx context.Context, req request, archive io.Reader) (Manifest, error) {
	r, err := c.call(ctx, req, nil, nil)
	for err == nil && r.Manifest.ID == "" {
		var piece []byte // a cancelled call may still be sending the one before
		if piece, err = io.ReadAll(io.LimitReader(archive, 1<<20)); err != nil {
			return Manifest{}, errors.Join(fmt.Errorf("read the archive: %w", err), c.Discard(ctx))
		}
		r, err = c.call(ctx, request{Verb: verbImportPiece, Piece: piece}, nil, nil)
	}
	return r.Manifest, err
}

// FillSums works out the checksums that a save left out because the agent was down.
func (c *Client) FillSums(ctx context.Context, id string, progress func(Progress)) error {
	_, err := c.call(ctx, request{Verb: verbFillSums, ID: id}, progress, nil)
	return err
}

// Verify reads all of a checkpoint. Damage is a result, not an error.
func (c *Client) Verify(ctx context.Context, id string, progress func(Progress)) (VerifyResult, error) {
	r, err := c.call(ctx, request{Verb: verbVerify, ID: id}, progress, nil)
	return r.Verify, err
}

// Sync returns once all that has been written to the mounts is on disk.
func (c *Client) Sync(ctx context.Context, mounts []Mount) error {
	_, err := c.call(ctx, request{Verb: verbSync, Mounts: mounts}, nil, nil)
	return err
}

// LastWrite returns the newest modification time of anything in the mounts, excluded or not.
func (c *Client) LastWrite(ctx context.Context, mounts []Mount, progress func(Progress)) (time.Time, error) {
	r, err := c.call(ctx, request{Verb: verbLastWrite, Mounts: mounts}, progress, nil)
	return r.Time, err
}

// Remove removes a checkpoint. It fails with [ErrNotFound].
func (c *Client) Remove(ctx context.Context, id string) error {
	_, err := c.call(ctx, request{Verb: verbRemove, ID: id}, nil, nil)
	return err
}

// Sweep removes the unfinished trees that earlier workers left.
func (c *Client) Sweep(ctx context.Context) error {
	_, err := c.call(ctx, request{Verb: verbSweep}, nil, nil)
	return err
}

func (c *Client) call(ctx context.Context, req request, progress func(Progress), data io.Writer) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, context.Cause(ctx)
	}
	select {
	case c.busy <- struct{}{}:
	case <-ctx.Done():
		return reply{}, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	replies := make(chan reply)
	go func() {
		defer func() { <-c.busy }()
		if c.broken == nil {
			c.broken = c.exchange(ctx, req, replies)
		}
		if c.broken != nil {
			cancel(fmt.Errorf("%s: %w: %w", req.Verb, ErrWorkerGone, c.broken))
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return reply{}, context.Cause(ctx)
		case r := <-replies:
			switch {
			case r.Err != nil:
				return r, r.Err
			case r.Last:
				return r, nil
			case r.Progress != nil && progress != nil:
				progress(*r.Progress)
			case len(r.Data) > 0 && data != nil:
				if _, err := data.Write(r.Data); err != nil {
					return reply{}, err
				}
			}
		}
	}
}

// exchange sends one request and reads all its replies, even those that the caller no longer waits for.
func (c *Client) exchange(ctx context.Context, req request, replies chan<- reply) error {
	c.calls++
	req.Number, req.Dir = c.calls, c.dir
	if err := c.enc.Encode(req); err != nil {
		return err
	}
	// If the cancellation cannot be sent, the read below fails too.
	stop := context.AfterFunc(ctx, func() { _ = c.enc.Encode(request{Number: req.Number, Verb: verbCancel}) })
	defer stop()
	for {
		var r reply
		if err := c.dec.Decode(&r); err != nil {
			return err
		}
		if r.Last {
			stop()
		}
		select {
		case replies <- r:
		case <-ctx.Done():
		}
		if r.Last {
			return nil
		}
	}
}
