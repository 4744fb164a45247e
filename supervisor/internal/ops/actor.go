package ops

// ActorOf returns who asked for an operation, or "" if that is no longer known.
func (r *Runner) ActorOf(id string) string {
	record, _, _ := r.Get(id) // one that cannot be read has no actor
	return record.Actor
}
