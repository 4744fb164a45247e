package plan

import "time"

const (
	// ShortestTry is how long an old release must stay up on data that was not rewound.
	ShortestTry = 5 * time.Second
	// UnwatchedAfter is how long a release may run beyond drover's last sight of it before its work counts as real.
	UnwatchedAfter = time.Minute
	// shortestWindow is the least time after a release's start in which its failure may lead to a rewind.
	shortestWindow = 10 * time.Minute
)

// Setback is a release's failure, as far as it bears on its data. A first start is none: it is never rewound.
type Setback struct {
	Worked    bool          // it was on probation, or worked unwatched; otherwise drover watched its gate
	After     time.Duration // since it started
	Probation time.Duration // as its spec sets it
	Alone     bool          // it is no member of a group
	Asked     bool          // its spec, or a person, asked for the checkpoint
	Outsiders bool          // something outside its group writes the same data
	Partial   bool          // a mount is left out of the checkpoint for its size
}

// Mount is one of a checkpoint's.
type Mount struct {
	Name            string
	HostFolder      bool // people and other programs may write there too
	KnownData       bool // a known image keeps its state there
	DatabaseChanged bool // a SQLite file in it differs from the checkpoint's
}

// Rewinds decides when drover rewinds by itself. A rewind loses whatever happened since the checkpoint, so the more may
// have happened, the later it is tried. It returns the mounts that the first try rewinds, and whether the rest may be
// rewound if the old release does not come up then.
func Rewinds(s Setback, mounts []Mount) (first []string, secondTry bool) {
	first = []string{}
	switch {
	case s.Outsiders:
		return first, false
	case s.Worked:
		return first, s.After <= max(s.Probation, shortestWindow)
	case s.Partial && !s.Alone:
		return first, true
	}
	for _, m := range mounts {
		if !m.HostFolder || !s.Alone || s.Asked || m.KnownData || m.DatabaseChanged {
			first = append(first, m.Name)
		}
	}
	return first, true
}
