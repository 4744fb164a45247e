package audit

import (
	"cmp"
	"math/big"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

// The index cuts the log into blocks of entries. A term is one filter with its value, such as the agent "scout". For
// each term that occurs in a block, a bitmap says which of the block's entries have it. So any mix of filters costs a
// few look-ups for each block, however rare its matches are.
//
// Consecutive blocks form a shelf. A term's bitmaps for one shelf have adjacent keys, so a search reads few pages,
// and retention can delete a whole shelf by the prefix of its keys.
const (
	blockSize = 512 // entries
	shelfSize = 32  // blocks
	maxTerm   = 128 // longer values share a bitmap; List checks each entry that the index offers

	bitmaps store.Bucket[[]byte]    = "audit.index"
	latest  store.Bucket[time.Time] = "audit.latest" // each block's latest time, which is not always its last entry's: the clock may go back
)

func bitmapKey(block uint64, term string) string {
	return seqKey(block/shelfSize) + term + string(rune('0'+block%shelfSize))
}

func bitmap(tx *store.Tx, block uint64, term string) (*big.Int, error) {
	stored, _, err := bitmaps.Get(tx, bitmapKey(block, term))
	return new(big.Int).SetBytes(stored), err
}

// terms returns the filters of q as they appear in keys: a letter for the field, then the value.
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
	block := e.Seq / blockSize
	for _, term := range terms(api.AuditQuery{Operation: e.Operation, Agent: e.Agent, Action: e.Action, Actor: e.Actor}) {
		bits, err := bitmap(tx, block, term)
		if err != nil {
			return err
		}
		if err := bitmaps.Put(tx, bitmapKey(block, term), bits.SetBit(bits, int(e.Seq%blockSize), 1).Bytes()); err != nil {
			return err
		}
	}
	newest, _, err := latest.Get(tx, seqKey(block))
	if err != nil || newest.After(e.Time) {
		return err
	}
	return latest.Put(tx, seqKey(block), e.Time)
}

// candidates returns the bitmap of a block's entries that may have all the terms, and be no older than since.
func candidates(tx *store.Tx, block uint64, terms []string, since time.Time) (*big.Int, error) {
	all := big.NewInt(-1) // every bit is set
	for _, term := range terms {
		bits, err := bitmap(tx, block, term)
		if err != nil || all.And(all, bits).Sign() == 0 {
			return new(big.Int), err
		}
	}
	if !since.IsZero() {
		if newest, _, err := latest.Get(tx, seqKey(block)); err != nil || newest.Before(since) {
			return new(big.Int), err
		}
	}
	return all, nil
}

// unindex deletes a block's time, or a shelf's bitmaps, when retention drops seq and that was its last entry.
func unindex(tx *store.Tx, seq uint64) (err error) {
	if (seq+1)%blockSize != 0 {
		return nil
	}
	block := seq / blockSize
	if err = latest.Delete(tx, seqKey(block)); err != nil || (block+1)%shelfSize != 0 {
		return err
	}
	scanErr := bitmaps.Scan(tx, store.Range{Prefix: seqKey(block / shelfSize)}, func(key string, _ []byte) bool {
		err = bitmaps.Delete(tx, key)
		return err == nil
	})
	return cmp.Or(scanErr, err)
}
