package roster

import (
	"context"
	"slices"
)

// Changed is closed at the next change to a record, an observation or the engine's status.
func (r *Roster) Changed() <-chan struct{} { return r.changed.Next() }

// Await returns once cond holds or fails. It asks again whenever the roster changes.
func (r *Roster) Await(ctx context.Context, cond func() (bool, error)) error {
	for {
		changed := r.Changed()
		if ok, err := cond(); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Subscribe tells of changes to those agents alone, so that hundreds of waits cost the other agents nothing.
func (r *Roster) Subscribe(names []string) (changed <-chan struct{}, cancel func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tell := make(chan struct{}, 1)
	for _, name := range names {
		r.subscribers[name] = append(r.subscribers[name], tell)
	}
	return tell, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, name := range names {
			r.subscribers[name] = slices.DeleteFunc(r.subscribers[name], func(other chan struct{}) bool { return other == tell })
			if len(r.subscribers[name]) == 0 {
				delete(r.subscribers, name)
			}
		}
	}
}

// Notify wakes those who wait on Changed, for a change in what is shown beside the roster.
func (r *Roster) Notify() { r.changed.Notify() }

// NotifyOf also wakes that agent's subscribers.
func (r *Roster) NotifyOf(name string) {
	r.mu.Lock()
	for _, tell := range r.subscribers[name] {
		trySend(tell)
	}
	r.mu.Unlock()
	r.changed.Notify()
}

func trySend(tell chan<- struct{}) {
	select {
	case tell <- struct{}{}:
	default:
	}
}
