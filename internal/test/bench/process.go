package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// command prepares a program that uses the benchmark's engine. It sees none of the caller's own settings,
// which could change a default or aim it at a real fleet.
func (b *bench) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	if path, err := filepath.Abs(cmd.Path); err == nil && cmd.Err == nil {
		cmd.Path = path // a server runs in a folder of its own
	}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		prefix, _, _ := strings.Cut(name, "_")
		return slices.Contains([]string{"DROVER", "COMPOSE", "DOCKER", "ETCD", "RESTIC", "GOGC"}, prefix)
	})
	cmd.Env = append(cmd.Env, "DOCKER_HOST="+b.docker.DaemonHost(), "DOCKER_CONFIG="+b.dir, "XDG_CACHE_HOME="+b.dir)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, text)
	}
	return string(bytes.TrimSpace(text)), nil
}

// server is a running program with a folder and a loopback address of its own.
type server struct {
	dir, address string
	cmd          *exec.Cmd
	exited       chan struct{}
}

func (b *bench) newServer() (*server, error) {
	dir, err := os.MkdirTemp(b.dir, "server-")
	if err != nil {
		return nil, err
	}
	address, err := freeAddress()
	return &server{dir: dir, address: address}, err
}

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// start returns once ready succeeds. If it fails, nothing is left running.
func (s *server) start(cmd *exec.Cmd, ready func() error) (err error) {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer also(&err, log.Close)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by our signal, and an earlier end fails the row's next request
		close(s.exited)
	}()
	giveUp := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	defer giveUp.Stop()
	for {
		why := ready()
		if why == nil {
			return nil
		}
		select {
		case <-s.exited:
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s did not come up: %w\n%s", cmd, why, said)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (s *server) listens() error {
	conn, err := net.Dial("tcp", s.address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (s *server) stop() {
	_ = s.cmd.Cancel() // fails only if it has ended already
	defer time.AfterFunc(time.Minute, func() { _ = s.cmd.Process.Kill() }).Stop()
	<-s.exited
}

func (s *server) stat() (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

func (s *server) status() (procfs.ProcStatus, error) {
	proc, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return proc.NewStatus()
}

// load gives the seconds that a call takes, and how many of the machine's cores were busy meanwhile, with anything.
func load(call func() error) (wall, cores float64, err error) {
	before, err := busySeconds()
	if err != nil {
		return 0, 0, err
	}
	if wall, err = seconds(call); err != nil {
		return 0, 0, err
	}
	after, err := busySeconds()
	return wall, (after - before) / wall, err
}

func busySeconds() (float64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := proc.Stat()
	cpu := stat.CPUTotal
	return cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ, err
}
