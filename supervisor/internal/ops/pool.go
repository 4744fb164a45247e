package ops

import (
	"cmp"
	"maps"
	"slices"

	"github.com/drover/drover/internal/server/share"
)

// pool counts how much of a limited resource each sender uses. A sender is an agent's name, or empty for anyone else.
type pool struct {
	used     int
	byAgents int
	bySender map[string]int // agents only
}

func (p *pool) add(sender string, n int) {
	p.used += n
	if sender == "" {
		return
	}
	if p.bySender == nil {
		p.bySender = map[string]int{}
	}
	p.byAgents += n
	p.bySender[sender] += n
	if p.bySender[sender] == 0 {
		delete(p.bySender, sender)
	}
}

// withinShare reports whether the sender may take one more of a pool of that size, if there is room at all.
func (p *pool) withinShare(size int, sender string) bool {
	return sender == "" || share.Allows(size, p.used+1, p.bySender[sender]+1)
}

// overShare is for a pool that makes room by dropping its oldest entries. If the sender has gone past the agents'
// share, it returns the agent that uses the most, whose entries go first. Otherwise it returns "".
func (p *pool) overShare(size int, sender string) string {
	if sender == "" || share.Allows(size, p.byAgents, p.bySender[sender]) {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(p.bySender)), func(a, b string) int { return cmp.Compare(p.bySender[a], p.bySender[b]) })
}
