package checkpoints

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/drover/drover/internal/worker/tree"
)

// pathsInNote is how many paths a note names.
const pathsInNote = 20

// notesOn returns a line on each thing that a person should know of a restore, or of its dry run.
func notesOn(r tree.RestoreResult, dryRun bool) (notes []string) {
	for _, missing := range r.Missing {
		notes = append(notes, fmt.Sprintf("%s was left out: its source, %s, is gone or no longer mounted", missing.Target, missing.Name))
	}
	name := func(text string, paths tree.Paths) {
		if paths.Count > 0 {
			notes = append(notes, text+": "+ListOf(paths))
		}
	}
	if dryRun {
		name("these files would be deleted, and kept in a displaced checkpoint", r.Deleted)
		name("these files would be rewound", rewound(r.Changes))
		name("these are excluded, and would get their earlier owner back", r.ExcludedReowned)
	} else {
		name("these are excluded, and got their earlier owner back", r.ExcludedReowned)
		name("these were left as they are, because another program was writing them", r.Busy)
	}
	name("these were there when the checkpoint was taken and are gone, but it cannot bring them back, because they are excluded", r.ExcludedGone)
	name("these are excluded, and fewer users may read them than when the checkpoint was taken", r.ExcludedClosed)
	if r.Blocked > 0 {
		notes = append(notes, fmt.Sprintf("%d files did not come back, since folders of those names hold something that is excluded", r.Blocked))
	}
	if len(r.Partial) > 0 {
		notes = append(notes, "it also replaced files that no checkpoint held yet; they are in the checkpoint "+strings.Join(r.Partial, " and "))
	}
	if r.Lost > 0 {
		notes = append(notes, fmt.Sprintf("%d of the files that the new container wrote could not be kept, for lack of room", r.Lost))
	}
	return notes
}

// rewound returns the files that a restore brings back or rewrites.
func rewound(changes tree.Changes) tree.Paths {
	paths := tree.Paths{Count: changes.Added + changes.Modified}
	for _, c := range changes.List {
		switch {
		case c.Action == tree.Removed:
		case c.Kind == tree.KindFolder:
			paths.Count--
		default:
			paths.List = append(paths.List, c.Path)
		}
	}
	return paths
}

// ListOf names some paths, on one line whatever they hold.
func ListOf(paths tree.Paths) string {
	var shown []string
	for _, path := range paths.List[:min(len(paths.List), pathsInNote)] {
		if !utf8.ValidString(path) || strings.ContainsFunc(path, func(r rune) bool { return r == ',' || !unicode.IsPrint(r) }) {
			path = strconv.Quote(path)
		}
		shown = append(shown, path)
	}
	if more := paths.Count - int64(len(shown)); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}
