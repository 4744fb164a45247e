// Package procs finds and ends the processes that have an entry in their environment. Docker can do neither for
// an exec, so this runs in a worker that shares the container's PID namespace.
package procs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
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
		pids, err = find(args[1])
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
	killAt, asked := time.Now().Add(grace), map[int]bool{}
	for {
		pids, err := find(entry)
		if len(pids) == 0 || time.Since(killAt) > killWait {
			return pids, err
		}
		for _, pid := range pids {
			if time.Now().After(killAt) {
				signal(pid, entry, syscall.SIGKILL)
			} else if !asked[pid] {
				asked[pid] = true
				signal(pid, entry, syscall.SIGTERM)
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
func signal(pid int, entry string, sig os.Signal) {
	process, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer process.Release() //nolint:errcheck // it never fails
	if marked, _ := has(pid, entry); marked {
		_ = process.Signal(sig)
	}
}

// find fails if it found none and could not read some process, which may have been the one.
func find(entry string) (pids []int, err error) {
	for look := 1; ; look++ {
		if pids, err = scan(entry); len(pids) > 0 {
			return pids, nil
		}
		if look == looks {
			return nil, err
		}
		time.Sleep(pause)
	}
}

func scan(entry string) (pids []int, unread error) {
	listed, unread := os.ReadDir("/proc")
	for _, file := range listed {
		pid, err := strconv.Atoi(file.Name())
		if err != nil {
			continue
		}
		if marked, err := has(pid, entry); marked {
			pids = append(pids, pid)
		} else if err != nil {
			unread = err
		}
	}
	return pids, unread
}

func has(pid int, entry string) (bool, error) {
	environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) { // it has ended
		return false, nil
	}
	return slices.ContainsFunc(bytes.Split(environ, []byte{0}), func(one []byte) bool { return string(one) == entry }), err
}
