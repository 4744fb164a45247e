// Package enginetest gives tests two engines: the real one, with images of a small test agent, and a
// fake for the faults and schedules that the real one cannot give. One contract suite holds them together.
package enginetest

import "time"

// Agent is the test agent's path in its images. Both engines know these commands of it:
//
//	echo WORD…    cat [PATH]       write PATH [TEXT]    test PATH    rm PATH
//	env NAME      sleep DURATION   exit CODE            health
//
// cat without a path copies its input, and write without a text stores it. The program in the folder
// agent has more, for the real engine only.
const Agent = "/agent"

// Behaviour is what an image's containers do. The zero value runs until it is stopped.
type Behaviour struct {
	Output string // a line that it prints when it starts

	CannotStart bool // its entrypoint does not exist
	Exits       bool // it exits by itself, with ExitCode, after ExitAfter
	ExitCode    int
	ExitAfter   time.Duration
	StopTakes   time.Duration // how long it lives on after its stop signal; Forever ignores the signal

	Check         bool          // the image has a health check: {Agent, "health"}
	CheckInterval time.Duration // zero for the engine's 30 s
	ReadyAfter    time.Duration // until then, a health check fails; Forever never gets ready

	Ports []Port // those that it listens on

	Exposes  []int             // its EXPOSEs
	Volumes  []string          // its VOLUMEs
	Env      map[string]string // its ENV
	Labels   map[string]string // its LABELs
	Platform string            // the only one that it is for, as "linux/arm64"; empty for the engine's own

	// The fake calls these, with Fake.OnDisk, as the process starts and as it ends on its stop signal. They must
	// not block or use the fake. If Starts returns a code other than 0, the process exits with it.
	Starts func(Disk) (exit int)
	Stops  func(Disk)
}

// Port is a port that a container listens on.
type Port struct {
	Number  int
	UDP     bool
	Address string         // empty for all
	After   time.Duration  // it opens that long after the start; Forever for one that opens only on demand
	Status  int            // with which it answers HTTP; 0 if it is not HTTP
	Paths   map[string]int // those that have another status
}

// Forever is longer than any test.
const Forever = 10_000 * time.Hour
