package gateway

import (
	"slices"
	"strings"
	"time"
	"unique"
)

const (
	day           = 24 * time.Hour
	historyLength = 30 * day
	modelsPerHour = 16
	maxNameLength = 100
)

// ledger is an agent's counts, oldest first: a day by the minute for budgets, and 30 days by the hour for people.
type ledger struct {
	minutes []minute
	hours   []HourUsage
}

// minute is what was spent in one minute of the clock. It counts in a window until its last call has left that window.
type minute struct {
	Last time.Time `json:"last"`
	Counts
}

func (l *ledger) addMinute(m minute) {
	if n := len(l.minutes); n > 0 && !m.Last.Truncate(time.Minute).After(l.minutes[n-1].Last) {
		last := &l.minutes[n-1] // also if the clock was set back, which keeps the order
		last.add(m.Counts)
		last.Last = later(last.Last, m.Last)
		return
	}
	l.minutes = append(l.minutes, m)
}

func (l *ledger) addHour(h HourUsage) {
	end := len(l.hours)
	for end > 0 && l.hours[end-1].Hour.After(h.Hour) {
		end--
	}
	start := end
	for start > 0 && l.hours[start-1].Hour.Equal(h.Hour) {
		start--
	}
	rows, sameModel := l.hours[start:end], func(row HourUsage) bool { return row.Model == h.Model }
	if len(rows) >= modelsPerHour && !slices.ContainsFunc(rows, sameModel) {
		h.Model = "other"
	}
	if i := slices.IndexFunc(rows, sameModel); i >= 0 {
		rows[i].add(h.Counts)
		rows[i].Context = max(rows[i].Context, h.Context)
		return
	}
	h.Model = unique.Make(h.Model).Value()
	l.hours = slices.Insert(l.hours, end, h)
}

// forget drops what is too old to be asked for.
func (l *ledger) forget(now time.Time) {
	l.minutes = l.window(now, day)
	for len(l.hours) > 0 && now.Sub(l.hours[0].Hour) >= historyLength+time.Hour {
		l.hours = l.hours[1:]
	}
}

// window returns the minutes that count in the window that ends now.
func (l *ledger) window(now time.Time, length time.Duration) []minute {
	i, _ := slices.BinarySearchFunc(l.minutes, now.Add(1-length), func(m minute, t time.Time) int { return m.Last.Compare(t) })
	return l.minutes[i:]
}

func sum(minutes []minute) (total Counts) {
	for i := range minutes {
		total.add(minutes[i].Counts)
	}
	return total
}

// shortName shortens a name that came from a request or a reply, and makes it printable.
func shortName(name string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, name[:min(len(name), maxNameLength)])
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
