package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/events"
)

func TestEachRoundGivesEveryContenderATurnAndAnotherGoesFirst(t *testing.T) {
	var order strings.Builder
	var contenders []*contender
	for _, name := range []string{"a", "b", "c"} {
		contenders = append(contenders, &contender{name: name, round: func(context.Context) ([]float64, error) {
			order.WriteString(name)
			return []float64{1}, nil
		}})
	}
	if err := (&bench{rounds: 3}).compare(t.Context(), []measure{{name: "s"}}, contenders...); err != nil {
		t.Fatal(err)
	}
	if got, want := order.String(), "abc"+"bca"+"cab"; got != want {
		t.Errorf("the turns were %s, want %s", got, want)
	}
}

func TestARatioAboveOneFavoursTheFirstContenderForTimesAndRates(t *testing.T) {
	got := table([]measure{{name: "s"}, {name: "ops/s", rate: true}}, []*contender{
		{name: "first", results: [][]float64{{2, 3000}, {90, 1}, {1, 4000}}},
		{name: "second", results: [][]float64{{7, 1000}, {9, 2000}}},
	})
	want := "\ts\tratio\tops/s\tratio\n" +
		"first\t2 (1 to 90)\t\t3000 (1 to 4000)\t\n" +
		"second\t8 (7 to 9)\t4.00\t1500 (1000 to 2000)\t2.00\n"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestDowntimesFromTheEnginesEvents(t *testing.T) {
	down := newDowntimes()
	for second, e := range []struct {
		action      events.Action
		service, id string
	}{
		{events.ActionCreate, "a", "new a"},
		{events.ActionKill, "a", "old a"},
		{events.ActionDie, "a", "old a"},
		{events.ActionKill, "b", "old b"},
		{events.ActionStart, "never down", "x"},
		{events.ActionStart, "a", "new a"},
		{events.ActionDie, "c", "old c"},
		{events.ActionDie, "b", "old b"},
		{events.ActionStart, "b", "new b"},
		{events.ActionStart, "c", "new c"},
		{events.ActionDie, "d", "old d"},
		{events.ActionStart, "d", "old d"}, // a rollback is no upgrade
	} {
		down.see(events.Message{Action: e.action, TimeNano: int64(second) * int64(time.Second),
			Actor: events.Actor{ID: e.id, Attributes: map[string]string{serviceLabel: e.service}}})
	}
	if got, want := down.seconds(), []float64{3, 1, 3}; !slices.Equal(got, want) {
		t.Errorf("the downtimes are %v, want %v", got, want)
	}
	for readyAfter, want := range map[time.Duration]int{0: 2, 2 * time.Second: 3} {
		if got := down.mostAtOnce(readyAfter); got != want {
			t.Errorf("with agents that are ready after %s, %d were out of use at once, want %d", readyAfter, got, want)
		}
	}
}
