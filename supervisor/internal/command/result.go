package command

import (
	"errors"
	"fmt"

	"github.com/drover/drover/internal/engine"
)

// ErrTimeout means that a command did not end in time, or that the one before it in its queue has not.
var ErrTimeout = errors.New("the command timed out")

// ExitError is an exit code other than 0.
type ExitError int

// The codes from cannotRun up come from a shell or the engine, and not from the program that was meant to run.
const (
	cannotRun  = 126
	notFound   = 127
	signalled  = 128 // plus the signal's number
	lastSignal = 64
)

func (e ExitError) Error() string { return fmt.Sprintf("exited %d", int(e)) }

// SaidNo reports whether the command itself ran, and chose an exit code other than 0.
func SaidNo(err error) bool {
	exit, exited := errors.AsType[ExitError](err)
	return exited && exit < cannotRun
}

// Describe completes "the command …" for an error of Run. It quotes neither the engine nor the command.
func Describe(err error) string {
	switch exit, exited := errors.AsType[ExitError](err); {
	case exit == cannotRun:
		return exit.Error() + ", as when a program that it calls is not executable"
	case exit == notFound:
		return exit.Error() + ", as when a program that it calls is not in the image"
	case exit > signalled && exit <= signalled+lastSignal:
		return fmt.Sprintf("%v, as when signal %d ends it", exit, int(exit-signalled))
	case exited:
		return exit.Error()
	case errors.Is(err, engine.ErrNoCommand):
		return "does not exist in the image"
	case errors.Is(err, ErrTimeout):
		return "did not answer in time"
	case errors.Is(err, engine.ErrUnknown):
		return "did not answer"
	}
	return "cannot be run"
}
