package cli

import (
	"errors"
	"fmt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/child"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
)

const (
	exitFailed = 1
	exitUsage  = 2
	exitHeld   = 3
)

// exitError is an error with its own exit code. If it has no cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

func usageError(err error) error { return &exitError{exitUsage, err} }

func usagef(format string, args ...any) error { return usageError(fmt.Errorf(format, args...)) }

// ExitCode is 0 for done, 1 for failed or only partly done, 2 for bad usage or input and 3 for held
// by someone else. A command that runs another passes that one's code on.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	if exit, ok := errors.AsType[*child.ExitError](err); ok {
		return exit.Code
	}
	switch api.CodeOf(err) {
	case "":
		return 0
	case api.Invalid, api.TooLarge, api.NotFound:
		return exitUsage
	case api.LeaseHeld, api.LeaseForeign, api.FleetRestartInProgress, api.RollAlreadyRunning, api.Draining:
		return exitHeld
	default:
		return exitFailed
	}
}

// errorAsJSON prints err on standard output, or on standard error if a reply has been printed already.
// The error that it returns holds only the exit code.
func (a *app) errorAsJSON(err error) error {
	if Explain(err) == "" {
		return err
	}
	shown := api.Error{Code: "failed"}
	if coded, ok := errors.AsType[*api.Error](err); ok {
		shown = *coded
	} else if errors.Is(err, client.ErrUnreachable) {
		shown.Code = "unreachable"
	} else if ExitCode(err) == exitUsage {
		shown.Code = api.Invalid
	}
	shown.Message = err.Error()
	out := a.stdout
	if a.replied {
		out = a.stderr
	}
	if writeJSON(out, map[string]api.Error{"error": shown}, "") != nil {
		return err
	}
	return &exitError{code: ExitCode(err)}
}

// Explain returns what to tell the user about err, safe for a terminal. It may be empty.
func Explain(err error) string {
	if err == nil {
		return ""
	}
	message := terminal.Escape(err.Error())
	if errors.Is(err, client.ErrUnreachable) {
		message += "\nIs `drover serve` running?"
	}
	return message
}
