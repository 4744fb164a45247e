package procs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// family is the processes that have the entry, and their descendants, which may have dropped it as sudo's do.
// A member stays one after its parent has ended.
type family struct {
	entry   string
	members map[int]string // by PID: when it started, which tells it from a later process with that PID
}

func newFamily(entry string) *family { return &family{entry: entry} }

// scan returns the members that run now. unread is the error of a process that may be another.
func (f *family) scan() (pids []int, unread error) {
	listed, unread := os.ReadDir("/proc")
	members, others := map[int]string{}, map[int]stat{}
	for _, file := range listed {
		pid, err := strconv.Atoi(file.Name())
		if err != nil {
			continue
		}
		s, err := readStat(pid)
		member := err == nil && f.members[pid] == s.started
		if err == nil && !member {
			member, err = has(pid, f.entry)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ESRCH): // it has ended
		case member:
			members[pid] = s.started
		case err != nil:
			unread = err
			fallthrough
		default:
			others[pid] = s
		}
	}
	for grew := true; grew; {
		grew = false
		for pid, s := range others {
			if _, child := members[s.parent]; child {
				members[pid], grew = s.started, true
				delete(others, pid)
			}
		}
	}
	f.members = members
	return slices.Collect(maps.Keys(members)), unread
}

type stat struct {
	parent  int
	started string
}

// readStat reads /proc/PID/stat. A zombie counts as gone: a container's first process may never collect it.
func readStat(pid int) (stat, error) {
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return stat{}, err
	}
	const state, parent, started = 0, 1, 19 // the fields after the name, which may hold anything
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	if len(fields) <= started || fields[state] == "Z" || fields[state] == "X" {
		return stat{}, fs.ErrNotExist
	}
	ppid, err := strconv.Atoi(fields[parent])
	return stat{ppid, fields[started]}, err
}

func has(pid int, entry string) (bool, error) {
	environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return slices.Contains(strings.Split(string(environ), "\x00"), entry), err
}
