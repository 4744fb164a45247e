package mcp

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
)

func TestUsageKeepsTheHourThatSinceFallsInAndPutsTheNewestFirst(t *testing.T) {
	at := func(hour int) api.HourUsage {
		return api.HourUsage{Hour: time.Date(2026, 1, 2, hour, 0, 0, 0, time.UTC)}
	}
	for _, past := range []time.Duration{0, 59 * time.Minute} {
		got := hoursSince([]api.HourUsage{at(1), at(2), at(5)}, at(2).Hour.Add(past))
		if !slices.Equal(got, []api.HourUsage{at(5), at(2)}) {
			t.Errorf("since %s past two: %v", past, got)
		}
	}
}
