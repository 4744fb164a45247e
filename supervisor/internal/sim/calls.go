package sim

import (
	"slices"
	"sync"

	"github.com/drover/drover/internal/api"
)

// Failing has every call of that name fail from now on.
func (w *World) Failing(name string, err error) {
	w.Intercept(func(call string, do func() error) error {
		if call == name {
			return err
		}
		return do()
	})
}

// DieAfter kills drover once the nth call of that name has been made. The test boots it again.
func (w *World) DieAfter(name string, nth int, ask Request) api.Operation {
	p := w.Process
	reached := w.Instead(name, nth, func(do func() error) error {
		defer p.Die()
		return do()
	})
	op := Must(ask())
	<-reached
	w.Intercept(nil)
	w.Kill()
	return op
}

// Instead puts a function around the nth call of that name from now on. reached is closed when it has returned.
func (w *World) Instead(name string, nth int, around func(do func() error) error) (reached <-chan struct{}) {
	var mu sync.Mutex
	done := make(chan struct{})
	w.Intercept(func(call string, do func() error) error {
		mu.Lock()
		if call == name {
			nth--
		}
		now := call == name && nth == 0
		mu.Unlock()
		if !now {
			return do()
		}
		defer close(done)
		return around(do)
	})
	return done
}

// Before runs fn just before the next call of that name.
func (w *World) Before(name string, fn func()) (reached <-chan struct{}) {
	return w.Instead(name, 1, func(do func() error) error {
		fn()
		return do()
	})
}

// CountCalls counts engine calls from now on: those with the given names, or all.
func (w *World) CountCalls() (count func(names ...string) int) {
	var mu sync.Mutex
	var calls []string
	w.Intercept(func(call string, do func() error) error {
		mu.Lock()
		calls = append(calls, call)
		mu.Unlock()
		return do()
	})
	return func(names ...string) (n int) {
		mu.Lock()
		defer mu.Unlock()
		for _, call := range calls {
			if names == nil || slices.Contains(names, call) {
				n++
			}
		}
		return n
	}
}

// Intercept puts a function around every engine call from now on; nil removes it.
func (w *World) Intercept(around func(call string, do func() error) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onCall = around
}

// InterceptCommits does the same for the store's commits.
func (w *World) InterceptCommits(around func(commit func() error) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onCommit = around
}
