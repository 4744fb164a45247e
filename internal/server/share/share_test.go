package share_test

import (
	"testing"

	"github.com/drover/drover/internal/server/share"
)

func TestOneAgentGetsHalfAndNoAgentGetsTheLastTenth(t *testing.T) {
	for _, c := range []struct {
		size, used, own int
		want            bool
	}{
		{100, 50, 50, true},
		{100, 51, 51, false},
		{100, 90, 1, true},
		{100, 91, 1, false},
		{5, 2, 2, true},
		{5, 3, 3, false},
		{5, 4, 1, true},
		{5, 5, 1, false}, // a tenth is rounded up, so a small pool keeps a place for people
	} {
		if got := share.Allows(c.size, c.used, c.own); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
