package engine

import (
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/ports"
)

// Errors that callers act on; match them with errors.Is. Any other error from the engine is a
// definite refusal, with the code api.EngineRefused.
var (
	// ErrUnknown is a time-out, a cancellation or a lost connection: the call may have happened, or may yet.
	// If the caller's context ended the call, the error also matches that context's cause.
	ErrUnknown = api.Errorf(api.EngineUnavailable, "the Docker engine did not answer")
	// ErrNotFound means that the container, image, exec or file that the call names does not exist.
	ErrNotFound = api.Errorf(api.NotFound, "not found")
	// ErrConflict means that the name is taken.
	ErrConflict = api.Errorf(api.NameTaken, "the name is taken")
	// ErrNoCommand means that an exec's command does not exist in the image.
	ErrNoCommand = api.Errorf(api.CommandFailed, "the command does not exist in the image")
	// ErrNoNetwork means that a container cannot start because one of its networks was removed. A new network
	// of that name does not help: the container must be made again.
	ErrNoNetwork = api.Errorf(api.EngineRefused, "the container's network no longer exists")
	// ErrAddressInUse means that a container cannot start because something else has its published port or its address.
	ErrAddressInUse = api.Errorf(api.EngineRefused, "the port or address is in use")
	// ErrDiskFull means that the engine has no room.
	ErrDiskFull = api.Errorf(api.EngineRefused, "the engine's disk is full").Because("its disk is full")
	// ErrNoImage means that the image of a container is gone.
	ErrNoImage = api.Errorf(api.EngineRefused, "the image does not exist")
	// ErrPodman means that Podman answers at the engine's address. It also matches ErrUnknown.
	ErrPodman = api.Errorf(api.EngineUnavailable, "it is Podman, which drover does not support")
	// ErrRegistryBusy means that a registry limits its rate or is out of service, so a later pull may work.
	ErrRegistryBusy = api.Errorf(api.PullFailed, "the registry cannot serve the pull now").Because("the registry is limiting requests, or is out of service")
	// ErrPullStalled means that a pull was given up after PullStall without progress.
	ErrPullStalled = api.Errorf(api.PullFailed, "the pull made no progress").Because("the pull made no progress")
)

// Info describes the engine that answered.
type Info struct {
	Version    string
	APIVersion string
	Platform   string // its own, as "linux/amd64"
	Self       string // the ID of the container that drover itself runs in, if any
}

// Status is a container's state, in the engine's words.
type Status string

// The statuses.
const (
	Created    Status = "created"
	Running    Status = "running"
	Paused     Status = "paused"
	Restarting Status = "restarting"
	Removing   Status = "removing"
	Exited     Status = "exited"
	Dead       Status = "dead"
)

// Health is the engine's verdict on a running container. It is empty without a check, or when not running.
type Health string

// The verdicts.
const (
	Starting  Health = "starting"
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
)

// Summary is what a listing tells of a container.
type Summary struct {
	ID      string
	Name    string // without the leading slash
	ImageID string
	Content string // the Image.Content that it runs
	Labels  map[string]string
	Status  Status
	Health  Health
	Mounts  []Mount // in the order of their targets
}

// Mount is a volume, a host path or the like in a container.
type Mount struct {
	Kind     string // "volume", "bind", "tmpfs" or "image"
	Volume   string // its name, if it is a volume
	Source   string // the path on the host; a listing may leave out a volume's
	Subpath  string // the part of the volume that is mounted; a listing leaves it out
	Target   string
	Writable bool
}

// Up reports whether the container has a process, or the engine is about to give it one.
func (s *Summary) Up() bool {
	return s.Status == Running || s.Status == Paused || s.Status == Restarting
}

// Container is what an inspection tells.
type Container struct {
	Summary
	ImageName    string    // what it was made from, which may be an ID, and may name another image by now
	StartedAt    time.Time // zero if it never ran
	FinishedAt   time.Time // of its last exit, also once it runs again; zero if there was none
	ExitCode     int
	OOMKilled    bool
	RestartCount int
	Policy       string            // its restart policy, as Compose writes it: "no", "always", "on-failure:3"
	Check        *Check            // its own or its image's; nil without one
	Volumes      map[string]string // its anonymous volumes, those carried over included: target to name
	Joins        []string          // IDs of the containers whose network, IPC or PID namespace it shares
	StopTimeout  time.Duration     // its own grace, or the engine's 10 s; an hour if it has no limit
	Probe        Probe             // zero unless it has a process and a check
	Variables    []string          // the names in its environment, its image's included
	Exposed      []int             // the TCP ports that it or its image exposes, the published ones included; sorted
	Published    []int             // as it knows them, not the host
	Addresses    []string          // its IP addresses, while it runs
	Networks     []string          // the names of those that it is on now, sorted
	Missing      []string          // the networks and ports that it should have, by the engine's record, and does not; see Lacks
	Outside      *ports.Outside    // nil unless it runs, and drover may be able to see its ports without a worker
}

// Probe is what the engine's health check last found.
type Probe struct {
	Failures int    // in a row, not counting those in the start period
	Failed   bool   // the last one
	Output   string // of the last one
}

// Failing reports whether the container is unhealthy because its check failed as often as it may. The engine
// also says Unhealthy after a pause, until a probe passes, and sends no event if the probes then fail.
func (c *Container) Failing() bool {
	return c.Health == Unhealthy && c.Check != nil && c.Probe.Failures >= c.Check.Retries
}

// Check is a health check, with the engine's defaults filled in.
type Check struct {
	Command     []string // ready for an exec: CMD-SHELL has its shell in front
	Interval    time.Duration
	Timeout     time.Duration
	StartPeriod time.Duration
	Retries     int
}

// Blueprint is all that a container is made from.
type Blueprint struct {
	Name    string // the container's name for now; Spec.Name is the one it will have
	Spec    spec.Spec
	Image   string            // the reference to create it from, in place of Spec.Image
	ImageID string            // what Image resolves to
	Labels  map[string]string // beside the spec's and Compose's
	Env     map[string]string // beside the spec's
	Carry   map[string]string // Container.Volumes of its predecessor; used where an anonymous volume would be made
	APIDir  string            // a folder as drover sees it, to be mounted read-only at APIMount; or empty

	NoRestart bool // it gets no restart policy for now
}

// APIMount is where a cooperating agent finds the API socket and the client.
const APIMount = "/run/drover"

// Image is a local image.
type Image struct {
	ID         string
	FromRemote bool // it came from a registry, so a pull can bring a newer one; asked for by ID, from any registry
	Unsure     bool // the engine cannot tell, so FromRemote is set though it may have been built or loaded here
	// Content identifies what a container of it runs. On the containerd image store that is the digest of one
	// platform's manifest, while the ID also changes with the other platforms. Elsewhere it is the ID.
	Content string
	Digests []string // "repository@sha256:…"; see Pinned
	Labels  map[string]string
	Env     []string // "NAME=value"
}

// VersionLabel is the label in which an image states its version.
const VersionLabel = "org.opencontainers.image.version"

// Images is a listing of local images.
type Images struct {
	IDs  map[string]string // for each reference that was asked for and exists
	Kept map[string]string // the tags in the repository that was asked for: full reference to ID
	// Content is the Image.Content of a listed ID for a spec's platform. It is the ID itself if the image is
	// not here for that platform. It makes no call.
	Content func(id, platform string) string
}

// Event is something that happened in the engine. It is a reason to look, not a fact to rely on.
type Event struct {
	Image  bool   // it concerns an image, not a container
	Action string // create, start, kill, die, stop, oom, destroy, rename, pause, unpause, health_status
	ID     string
	Name   string
	Signal int // of a kill
	Exit   int // of a die
	Time   time.Time
}

// ExecState is how far an exec has come.
type ExecState struct {
	Started  bool
	Running  bool
	ExitCode int
}

// File is a path in a container.
type File struct {
	Regular bool // after following a symbolic link
	Size    int64
	ModTime time.Time
	Data    []byte // nil unless it is regular and within the limit
}

// Usage is a container's use of the host.
type Usage struct {
	Time        time.Time
	CPU         time.Duration // since it started
	Memory      uint64        // as `docker stats` counts it
	MemoryLimit uint64
}
