package sim

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// EachSeed plays a random history for each of the first few seeds, and for those that once found a fault.
// DROVER_SEEDS changes how many are played, and DROVER_SEED which is the first.
//
// A seed fixes the events, but not how goroutines interleave, so a failure may need -count to show again.
func EachSeed(t *testing.T, few int, foundAFault []uint64, play func(t *testing.T, seed uint64)) {
	t.Parallel()
	first := Must(strconv.ParseUint(cmp.Or(os.Getenv("DROVER_SEED"), "0"), 10, 64))
	seeds := slices.Clone(foundAFault)
	for n := range Must(strconv.ParseUint(cmp.Or(os.Getenv("DROVER_SEEDS"), strconv.Itoa(few)), 10, 64)) {
		if !slices.Contains(foundAFault, first+n) {
			seeds = append(seeds, first+n)
		}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					test, _, _ := strings.Cut(t.Name(), "/")
					t.Logf("to play it again: DROVER_SEED=%d DROVER_SEEDS=1 go test -run %s", seed, test)
				}
			})
			play(t, seed)
		})
	}
}
