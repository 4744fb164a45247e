// Package cron reads schedules.
package cron

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/drover/drover/internal/api"
)

// Schedule says when something is next due.
type Schedule = cron.Schedule

// Parse reads the cron line of a flag. Seconds are optional, since schedules that come from Watchtower have them.
func Parse(flag, expression string) (Schedule, error) {
	fields := strings.Fields(expression)
	if len(fields) == 1 && strings.Contains(expression, "TZ=") { // the parser would panic
		return nil, api.Invalidf(flag, "%q names a time zone and no time; quote the whole expression", expression)
	}
	if last := len(fields) - 1; last >= 4 {
		fields[last] = sundayAsZero(fields[last])
	}
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	times, err := parser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, api.Invalidf(flag, "%q is not a cron expression such as \"0 4 * * *\": %v", expression, err)
	}
	const everyHour = 1<<24 - 1
	if line, ok := times.(*cron.SpecSchedule); ok && line.Hour&everyHour != everyHour {
		times = wallClock{*line}
	}
	if times.Next(time.Now()).IsZero() {
		return nil, api.Invalidf(flag, "%q names a time that never comes", expression)
	}
	return times, nil
}

var (
	weekdays = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	toSunday = regexp.MustCompile(`^(?:([0-7]|sun|mon|tue|wed|thu|fri|sat)-)?0?7(?:/([1-9]))?$`)
)

// sundayAsZero rewrites a list of weekdays for the parser, which does not know that 7 is Sunday too.
func sundayAsZero(field string) string {
	var days []string
	for part := range strings.SplitSeq(strings.ToLower(field), ",") {
		match := toSunday.FindStringSubmatch(part)
		if match == nil {
			days = append(days, part)
			continue
		}
		first, err := strconv.Atoi(cmp.Or(match[1], "7"))
		if err != nil {
			first = slices.Index(weekdays, match[1])
		}
		step := int(cmp.Or(match[2], "1")[0] - '0')
		for day := first; day <= 7; day += step {
			days = append(days, fmt.Sprint(day%7))
		}
	}
	return strings.Join(days, ",")
}

// wallClock is a cron line that names its hours. Each of its times comes once, also on the days when the clocks change.
type wallClock struct{ line cron.SpecSchedule }

// Next counts in UTC, as on a clock that is never changed, and then asks when the real one shows that time.
func (w wallClock) Next(after time.Time) time.Time {
	zone, line := w.line.Location, w.line
	line.Location = time.UTC
	for shown := after.UTC().Add(offset(after, zone)); ; {
		shown = line.Next(shown)
		if shown.IsZero() {
			return shown
		}
		if at := firstShows(zone, shown); at.After(after) {
			return at
		}
	}
}

// firstShows returns the moment at which a zone's clocks first reach a time, or jump past it.
func firstShows(zone *time.Location, shown time.Time) time.Time {
	before, after := offset(shown.AddDate(0, 0, -1), zone), offset(shown.AddDate(0, 0, 1), zone)
	for _, ahead := range []time.Duration{before, after} {
		if at := shown.Add(-ahead); offset(at, zone) == ahead {
			return at
		}
	}
	jump, _ := shown.Add(-before).In(zone).ZoneBounds()
	return jump
}

// offset is how far a zone's clocks are ahead of UTC at some moment.
func offset(at time.Time, zone *time.Location) time.Duration {
	_, seconds := at.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
