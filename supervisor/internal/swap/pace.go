package swap

import (
	"sync"
	"time"
)

// The shortest and the longest pause between two health checks of a gate.
const (
	shortestPause = 50 * time.Millisecond
	longestPause  = time.Second
)

// startUps remembers, for each image name, how long its last container still failed its health check after it started.
// It only decides when a gate looks, never what it finds, so it is not stored.
type startUps struct {
	mu   sync.Mutex
	took map[string]time.Duration
}

func (s *startUps) note(image string, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.took == nil {
		s.took = map[string]time.Duration{}
	}
	s.took[image] = took
}

func (s *startUps) usual(image string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.took[image]
}

// pauseAt is how long a gate waits before its next health check. Each check costs the engine a process, so they come
// close together only where a container is likely to become ready: just after its start, and from its usual time on.
func pauseAt(elapsed, usual time.Duration) time.Duration {
	pause := (elapsed - usual) / 2
	if elapsed < usual {
		pause = min(elapsed, usual-elapsed)
	}
	return min(max(pause, shortestPause), longestPause)
}

// portPauseAt is how long a gate waits before it reads the container's sockets again.
func portPauseAt(elapsed time.Duration) time.Duration {
	return min(max(elapsed/100, 10*time.Millisecond), longestPause)
}
