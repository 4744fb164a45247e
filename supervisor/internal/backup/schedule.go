package backup

import (
	"context"
	"io"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/tasks"
	"github.com/drover/drover/internal/tasks/cron"
)

// Schedule says when backups are taken, and what they are piped to.
type Schedule struct {
	expression string
	times      cron.Schedule
	// deliver calls write with the input of a command, and fails unless that has taken it all.
	deliver func(ctx context.Context, write func(io.Writer) error) error
}

// NewSchedule parses a cron expression. An empty one means never, and gives nil.
func NewSchedule(expression string, deliver func(context.Context, func(io.Writer) error) error) (*Schedule, error) {
	if expression == "" {
		return nil, nil
	}
	times, err := cron.Parse("--backup-schedule", expression)
	return &Schedule{expression, times, deliver}, err
}

// startSchedule counts from the last backup that ended, so a time that drover was away for is made up for at once.
func (b *Backups) startSchedule() {
	s := b.schedule
	if s == nil {
		b.edit(func(r *record) { *r = record{LastWhole: r.LastWhole} })
		return
	}
	behind := false // a person has been told, and no backup has begun in time since
	b.Tasks.Loop(0, func(ctx context.Context, next *tasks.Next) {
		now := time.Now().UTC()
		r := b.edit(func(r *record) {
			if r.Schedule != s.expression || r.Tried.After(now) { // or the clock was set back
				r.Schedule, r.Tried = s.expression, now
			}
		})
		due := s.times.Next(r.Tried.Local())
		// A timer stands still while a laptop sleeps, so the wall clock is asked every minute.
		if next.In(min(time.Until(due), time.Minute)); due.After(now) {
			return
		}
		missed := !s.times.Next(due).After(now)
		if missed && !behind {
			b.Audit.Record(api.Entry{Actor: api.System, Action: api.ActionBackup, Outcome: api.BackupMissed, Details: api.Details{Message: lastWhole(r)}})
		}
		behind = missed
		b.takeScheduled(ctx, now)
	})
}

func (b *Backups) takeScheduled(ctx context.Context, began time.Time) {
	// After a reboot the engine may be a moment behind, and after a restore the data is.
	_ = b.Roster.AwaitEngine(ctx) // the backup reports its absence
	_ = b.withTurn(ctx, func() error { return nil })
	takenAt, err := b.take(ctx, func(write func(io.Writer) error) error { return b.schedule.deliver(ctx, write) })
	if ctx.Err() != nil && err != nil { // the next boot makes up for it
		return
	}
	r := b.edit(func(r *record) {
		if r.Tried, r.Failure = began, ""; err != nil {
			r.Failure = err.Error()
		}
	})
	if err == nil {
		b.succeeded(api.System, takenAt)
		return
	}
	b.Log.Error().Err(err).Msg("the scheduled backup failed")
	b.Audit.Record(api.Entry{Actor: api.System, Action: api.ActionBackup, Outcome: string(api.Failed), Details: api.Details{Message: err.Error() + "; " + lastWhole(r)}})
}

func lastWhole(r record) string {
	if r.LastWhole.IsZero() {
		return "there is no whole backup yet"
	}
	return "the last whole backup is from " + r.LastWhole.Format("2006-01-02 15:04 MST")
}
