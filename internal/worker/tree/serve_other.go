//go:build !linux

package tree

import (
	"context"
	"errors"
	"io"
)

// Serve is the worker's main loop, which runs in a Linux container.
func Serve(context.Context, io.Reader, io.Writer) error {
	return errors.New("the checkpoint worker runs only on Linux")
}

// HoldsData sees nothing here, since only a worker can tell what it would fill.
func HoldsData(string) bool { return false }
