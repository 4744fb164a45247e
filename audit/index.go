package audit

import (
	"math/big"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// The index cuts the log into blocks, and keeps a bitmap for each term that occurs in a block. Any mix of
// filters costs a few look-ups a block, however rare its matches are. Keys begin with the block, so an
// append touches only the last pages, and retention drops a block by its prefix.
const (
	blockSize = 512
	maxTerm   = 128 // longer values share a bitmap; List checks each entry that the index offers

	bitmaps store.Bucket[*big.Int]  = "audit.index"
	latest  store.Bucket[time.Time] = "audit.latest" // by block, since the clock may go back
)

// terms are the filters of q as they appear in keys.
func terms(q api.AuditQuery) []string {
	var all []string
	for _, f := range [][2]string{{"o", q.Operation}, {"g", q.Agent}, {"c", q.Action}, {"r", q.Actor}} {
		if field, value := f[0], f[1]; value != "" {
			all = append(all, field+value[:min(len(value), maxTerm)])
		}
	}
	return all
}

func index(tx *store.Tx, e api.Entry) error {
	block := seqKey(e.Seq / blockSize)
	for _, term := range terms(api.AuditQuery{Operation: e.Operation, Agent: e.Agent, Action: e.Action, Actor: e.Actor}) {
		bits, found, err := bitmaps.Get(tx, block+term)
		if err != nil {
			return err
		}
		if !found {
			bits = new(big.Int)
		}
		if err := bitmaps.Put(tx, block+term, bits.SetBit(bits, int(e.Seq%blockSize), 1)); err != nil {
			return err
		}
	}
	newest, _, err := latest.Get(tx, block)
	if err != nil || newest.After(e.Time) {
		return err
	}
	return latest.Put(tx, block, e.Time)
}

// candidates returns the bitmap of a block's entries that may match q.
func candidates(tx *store.Tx, block uint64, q api.AuditQuery) (*big.Int, error) {
	key, none := seqKey(block), new(big.Int)
	if !q.Since.IsZero() {
		if newest, _, err := latest.Get(tx, key); err != nil || newest.Before(q.Since) {
			return none, err
		}
	}
	all := big.NewInt(-1) // every bit is set
	for _, term := range terms(q) {
		bits, found, err := bitmaps.Get(tx, key+term)
		if !found || all.And(all, bits).Sign() == 0 {
			return none, err
		}
	}
	return all, nil
}

func dropBlock(tx *store.Tx, block uint64) error {
	var keys []string
	err := bitmaps.Scan(tx, store.Range{Prefix: seqKey(block)}, func(key string, _ *big.Int) bool {
		keys = append(keys, key)
		return true
	})
	if err != nil {
		return err
	}
	for _, key := range keys {
		if err := bitmaps.Delete(tx, key); err != nil {
			return err
		}
	}
	return latest.Delete(tx, seqKey(block))
}
