package tasks

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func TestALoopWakesWhenAskedAndSurvivesAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		var rounds []time.Duration
		g, began, signal := NewGroup(zerolog.New(&log)), time.Now(), make(chan struct{})
		g.Loop(time.Second, func(_ context.Context, next *Next) {
			switch rounds = append(rounds, time.Since(began)); len(rounds) {
			case 1:
				next.In(time.Hour)
				next.By(began.Add(10 * time.Second))
				next.By(began.Add(-time.Second))
			case 2:
				panic("a round went wrong")
			case 3:
				next.On(signal)
			}
		})
		time.Sleep(time.Minute)
		close(signal)
		time.Sleep(24 * time.Hour)
		g.Stop(nil)
		g.Wait()
		if want := []time.Duration{0, 11 * time.Second, 13 * time.Second, 61 * time.Second}; !slices.Equal(rounds, want) {
			t.Errorf("rounds at %v, want %v", rounds, want)
		}
		if !strings.Contains(log.String(), "a round went wrong") {
			t.Errorf("the panic was not logged: %s", log.String())
		}
	})
}
