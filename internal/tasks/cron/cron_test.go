package cron

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/drover/drover/internal/api"
)

// firings lists a line's next times, in UTC.
func firings(t *testing.T, line, from, layout string, count int) string {
	t.Helper()
	times, err := Parse("--upgrade-schedule", line)
	if err != nil {
		t.Fatal(err)
	}
	at, err := time.Parse(time.DateTime, from)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for range count {
		at = times.Next(at)
		all = append(all, at.UTC().Format(layout))
	}
	return strings.Join(all, ", ")
}

func TestSevenIsSunday(t *testing.T) {
	for days, want := range map[string]string{
		"7":     "Sun, Sun, Sun, Sun",
		"3,7":   "Wed, Sun, Wed, Sun",
		"5-7":   "Fri, Sat, Sun, Fri",
		"SAT-7": "Sat, Sun, Sat, Sun",
		"0-7":   "Mon, Tue, Wed, Thu",
		"1-7/2": "Mon, Wed, Fri, Sun",
		"2-7/2": "Tue, Thu, Sat, Tue",
		"*/7":   "Sun, Sun, Sun, Sun",
	} {
		for _, line := range []string{"CRON_TZ=UTC 0 4 * * " + days, "CRON_TZ=UTC\t0 0 4 * * " + days + "\n"} {
			if got := firings(t, line, "2026-06-01 00:00:00", "Mon", 4); got != want {
				t.Errorf("%q: got %s, want %s", line, got, want)
			}
		}
	}
}

func TestALineThatNamesNoTimeIsRefused(t *testing.T) {
	for _, line := range []string{"0 4 * * 8", "0 4 * * 7-3", "0 4 * * 1-7/0", "0 4 30 2 *", " ", "TZ=UTC "} {
		if _, err := Parse("--upgrade-schedule", line); api.CodeOf(err) != api.Invalid {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestATimeOfDayComesOnceWhenTheClocksChange(t *testing.T) {
	for _, c := range []struct{ name, line, from, want string }{
		{"spring", "Europe/Paris 30 2 * * *", "2026-03-28 00:00:00", "28 01:30, 29 01:00, 30 00:30"},
		{"autumn", "Europe/Paris 30 2 * * *", "2026-10-24 00:00:00", "24 00:30, 25 00:30, 26 01:30"},
		{"a boot in the repeated hour", "Europe/Paris 30 2 * * *", "2026-10-25 01:10:00", "26 01:30, 27 01:30, 28 01:30"},
		{"two times in the lost hour", "Europe/Paris 0,30 2 * * *", "2026-03-29 00:00:00", "29 01:00, 30 00:00, 30 00:30"},
		{"spring in the west", "America/New_York 30 2 * * *", "2026-03-07 00:00:00", "07 07:30, 08 07:00, 09 06:30"},
		{"autumn in the west", "America/New_York 30 1 * * *", "2026-10-31 00:00:00", "31 05:30, 01 05:30, 02 06:30"},
		{"a lost midnight", "America/Santiago @daily", "2026-09-05 00:00:00", "05 04:00, 06 04:00, 07 03:00"},
		{"an hourly line keeps its pace", "Europe/Paris 30 * * * *", "2026-10-25 00:00:00", "25 00:30, 25 01:30, 25 02:30"},
	} {
		if got := firings(t, "CRON_TZ="+c.line, c.from, "02 15:04", 3); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
