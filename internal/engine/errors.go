package engine

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"regexp"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/client"

	"github.com/drover/drover/internal/api"
)

// failure is one of the sentinel errors, with the engine's own words.
type failure struct {
	kind *api.Error
	text string
}

func (f *failure) Error() string { return f.text }

// Unwrap puts the text first, so that errors.As finds an *api.Error that has it.
func (f *failure) Unwrap() []error {
	return []error{&api.Error{Code: f.kind.Code, Message: f.text, Why: f.kind.Why}, f.kind}
}

// interruption is ErrUnknown for a call that its caller gave up.
type interruption struct{ cause error }

// Interrupted is the error of a call whose context has ended. It matches ErrUnknown, and the context's cause.
func Interrupted(ctx context.Context) error { return &interruption{context.Cause(ctx)} }

func (i *interruption) Error() string {
	return "drover stopped waiting for the Docker engine: " + i.cause.Error()
}

// Unwrap puts the cause last, since it may have a code of its own.
func (i *interruption) Unwrap() []error { return []error{&failure{ErrUnknown, i.Error()}, i.cause} }

// classifyFor is classify for a call made under ctx. If the engine answered before ctx ended, its answer is kept.
func classifyFor(ctx context.Context, err error) error {
	if err = classify(err); ctx.Err() != nil && errors.Is(err, ErrUnknown) {
		return Interrupted(ctx)
	}
	return err
}

// classify sorts an error of the Docker client. Nil, and an error that has a code, pass through.
func classify(err error) error {
	_, transport := errors.AsType[*url.Error](err)
	if _, coded := errors.AsType[*api.Error](err); err == nil || coded && !transport {
		return err
	}
	_, network := errors.AsType[net.Error](err)
	switch {
	case network, client.IsErrConnectionFailed(err), cerrdefs.IsUnavailable(err),
		errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded),
		errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &failure{ErrUnknown, ErrUnknown.Message + ": " + engineText(err)}
	case cerrdefs.IsNotFound(err):
		return &failure{ErrNotFound, engineText(err)}
	case cerrdefs.IsConflict(err):
		return &failure{ErrConflict, engineText(err)}
	}
	return refusal(err)
}

// refusal is for a status that classify would misread: the engine also answers 404 for a missing
// network at start, and 409 for a container in the wrong state.
func refusal(err error) error {
	return Refused(engineText(err))
}

// Refused is the error for the engine's reason to refuse a call. It matches that reason's type, if it has one.
func Refused(reason string) error {
	text, lower := "the Docker engine refused: "+reason, strings.ToLower(reason)
	if _, path, found := strings.Cut(reason, "bind source path does not exist: "); found {
		return &MissingSourceError{Source: path, Err: api.Errorf(api.EngineRefused, "%s", text)}
	}
	switch {
	case strings.Contains(lower, "already allocated"), strings.Contains(lower, "address already in use"):
		return &failure{ErrAddressInUse, text}
	case strings.Contains(lower, "no space left"), strings.Contains(lower, "disk quota exceeded"):
		return &failure{ErrDiskFull, text}
	case strings.Contains(lower, "no such image"):
		return &failure{ErrNoImage, text}
	case noNetwork.MatchString(reason):
		return &failure{ErrNoNetwork, text}
	}
	return api.Errorf(api.EngineRefused, "%s", text)
}

var noNetwork = regexp.MustCompile(`\bnetwork \S+ not found`)

// MissingSourceError means that something to be mounted does not exist.
type MissingSourceError struct {
	Source string // a path on the host, or a volume's name
	Err    error
}

func (e *MissingSourceError) Error() string { return e.Err.Error() }
func (e *MissingSourceError) Unwrap() error { return e.Err }

func engineText(err error) string {
	return strings.TrimPrefix(err.Error(), "Error response from daemon: ")
}
