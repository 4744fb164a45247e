// Package procs finds and ends the processes that have an entry in their environment, and their descendants. Docker
// can do neither for an exec, so this runs in a worker that shares the container's PID namespace.
package procs

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
)

// Command is drover's hidden command that must call Main with the arguments that follow it, unparsed.
const Command = "processes"

const (
	pause    = 20 * time.Millisecond
	killWait = 5 * time.Second
	// A process that forks and exits, or is in the middle of an exec, can slip through one look.
	looks = 3
)

// CountArgs is the command line that prints how many processes have the entry.
func CountArgs(entry string) []string { return []string{Command, "count", entry} }

// EndArgs is the command line that ends them, and prints how many are left.
func EndArgs(entry string, grace time.Duration) []string {
	return []string{Command, "end", entry, grace.String()}
}

// CheckEntry refuses what is not NAME=value.
func CheckEntry(entry string) error {
	if name, value, _ := strings.Cut(entry, "="); name == "" || value == "" {
		return fmt.Errorf("%q is not an environment entry of the form NAME=value", entry)
	}
	return nil
}

// Main runs what CountArgs or EndArgs gave, without its first word. It gives up when stdin ends.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error {
	counts, ends := len(args) == 2 && args[0] == "count", len(args) == 3 && args[0] == "end"
	if !counts && !ends {
		return fmt.Errorf("usage: %s count NAME=value | end NAME=value GRACE", Command)
	}
	if err := CheckEntry(args[1]); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, stdin) // any end will do
		cancel()
	}()

	var pids []int
	var err error
	if counts {
		pids, err = newFamily(args[1]).find()
	} else if grace, invalid := time.ParseDuration(args[2]); invalid != nil {
		err = invalid
	} else {
		pids, err = end(ctx, args[1], grace)
	}
	if err == nil {
		_, err = fmt.Fprintln(stdout, len(pids))
	}
	return err
}

// end returns the processes that are left. Each gets one SIGTERM, those that appear meanwhile too.
func end(ctx context.Context, entry string, grace time.Duration) ([]int, error) {
	f, killAt, asked := newFamily(entry), time.Now().Add(grace), map[int]bool{}
	for {
		pids, err := f.find()
		if len(pids) == 0 || time.Since(killAt) > killWait {
			return pids, err
		}
		for _, pid := range pids {
			if time.Now().After(killAt) {
				f.signal(pid, syscall.SIGKILL)
			} else if !asked[pid] {
				asked[pid] = true
				f.signal(pid, syscall.SIGTERM)
			}
		}
		select {
		case <-ctx.Done():
			return pids, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// signal takes a handle first and then checks again, so that a reused PID is never hit. The next look shows a failure.
func (f *family) signal(pid int, sig os.Signal) {
	process, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer process.Release() //nolint:errcheck // it never fails
	if now, err := readStat(pid); err == nil && f.members[pid] == now.started {
		_ = process.Signal(sig)
	}
}

// find fails if it found none and could not read some process, which may have been the one.
func (f *family) find() (pids []int, err error) {
	for look := 1; ; look++ {
		if pids, err = f.scan(); len(pids) > 0 {
			return pids, nil
		}
		if look == looks {
			return nil, err
		}
		time.Sleep(pause)
	}
}
