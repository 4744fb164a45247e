package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"
	dockerclient "github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/internal/test/enginetest"
)

// cgroupVariable is set for a test that isolate runs. It names the parent of its containers' cgroups.
const cgroupVariable = "DROVER_TEST_CGROUP"

// isolate runs this test again, as the first process of new PID, mount and network namespaces, with its temporary
// files in memory. However it ends, the kernel then takes away its processes, mounts, loop devices and files.
func isolate(t *testing.T) {
	const script = `mount -t proc proc /proc; mount -t tmpfs run /run; mount -t tmpfs tmp "$TMPDIR"; ip link set lo up; exec "$@"`
	cgroup, tmp := enginetest.Name(), t.TempDir()
	only := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	cmd := exec.Command("sh", "-ec", script, "sh", os.Args[0], "-test.v", "-test.run", only)
	cmd.Env = append(os.Environ(), cgroupVariable+"="+cgroup, binaryVariable+"="+binary(t),
		"TMPDIR="+tmp, "DOCKER_HOST=unix://"+filepath.Join(tmp, "docker.sock"))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = t.Output(), t.Output(), diesWithTest()
	cmd.SysProcAttr.Cloneflags, cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWPID|syscall.CLONE_NEWNET, syscall.CLONE_NEWNS
	defer removeCgroups(t, cgroup)
	check(t, cmd.Run())
}

// removeCgroups waits until the containers' processes have died, and removes their cgroups of either version.
func removeCgroups(t testing.TB, parent string) {
	eventually(t, "the containers' cgroups are gone", func() bool {
		var found []string
		for _, pattern := range []string{"*/%s/*", "*/%s", "%s/*", "%s"} {
			files, err := filepath.Glob(filepath.Join("/sys/fs/cgroup", fmt.Sprintf(pattern, parent), "cgroup.procs"))
			check(t, err)
			found = append(found, files...)
		}
		for _, file := range found {
			// In version 1 a frozen process does not die. A failure here is tried again.
			_ = os.WriteFile(filepath.Join(filepath.Dir(file), "freezer.state"), []byte("THAWED"), 0)
			_ = os.Remove(filepath.Dir(file))
		}
		return len(found) == 0
	})
}

// host is a machine whose power can be cut: disks, a Docker engine and a drover. Only an isolated test may have one.
type host struct {
	*server
	root  string    // where its first disk is mounted
	disks []string  // the mount points, below root
	init  *exec.Cmd // the first process of the PID namespace in which all of it runs
}

// newHost switches on a host with an empty disk at each of these folders, of which the first must be ".".
func newHost(t testing.TB, disks ...string) *host {
	tmp, project := os.TempDir(), enginetest.Name()
	h := &host{root: filepath.Join(tmp, "root"), disks: disks}
	docker, err := dockerclient.NewClientWithOpts(dockerclient.WithHostFromEnv(), dockerclient.WithAPIVersionNegotiation())
	check(t, err)
	h.server = &server{t: t, docker: docker, project: project, dir: filepath.Join(tmp, "data"), work: filepath.Join(tmp, project)}
	for i := range disks {
		h.tool("mkfs.ext4", "-q", "-b", "4096", "-J", "size=8", h.diskFile(i), "1G")
	}
	h.mount()
	dir := filepath.Join(h.root, "drover", "data")
	check(t, os.MkdirAll(dir, 0o700))
	check(t, os.Symlink(dir, h.dir)) // so that the log, which is beside it, outlives a cut
	check(t, os.Mkdir(h.work, 0o755))
	t.Cleanup(h.report)
	h.startEngine()
	h.boot()
	return h
}

func (h *host) diskFile(i int) string { return filepath.Join(os.TempDir(), fmt.Sprint("disk", i)) }

func (h *host) engineLogPath() string { return filepath.Join(os.TempDir(), "dockerd.log") }

func (h *host) tool(name string, args ...string) {
	h.t.Helper()
	if r := runCommand(h.t, exec.Command(name, args...)); r.code != 0 {
		h.t.Fatalf("%s %s: %s", name, strings.Join(args, " "), r)
	}
}

func (h *host) mount() {
	for i, disk := range h.disks {
		// The loop device goes with the mount. With discard, a deleted file is not copied at every cut.
		h.tool("mount", "--mkdir", "-o", "loop,discard,noinit_itable", h.diskFile(i), filepath.Join(h.root, disk))
	}
}

// startEngine starts dockerd with an empty /run, where it keeps its exec root and a containerd of its own.
func (h *host) startEngine() {
	const script = `mount -t proc proc /proc; mount -t tmpfs run /run; echo {} >/run/daemon.json; dockerd "$@" & wait`
	log, err := os.OpenFile(h.engineLogPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(h.t, err)
	h.init = exec.Command("sh", "-ec", script, "sh", "--config-file=/run/daemon.json", "--log-level=error",
		"--host="+os.Getenv("DOCKER_HOST"), "--data-root="+filepath.Join(h.root, "docker"), "--storage-driver=overlay2",
		"--exec-opt=native.cgroupdriver=cgroupfs", "--cgroup-parent=/"+os.Getenv(cgroupVariable),
		"--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false")
	h.init.Stdout, h.init.Stderr = log, log
	h.init.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	check(h.t, h.init.Start())
	check(h.t, log.Close())
	h.under = []string{"nsenter", "--pid", "--target", strconv.Itoa(h.init.Process.Pid)}
	eventually(h.t, "the engine answers", func() bool {
		_, err := h.docker.Ping(context.Background())
		return err == nil
	})
}

// sync writes all that is in memory to the host's disks.
func (h *host) sync() {
	for _, disk := range h.disks {
		h.tool("sync", "--file-system", filepath.Join(h.root, disk))
	}
}

// cutPower kills all that runs on the host, and leaves its disks with only what had been written to them.
func (h *host) cutPower() {
	const shutdown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	check(h.t, h.overlaps.stop())
	// The end of the engine's mount namespace would unmount the containers, which syncs the disk below them.
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", h.init.Process.Pid))
	check(h.t, err)
	check(h.t, h.init.Process.Kill())
	removeCgroups(h.t, os.Getenv(cgroupVariable))
	_ = h.init.Wait() // it was killed, and is the last of its namespace to die
	<-h.exited

	for _, disk := range h.disks { // so that the kernel writes nothing during the copy
		dir, err := os.Open(filepath.Join(h.root, disk))
		check(h.t, err)
		check(h.t, errors.Join(unix.IoctlSetPointerInt(int(dir.Fd()), shutdown, withoutFlush), dir.Close()))
	}
	for i := range h.disks {
		h.tool("cp", "--sparse=always", h.diskFile(i), h.diskFile(i)+".cut")
		check(h.t, os.Rename(h.diskFile(i)+".cut", h.diskFile(i)))
	}
	check(h.t, errors.Join(mounts.Close(), unix.Unmount(h.root, unix.MNT_DETACH)))
}

// powerOn starts the engine, which starts containers by their restart policies, and only then drover.
func (h *host) powerOn() {
	h.mount()
	h.startEngine()
	h.overlaps = watchOverlaps(h.docker, h.instance)
	h.overlaps.mu.Lock() // so that no event is overtaken by the list
	for _, c := range h.containers() {
		if agent := c.Labels["drover.agent"]; c.State == container.StateRunning {
			if slices.Contains(slices.Collect(maps.Values(h.overlaps.running)), agent) {
				h.t.Errorf("the engine has started %s twice", agent)
			}
			h.overlaps.running[c.ID] = agent
		}
	}
	h.overlaps.mu.Unlock()
	h.boot()
}

// report is all the clean-up that a host needs, since it ends with the test's namespaces.
func (h *host) report() {
	if strings.Contains(h.log(), "goroutine ") {
		h.t.Error("drover panicked")
	}
	if h.t.Failed() {
		for _, path := range []string{h.engineLogPath(), h.logPath()} {
			log, _ := os.ReadFile(path)
			log = regexp.MustCompile(`.*level=(info|warning).*\n`).ReplaceAll(log, nil) // of the engine, only its errors
			h.t.Logf("the end of %s:\n%s", filepath.Base(path), log[max(len(log)-8<<10, 0):])
		}
	}
}
