package checkpoint

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestExpired(t *testing.T) {
	reasons := map[rune]Info{
		'c': {Reason: ReasonChange}, 'a': {Reason: ReasonAgent}, 's': {Reason: ReasonSchedule}, 'm': {Reason: ReasonManual},
		'd': {Reason: ReasonDisplaced}, 'D': {Reason: ReasonDisplaced, Kept: true}, '?': {Reason: "from a later release"},
	}
	for _, c := range []struct {
		name, history string // oldest first
		keep          int
		spare, want   string
	}{
		{name: "three of each", history: "ccccaaaadddd", want: "c0 a4 d8"},
		{name: "no reason pushes out another", history: "cdaaaaass", keep: 2, want: "a2 a3"},
		{name: "keep", history: "ssss", keep: 1, want: "s0 s1 s2"},
		{name: "seven unless set", history: "ssssssss", want: "s0"},
		{name: "manual, kept and unknown ones stay", history: "mmmmDDDD????"},
		{name: "kept ones take no place", history: "dddDDD"},
		{name: "spared ones stay", history: "ccccc", spare: "c0", want: "c1"},
	} {
		var list []Manifest
		for i, r := range c.history {
			list = append(list, Manifest{ID: fmt.Sprintf("%c%d", r, i), Sequence: int64(i), Info: reasons[r]})
		}
		if got := Expired(list, c.keep, map[string]bool{c.spare: true}); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: %q expired, want %q", c.name, got, c.want)
		}
	}
}
