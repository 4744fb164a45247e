package tree

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// history makes a checkpoint of each letter, oldest first, and returns them newest first.
func history(letters string) (list []Manifest) {
	volume := func(files, bytes int64, inode string) []Source {
		return []Source{{Target: "/data", Content: &Content{files, bytes, inode}}}
	}
	folder := []Source{{Target: "/data", HostFolder: true}}
	change, schedule, displaced := Info{Reason: ReasonChange}, Info{Reason: ReasonSchedule}, Info{Reason: ReasonDisplaced}
	kinds := map[rune]Manifest{
		'c': {Info: change}, 'a': {Info: Info{Reason: ReasonAgent}}, 's': {Info: schedule}, 'm': {Info: Info{Reason: ReasonManual}},
		'd': {Info: displaced}, 'D': {Info: Info{Reason: ReasonDisplaced, Kept: true}}, '?': {Info: Info{Reason: "from a later release"}},
		'h': {Info: displaced, Sources: folder, CreatedAt: today.AddDate(0, 0, -29)},
		'H': {Info: displaced, Sources: folder, CreatedAt: today.AddDate(0, 0, -31)},
		'p': {Info: displaced, Partial: true, CreatedAt: today},
		'o': {Info: Info{Reason: ReasonChange, ImageID: "older"}}, 'n': {Info: Info{Reason: ReasonChange, ImageID: "present"}},
		'x': {Info: Info{Reason: ReasonDisplaced, ImageID: "failed"}, Sources: volume(1, 1, "1")},
		'F': {Info: schedule, Sources: volume(9, 900, "1")}, 'f': {Info: schedule, Sources: volume(1, 10, "1")},
		'e': {Info: schedule, Sources: volume(0, 0, "1")},
		'r': {Info: schedule, Sources: volume(1, 10, "2")}, 'R': {Info: schedule, Sources: volume(9, 900, "2")},
		'L': {Info: schedule, Sources: []Source{{Target: "/data"}}, Files: 9, Bytes: 900},
		'i': {Info: Info{Reason: ReasonManual}, Sources: volume(0, 0, "3"), Imported: true},
	}
	for i, letter := range letters {
		m := kinds[letter]
		m.ID, m.Sequence = fmt.Sprintf("%c%d", letter, i), int64(i)
		list = append(list, m)
	}
	slices.Reverse(list)
	return list
}

func TestExpired(t *testing.T) {
	for _, c := range []struct {
		name, history string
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
		{name: "what a host folder held stays for 30 days", history: "Hhphhhh", want: "H0"},
		{name: "and longer, if no newer ones follow", history: "HHH"},
		{name: "a variable changes, and two applies fail", history: "oonnxnx", want: "o0"},
		{name: "the last copy that was not empty", history: "FFeee", keep: 2, want: "F0 e2"},
		{name: "the last copy of a volume that was lost", history: "FFrrr", keep: 1, want: "F0 r2 r3"},
		{name: "not once the data is back", history: "FeeF", keep: 1, want: "F0 e1 e2"},
	} {
		r := Retention{Now: today, Keep: c.keep, ImageID: "present", Spare: map[string]bool{c.spare: true}}
		if got := r.Expired(history(c.history)); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: %q expired, want %q", c.name, got, c.want)
		}
	}
}

func TestLosses(t *testing.T) {
	for letters, want := range map[string]string{
		"Fe": "[{/data F0 true false}]", "Fee": "[{/data F0 false false}]", "Fr": "[{/data F0 true false}]", "Le": "[{/data L0 true false}]",
		"Fs": "[{/data F0 true true}]", "": "[]", "ee": "[]", "exe": "[]", "Ff": "[]", "FR": "[]", "Lf": "[]", "Fi": "[]", "FeF": "[]",
	} {
		if got := fmt.Sprint(Losses(history(letters))); got != want {
			t.Errorf("after %q the losses are %s, want %s", letters, got, want)
		}
	}
}
