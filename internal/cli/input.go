package cli

import (
	"context"
	"io"
	"unicode/utf8"
)

// validText refuses what JSON would silently alter.
func validText(what, text string) error {
	if !utf8.ValidString(text) {
		return usagef("%s is not UTF-8 text", what)
	}
	return nil
}

// readInput reads up to limit bytes of standard input. Unlike a plain read, it returns on Ctrl-C.
func (a *app) readInput(ctx context.Context, limit int64) ([]byte, error) {
	var raw []byte
	done := make(chan error, 1)
	go func() {
		var err error
		raw, err = io.ReadAll(io.LimitReader(a.stdin, limit))
		done <- err
	}()
	select {
	case err := <-done:
		return raw, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
