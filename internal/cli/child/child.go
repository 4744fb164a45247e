// Package child runs a user's command, and passes on its streams, its signals and its exit code.
package child

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ExitError carries a command's exit code. Err is nil if the command ran, since it has then printed its own errors.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return ""
	}
	return e.Err.Error()
}

// Command runs in a process group of its own, so that all of it can be ended.
type Command struct {
	cmd  *exec.Cmd
	tied bool
}

// New finds the command, so that a mistake shows before anything is waited for.
func New(args []string, stdin io.Reader, stdout, stderr io.Writer) (*Command, error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, cannotRun(err)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return &Command{cmd: cmd}, nil
}

// DieWithParent keeps the command's group from outliving a drover that was killed, and with it the lease.
func (c *Command) DieWithParent() {
	c.tied = true
	dieWithParent(c.cmd.SysProcAttr)
}

// cannotRun gives the exit codes that a shell would.
func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &ExitError{127, err}
	}
	return &ExitError{126, err}
}

// Run returns the command's exit code as an error. If an error arrives on abort first, it ends the
// command's whole group, with grace between SIGTERM and SIGKILL, and returns that error.
func (c *Command) Run(ctx context.Context, abort <-chan error, grace time.Duration, env ...string) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGWINCH, unix.SIGCHLD, unix.SIGTSTP, unix.SIGTTIN)
	if !signal.Ignored(unix.SIGHUP) { // under nohup, the command must inherit that
		signal.Notify(signals, unix.SIGHUP)
	}
	defer signal.Stop(signals)
	if ctx.Err() != nil { // a signal came before it could be passed on
		return context.Cause(ctx)
	}
	defer c.lendTerminal()()
	c.cmd.Env = append(os.Environ(), env...)
	if err := c.cmd.Start(); err != nil {
		return cannotRun(err)
	}
	if c.tied {
		defer tieGroup(c.cmd.Process.Pid)()
	}
	exited := make(chan error, 1)
	go func() { exited <- c.cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			return exitOf(err)
		case err := <-abort:
			c.end(grace)
			return cmp.Or(err, <-exited)
		case s := <-signals:
			switch s {
			case unix.SIGTSTP, unix.SIGTTIN: // suspended, this process could not keep the lease
			case unix.SIGCHLD:
				if c.cmd.SysProcAttr.Foreground { // after Ctrl-Z nothing would have the terminal
					c.signal(unix.SIGCONT)
				}
			default:
				c.signal(s.(syscall.Signal))
			}
		}
	}
}

// signal reports whether any of the group was left to receive it.
func (c *Command) signal(s syscall.Signal) bool { return unix.Kill(-c.cmd.Process.Pid, s) == nil }

func (c *Command) end(grace time.Duration) {
	c.signal(unix.SIGTERM)
	for deadline := time.Now().Add(grace); c.signal(0) && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	c.signal(unix.SIGKILL)
}

// lendTerminal lets the command read the terminal, if this process has it, and returns a function that takes it back.
func (c *Command) lendTerminal() (takeBack func()) {
	tty, ok := c.cmd.Stdin.(*os.File)
	if !ok {
		return func() {}
	}
	fd := int(tty.Fd())
	if owner, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || owner != unix.Getpgrp() {
		return func() {}
	}
	c.cmd.SysProcAttr.Foreground, c.cmd.SysProcAttr.Ctty = true, fd
	return func() {
		signal.Ignore(unix.SIGTTOU)
		_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, unix.Getpgrp()) // fails only if the terminal has gone
	}
}

func exitOf(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return &ExitError{Code: 128 + int(status.Signal())}
	}
	return &ExitError{Code: exit.ExitCode()}
}
