// Package pipe gives a stream to a command, which never sees the end of a stream that is not whole.
//
// A backup program takes the end of its input for success. But a pipe also ends when its writer is killed, so a guard
// holds it open too: a second process of drover's, which kills the command if drover has gone without a word.
package pipe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/mattn/go-shellwords"
	"github.com/rs/zerolog"
)

// GuardCommand is the hidden command of drover's that calls [Guard].
const GuardCommand = "backup-guard"

// stallAfter is how long a command may take no input, or run on after its input has ended.
const stallAfter = time.Hour

// Command is a program with its arguments.
type Command struct {
	words []string
	log   zerolog.Logger
}

// Parse splits a command line into words as a shell would. No shell runs it, since drover's image has none.
func Parse(line string, log zerolog.Logger) (Command, error) {
	parser := shellwords.NewParser()
	words, err := parser.Parse(line)
	switch {
	case err != nil:
		return Command{}, errors.New("its quotes or brackets do not match")
	case parser.Position >= 0:
		return Command{}, errors.New(`no shell runs it; for |, > or ; write bash -o pipefail -c '…'`)
	case len(words) == 0:
		return Command{}, errors.New("it is empty")
	}
	_, err = exec.LookPath(words[0])
	return Command{words, log}, err
}

// Run calls write with the command's input, and succeeds if write does and the command then exits 0. What the command
// prints goes only to the log, since it may hold the address and the password of a repository.
func (c Command) Run(ctx context.Context, write func(io.Writer) error) error {
	name := filepath.Base(c.words[0])
	from, into, err := os.Pipe()
	if err != nil {
		return err
	}
	defer into.Close() //nolint:errcheck // closed already after a success
	guard, release, err := startGuard(into)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	defer guard.Wait() //nolint:errcheck // it is killed, or ends on its word
	// The group's ID cannot be given to another process before the guard has been waited for.
	killAll := func() { _ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL) } // they may all have ended
	defer killAll()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallAfter, func() { cancel(fmt.Errorf("%s made no progress for %s", name, stallAfter)) })
	defer stall.Stop()
	var output lastBytes
	cmd := exec.CommandContext(ctx, c.words[0], c.words[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = from, &output, &output, time.Second
	cmd.SysProcAttr, cmd.Cancel = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}, func() error { killAll(); return nil }
	if err := cmd.Start(); err != nil {
		return errors.Join(err, from.Close())
	}
	// A write succeeds once the pipe has it, so only what is left there shows that the command stopped early.
	exited, unread := make(chan error, 1), make(chan bool, 1)
	go func() {
		exited <- cmd.Wait()
		n, _ := from.Read(make([]byte, 1))
		_ = from.Close() // read-only
		unread <- n > 0
	}()

	in := &input{pipe: into, stall: stall}
	if err = write(in); err == nil {
		err = errors.Join(release(), into.Close())
	}
	if err != nil && !in.broken {
		killAll()
	}
	exit := <-exited
	killAll()
	_ = into.Close() // it ends the read above, and may be closed already
	switch stoppedEarly := <-unread; {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil && !in.broken:
	case exit != nil && !errors.Is(exit, exec.ErrWaitDelay):
		err = fmt.Errorf("%s failed (%w); drover's log has its output", name, exit)
	case in.broken || stoppedEarly:
		err = fmt.Errorf("%s ended before it had read all of the backup", name)
	}
	c.log.Info().Err(err).Str("output", strings.TrimSpace(string(output))).Msg("the backup command has ended")
	return err
}

// startGuard starts the leader of a process group, which holds the pipe open until release.
func startGuard(pipe *os.File) (guard *exec.Cmd, release func() error, err error) {
	guard = exec.Command("/proc/self/exe", GuardCommand) // its path may name a newer drover by now
	guard.ExtraFiles, guard.SysProcAttr = []*os.File{pipe}, &syscall.SysProcAttr{Setpgid: true}
	word, err := guard.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	return guard, func() error { _, err := word.Write([]byte{1}); return err }, guard.Start()
}

// Guard waits for a byte. If its input ends without one, it kills the process group that it leads, and so itself.
func Guard(in io.Reader) error {
	if n, _ := in.Read(make([]byte, 1)); n == 1 {
		return nil
	}
	return syscall.Kill(-os.Getpid(), syscall.SIGKILL)
}

// input is a command's end of the pipe.
type input struct {
	pipe   *os.File
	stall  *time.Timer
	broken bool // the command reads no more
}

func (in *input) Write(p []byte) (int, error) {
	n, err := in.pipe.Write(p)
	in.stall.Reset(stallAfter)
	in.broken = in.broken || err != nil
	return n, err
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	const kept = 2048
	*l = append(*l, p...)
	*l = append((*l)[:0], (*l)[max(len(*l)-kept, 0):]...)
	return len(p), nil
}
