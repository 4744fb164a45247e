package audit

import (
	"errors"
	"sort"
	"time"

	"github.com/drover/drover/store"
)

// Shared compares the logs in two copies of one store. It reports whether other went on from a's last entry. If it
// did not, because it is older or took another course after a restore, until is the time of their last common entry.
func Shared(a, other *store.Tx) (continues bool, until time.Time, err error) {
	ours, _, err := chains.Get(a, chainKey)
	theirs, _, otherErr := chains.Get(other, chainKey)
	if err = errors.Join(err, otherErr); err != nil || theirs.Base.Seq >= ours.Last.Seq {
		return err == nil, until, err
	}
	base, last := max(ours.Base.Seq, theirs.Base.Seq), min(ours.Last.Seq, theirs.Last.Seq)
	common := sort.Search(int(max(last, base)-base), func(i int) bool {
		mine, _, myErr := entries.Get(a, seqKey(base+1+uint64(i)))
		its, _, itsErr := entries.Get(other, seqKey(base+1+uint64(i)))
		if err = errors.Join(err, myErr, itsErr); mine.Hash != its.Hash {
			return true
		}
		until = mine.Time // the search only moves on from an entry that is common
		return false
	})
	return base+uint64(common) == ours.Last.Seq && common > 0, until, err
}
