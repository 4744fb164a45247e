package releases_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/sim"
)

func outdated(w *sim.World) []api.Releases {
	return sim.Must(w.Releases.List(context.Background(), api.ReleaseQuery{Refresh: true}))
}

func TestAReleaseAboveTheStableOneIsTakenOnlyOnRequest(t *testing.T) {
	for _, channel := range []string{"stable", "latest"} {
		sim.Run(t, func(t *testing.T, w *sim.World) {
			r := w.WithRegistry("")
			r.Publish("2.1.0", sim.Good)
			w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("2.1.0"), sim.XDrover(`"follow": "minor"`)),
				sim.Service("bob", sim.Tagged("2.1.0"), sim.XDrover(`"follow": "minor", "prereleases": true`))))
			stable, beta := r.Publish("2.1.4", sim.Good), r.Publish("2.2.0", sim.Good)
			r.Point("latest", "2.2.0")
			r.Point(channel, "2.1.4")
			for range 2 { // also once it runs the stable one
				sim.ExpectText(t, fmt.Sprint(outdated(w)[0].Notes), "ann does not take 2.2.0, which is a pre-release: the tag "+channel+" names 2.1.4")
				sim.ExpectText(t, fmt.Sprint(w.Succeed(upgradeAndPull(w)).Result.Notes), "prereleases: true")
				w.WantRunning("ann", stable)
				w.WantRunning("bob", beta)
			}
			r.Point(channel, "2.2.0")
			w.Succeed(upgradeAndPull(w))
			w.WantRunning("ann", beta)
		})
	}
}

func TestALatestThatIsNoReleaseHoldsNothingBack(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("2026.12.1", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("2026.12.1"), sim.XDrover(`"follow": "minor"`))))
		next := r.Publish("2027.1.0", sim.Good)
		r.Publish("latest", sim.Good)
		w.Succeed(upgradeAndPull(w))
		w.WantRunning("ann", next)
	})
}

func TestAReleaseThatCannotBePulledIsSkippedWithItsCause(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("1.0", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0"), sim.XDrover(`"follow": "minor"`))))
		sound := r.Publish("1.1", sim.Good)
		r.Elsewhere = r.Publish("1.2", sim.Good)
		r.Point("1.3", "a tag that is listed, and has no image")
		notes := fmt.Sprint(w.Succeed(upgradeAndPull(w)).Result.Notes)
		sim.ExpectText(t, notes, "1.3, which has left the registry")
		sim.ExpectText(t, notes, "1.2, which is not published for linux/")
		w.WantRunning("ann", sound)
	})
}

func TestADigestThatHasLeftTheRegistryIsSkipped(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		first := r.Publish("latest", sim.Good)
		w.Succeed(w.Apply(sim.Service("ann", sim.XDrover(`"min_age": "1h"`))))
		r.Dropped = r.Publish("latest", sim.Good)
		outdated(w)
		sim.Pass(2 * time.Hour)
		last := r.Publish("latest", sim.Good)
		w.Fake.Unpublish(sim.Image + "@" + r.Dropped)
		sim.ExpectText(t, fmt.Sprint(w.Succeed(upgradeAndPull(w)).Result.Notes), "an earlier image of latest, which is old enough but has left the registry")
		w.WantRunning("ann", first)
		sim.Pass(2 * time.Hour)
		w.Succeed(upgradeAndPull(w))
		w.WantRunning("ann", last)
	})
}

func TestOutdatedPromisesNothingThatAnUpgradeWouldNotDo(t *testing.T) {
	sim.Run(t, func(t *testing.T, w *sim.World) {
		r := w.WithRegistry("")
		r.Publish("1.0", sim.Good)
		r.Publish("main-1234567", sim.Good)
		follows := sim.XDrover(`"follow": "major"`)
		w.Succeed(w.Apply(sim.Service("ann", sim.Tagged("1.0"), follows, `"build": "."`), sim.Service("bob", sim.Tagged("main-1234567"), follows)))
		w.Succeed(w.Apply(sim.Service("cyd", sim.Tagged("1.0"), follows, `"pull_policy": "never"`), sim.Service("dan", sim.Tagged("1.0"), follows)))
		w.Succeed(w.Act(api.KindStop, "dan"))
		r.Publish("1.1", sim.Good)
		r.Publish("main-7654321", sim.Good)
		rows := outdated(w)
		var next []string
		for _, row := range rows {
			next = append(next, row.Next)
		}
		sim.Expect(t, "what each takes next", strings.Join(next, "|"), "1.1|||")
		sim.ExpectText(t, rows[1].Uncompared, "names a commit")
		sim.ExpectText(t, fmt.Sprint(rows[2].Notes), "cyd is never pulled")
		sim.Expect(t, "the run", sim.Outcomes(w.Succeed(upgradeAndPull(w))), "ann recreated release")
	})
}
