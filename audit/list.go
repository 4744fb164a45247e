package audit

import (
	"math/big"
	"strconv"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// List returns one page of the synced entries that match q: 100 unless q says otherwise, and at most 1,000.
func (l *Log) List(q api.AuditQuery) (api.List[api.Entry], error) {
	limit := min(q.Limit, api.MaxPage)
	if limit <= 0 {
		limit = api.DefaultPage
	}
	page := api.List[api.Entry]{Items: []api.Entry{}}
	head := l.Head()
	err := l.db.View(func(tx *store.Tx) error {
		return search(tx, q, head, func(e api.Entry) bool {
			if len(page.Items) == limit {
				page.Next = strconv.FormatUint(page.Items[limit-1].Seq, 10)
				return false
			}
			page.Items = append(page.Items, e)
			return true
		})
	})
	return page, err
}

// search visits the entries up to head that match q, in q's order.
func search(tx *store.Tx, q api.AuditQuery, head uint64, visit func(api.Entry) (more bool)) error {
	c, _, err := chains.Get(tx, chainKey)
	if err != nil {
		return err
	}
	seq := max(q.After, c.Base.Seq) + 1
	if q.Descending {
		seq = min(q.After-1, head) // an After of zero wraps round, and so begins at the head
	}
	var bits *big.Int
	wanted := terms(q)
	for block := uint64(0); c.Base.Seq < seq && seq <= head; {
		if bits == nil || block != seq/blockSize {
			block = seq / blockSize
			if bits, err = candidates(tx, block, wanted, q.Since); err != nil {
				return err
			}
		}
		if bits.Bit(int(seq%blockSize)) == 1 {
			e, found, err := entries.Get(tx, seqKey(seq))
			if err != nil || found && matches(e, q) && !visit(e) {
				return err
			}
		}
		switch empty := bits.Sign() == 0; {
		case empty && q.Descending:
			seq = block*blockSize - 1
		case empty:
			seq = (block + 1) * blockSize
		case q.Descending:
			seq--
		default:
			seq++
		}
	}
	return nil
}

func matches(e api.Entry, q api.AuditQuery) bool {
	is := func(value, want string) bool { return want == "" || value == want }
	return is(e.Agent, q.Agent) && is(e.Action, q.Action) && is(e.Actor, q.Actor) &&
		is(e.Operation, q.Operation) && !e.Time.Before(q.Since)
}
