package audit

import (
	"context"

	"github.com/drover/drover/store"
)

// trim drops the oldest entries beyond Keep, up to limit. It moves the chain's base up with them, so that
// the oldest entry that is left can still be verified. The caller stores c.
func (l *Log) trim(tx *store.Tx, c *chain, limit int) error {
	for ; limit > 0 && c.length() > l.keep; limit-- {
		seq := c.Base.Seq + 1
		oldest, _, err := entries.Get(tx, seqKey(seq))
		if err != nil {
			return err
		}
		if err := entries.Delete(tx, seqKey(seq)); err != nil {
			return err
		}
		if err := unindex(tx, seq); err != nil {
			return err
		}
		c.Base = link{seq, oldest.Hash}
	}
	return nil
}

// shrink drops the surplus after Keep was lowered, in steps small enough not to hold up other writers.
func (l *Log) shrink(ctx context.Context) {
	for more := true; more && ctx.Err() == nil; {
		healthChanged := l.db.Changed()
		err := l.db.Update(func(tx *store.Tx) error {
			c, _, err := chains.Get(tx, chainKey)
			if err != nil {
				return err
			}
			if err := l.trim(tx, &c, pageSize); err != nil {
				return err
			}
			more = c.length() > l.keep
			return chains.Put(tx, chainKey, c)
		})
		if err != nil {
			l.log.Warn().Err(err).Msg("old audit entries cannot be dropped yet")
			more = true
			select {
			case <-healthChanged:
			case <-ctx.Done():
			}
		}
	}
}
