package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine/enginetest"
	"github.com/drover/drover/internal/registry"
	"github.com/drover/drover/supervisor/internal/releases"
)

// fakeRegistry tells of the tags that it has published on the fake engine.
type fakeRegistry struct {
	w       *world
	mu      sync.Mutex
	digests map[string]string // by tag; the fake's digest of an image is its ID
	refuses error
	asked   int
}

func (w *world) withRegistry(schedule string) *fakeRegistry {
	r := &fakeRegistry{w: w, digests: map[string]string{}}
	w.config.UpgradeSchedule = schedule
	w.config.UseRegistry(func(_ context.Context, ref string, _ api.Credentials) (releases.Repository, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.asked++
		if !strings.HasPrefix(ref, image) {
			return nil, errors.New("that registry is out of service")
		}
		return r, r.refuses
	})
	w.crash()
	return r
}

func (r *fakeRegistry) publish(tag string, does enginetest.Behaviour) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.digests[tag] = r.w.fake.Publish(image+":"+tag, does)
	return r.digests[tag]
}

func (r *fakeRegistry) Tags(context.Context) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.digests)), nil
}

func (r *fakeRegistry) Digest(_ context.Context, tag string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.digests[tag], nil
}

func (r *fakeRegistry) Compare(ctx context.Context, tag, _ string, local registry.Local) (registry.Target, error) {
	digest, err := r.Digest(ctx, tag)
	return registry.Target{Digest: digest, Moved: digest != local.Content}, err
}

func tagged(tag string) string { return `"image": "` + image + ":" + tag + `"` }

func (w *world) upgradeAndPull() (api.Operation, error) {
	return w.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: true, Pull: true})
}

func TestReleasesAreListedWithNoSettingAndNoPull(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.withRegistry("")
		r.publish("1.4.2", good)
		w.fake.Publish("example/other:1", good)
		w.fake.Build("example/local", good)
		w.succeed(w.apply(service("ann", tagged("1.4.2")), service("bob", `"image": "example/other:1"`), service("cyd", `"image": "example/local"`)))
		for _, tag := range []string{"1.4.2", "1.4.3", "1.4.10", "1.5.0", "2.0.0", "2.1.0-rc1"} {
			r.publish(tag, good)
		}
		count := w.countCalls()
		rows := must(w.Releases.List(t.Context(), api.ReleaseQuery{}))
		ann := rows[0]
		expect(t, "ann", fmt.Sprint(ann.Version, " ", ann.Moved.Tag, " ", ann.Patch.Tag, " ", ann.Minor.Tag, " ", ann.Major.Tag), "1.4.2 1.4.2 1.4.10 1.5.0 2.0.0")
		expectText(t, rows[1].Error, "out of service")
		expectText(t, rows[2].Skipped, "built")
		expect(t, "pulls", count("Pull"), 0)

		pass(time.Minute)
		must(w.Releases.List(t.Context(), api.ReleaseQuery{}))
		expect(t, "questions to registries", r.asked, 2)
		expect(t, "since", must(w.Releases.List(t.Context(), api.ReleaseQuery{Refresh: true}))[0].Patch.Since, ann.Patch.Since)
	})
}

func TestAFollowedReleaseLastsUntilTheFilesTagChanges(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.withRegistry("")
		follows := xDrover(`"follow": "patch"`)
		first := r.publish("1.4.1", good)
		r.publish("1.4.2", good)
		w.succeed(w.apply(service("ann", tagged("1.4.2"), follows), service("bob", tagged("1.4.2"))))
		defer w.untouched("bob")()
		patch := r.publish("1.4.3", good)
		r.publish("1.5.0", good)
		expect(t, "without --pull", outcomes(w.succeed(w.upgrade())), "")
		op := w.succeed(w.upgradeAndPull())
		expect(t, "the run", outcomes(op)+" "+op.Result.Agents[0].From+" "+op.Result.Agents[0].To, "ann recreated release 1.4.2 1.4.3")

		expect(t, "the same file", outcomes(w.succeed(w.apply(service("ann", tagged("1.4.2"), follows)))), "ann unchanged")
		w.succeed(w.apply(service("ann", tagged("1.4.2"), follows, environment("new"))))
		w.wantRunning("ann", patch)
		expect(t, "what is shown", w.agent("ann").Image+" "+w.agent("ann").FileImage, image+":1.4.3 "+image+":1.4.2")

		w.succeed(w.apply(service("ann", tagged("1.4.1"), follows)))
		w.wantRunning("ann", first)
		expect(t, "the file's image", w.agent("ann").FileImage, "")
	})
}

func TestARejectedReleaseIsSkippedAndTheNextIsTried(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.withRegistry("")
		r.publish("1.0", good)
		w.succeed(w.apply(numbered(2, tagged("1.0"), xDrover(`"follow": "minor"`))...))
		sound := r.publish("1.1", good)
		r.publish("1.2", broken)
		expect(t, "the first run", outcomes(w.ended(w.upgradeAndPull())), "n0 rolled_back")
		expect(t, "its spec", w.agent("n0").Image, image+":1.0")
		w.succeed(w.upgradeAndPull())
		w.wantRunning("n0", sound)
		w.wantRunning("n1", sound)

		w.succeed(w.act(api.KindRollback, "n0"))
		nothing := w.succeed(w.upgradeAndPull())
		expect(t, "after a rollback", outcomes(nothing), "")
		expectText(t, fmt.Sprint(nothing.Result.Notes), "n1 does not take "+image+":1.2, which failed")
	})
}

func TestMinAgeTakesTheNewestThatIsOldEnoughAndNeverStarves(t *testing.T) {
	for name, tagOn := range map[string]func(day int) string{
		"releases":    func(day int) string { return fmt.Sprint("1.0.", day) },
		"a moved tag": func(int) string { return "1.0.0" },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				r := w.withRegistry("@every 1h")
				images := []string{r.publish("1.0.0", good)}
				w.succeed(w.apply(service("ann", tagged("1.0.0"), xDrover(`"follow": "patch"`, `"min_age": "150m"`, `"auto_upgrade": true`))))
				for step := 1; step <= 6; step++ {
					images = append(images, r.publish(tagOn(step), good))
					pass(time.Hour)
					w.wantRunning("ann", images[max(0, step-3)])
				}
				w.succeed(w.act(api.KindRestart, "ann"))
				w.wantRunning("ann", images[3])
			})
		})
	}
}

func TestWithoutAutoUpgradeTheScheduleOnlyTellsOfEachReleaseOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.withRegistry("@every 10m")
		r.publish("1.0", good)
		w.succeed(w.apply(service("ann", tagged("1.0"), xDrover(`"follow": "major"`))))
		defer w.untouched("ann")()
		for _, tag := range []string{"1.1", "2.0"} {
			r.publish(tag, good)
			pass(25 * time.Minute)
			w.crash()
		}
		pass(25 * time.Minute)
		told := w.entries(api.AuditQuery{Action: api.ActionRelease})
		expect(t, "told", fmt.Sprint(len(told), " ", told[0].Details.To, " ", told[1].Details.To), "2 1.1 2.0")
	})
}

func TestARegistryThatFailsLetsNothingPastMinAge(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.withRegistry("")
		r.publish("latest", good)
		w.succeed(w.apply(service("ann", xDrover(`"min_age": "1h"`))))
		defer w.untouched("ann")()
		r.publish("latest", good)
		r.refuses = errors.New("too many requests")
		expectText(t, expectFailure(t, api.PullFailed, w.ended(w.upgradeAndPull())).Error.Message, "too many requests")
	})
}

func TestAnAppDoesNotFollowAReleaseThatItsJobHasNot(t *testing.T) {
	for follows, want := range map[string]string{"false": "app skipped dependency", `"patch"`: "app recreated release, migrate recreated release"} {
		inWorld(t, func(t *testing.T, w *world) {
			r := w.withRegistry("")
			w.intercept(func(call string, do func() error) error {
				if c, found := w.fake.Container("migrate"); found && call == "Start" {
					w.fake.Behave(c.ID, oneShot)
				}
				return do()
			})
			r.publish("1.0.0", enginetest.Behaviour{})
			w.succeed(w.apply(service("migrate", tagged("1.0.0"), xDrover(`"job": true`, `"follow": `+follows)),
				service("app", tagged("1.0.0"), xDrover(`"follow": "patch"`), dependsOn("migrate", "service_completed_successfully"))))
			r.publish("1.0.1", enginetest.Behaviour{})
			op := w.ended(w.Fleet.Restart(admin, api.FleetRequest{OnlyDrifted: true, Pull: true, Agents: []string{"app"}}))
			expect(t, "the run", outcomes(op), want)
		})
	}
}

func TestCutAnywhereAReleaseIsFollowedOnce(t *testing.T) {
	cutEverywhere(t, api.KindFleetRestart, func(t *testing.T, w *world, c cut) (request, check) {
		r := w.withRegistry("")
		want, tag := r.publish("1.0", good), "1.0"
		w.succeed(w.apply(service("ann", tagged("1.0"), xDrover(`"follow": "minor"`))))
		next := r.publish("1.1", good)
		return w.upgradeAndPull, func(op api.Operation, accepted bool) {
			if accepted {
				want, tag = next, "1.1"
				expect(t, "the run", op.State, api.OpSucceeded)
			}
			w.wantRunning("ann", want)
			expect(t, "its spec", w.agent("ann").Image, image+":"+tag)
		}
	})
}

func TestAnUpgradeSaysWhatMinAgeHoldsBack(t *testing.T) {
	for _, tag := range []string{"1.0.0", "1.0.1"} {
		inWorld(t, func(t *testing.T, w *world) {
			r := w.withRegistry("")
			old := r.publish("1.0.0", good)
			w.succeed(w.apply(service("ann", tagged("1.0.0"), xDrover(`"follow": "patch"`, `"min_age": "1h"`))))
			r.publish(tag, good)
			expectText(t, strings.Join(w.succeed(w.upgradeAndPull()).Result.Notes, ""), "ann waits for the new "+image+":"+tag)
			w.wantRunning("ann", old)
		})
	}
}

func TestAMovedTagWhoseImageIsRejectedIsNotNext(t *testing.T) {
	for name, keys := range map[string][]string{"no setting": nil, "min_age": {xDrover(`"min_age": "1m"`)}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				r := w.withRegistry("")
				r.publish("latest", good)
				w.succeed(w.apply(numbered(2, keys...)...))
				shown := func() (rows []string) {
					must(w.Releases.List(t.Context(), api.ReleaseQuery{Refresh: true}))
					pass(2 * time.Minute)
					for _, row := range must(w.Releases.List(t.Context(), api.ReleaseQuery{})) {
						rows = append(rows, fmt.Sprintf("next=%s rejected=%t", row.Next, row.Moved.Rejected))
					}
					return slices.Compact(rows)
				}
				r.publish("latest", broken)
				expect(t, "before it is tried", fmt.Sprint(shown()), "[next=latest rejected=false]")
				expect(t, "the run", outcomes(w.ended(w.upgradeAndPull())), "n0 rolled_back")
				expect(t, "once it has failed", fmt.Sprint(shown()), "[next= rejected=true]")
				r.publish("latest", good)
				expect(t, "once the tag has moved again", fmt.Sprint(shown()), "[next=latest rejected=false]")
			})
		})
	}
}
