package tree

import (
	"context"
	"io"
)

// upload is an import that gets its archive in pieces, a call for each.
type upload struct {
	pieces   *io.PipeWriter
	cancel   context.CancelFunc
	done     chan struct{}
	manifest Manifest
	err      error
}

func startUpload(unpack func(*meter, io.Reader) (Manifest, error)) *upload {
	ctx, cancel := context.WithCancel(context.Background())
	archive, pieces := io.Pipe()
	u := &upload{pieces: pieces, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(u.done)
		u.manifest, u.err = unpack(&meter{ctx: ctx, report: func(Progress) {}}, archive)
		_ = archive.Close() // it never fails
	}()
	return u
}

// add takes the next piece. An empty one is the end. It returns the manifest once the archive has ended.
func (u *upload) add(ctx context.Context, piece []byte) (Manifest, error) {
	defer context.AfterFunc(ctx, u.cancel)()
	if len(piece) > 0 {
		if _, ended := u.pieces.Write(piece); ended == nil {
			return Manifest{}, nil
		}
	}
	_ = u.pieces.Close() // it never fails
	<-u.done
	u.cancel()
	return u.manifest, u.err
}

// abandon accepts nil.
func (u *upload) abandon() {
	if u != nil {
		u.cancel()
		_ = u.pieces.Close() // it never fails
		<-u.done
	}
}
