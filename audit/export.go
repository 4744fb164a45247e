package audit

import (
	"bufio"
	"context"
	"encoding/json"
	"io"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const pageSize = 500

// Export writes the entries that were synced when it began, as JSON Lines, in constant memory.
// It fails rather than leave a gap if retention overtakes it.
func (l *Log) Export(ctx context.Context, w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	begun := false
	err := l.pages(ctx, l.Head(), func(p page) error {
		if p.rebased && begun {
			return api.Errorf(api.Expired, "entries were dropped by retention during the export; export again, or raise --keep-audit")
		}
		begun = true
		for _, raw := range p.entries {
			if _, err := out.Write(append(raw, '\n')); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// page is a run of stored entries.
type page struct {
	entries []json.RawMessage
	rebased bool // retention dropped entries between the previous page and this one, which follows base
	base    link
}

// pages visits the entries up to head. Each page is read in a snapshot of its own, which is closed
// before the visit, so a slow reader holds up no writer.
func (l *Log) pages(ctx context.Context, head uint64, visit func(page) error) error {
	for after := uint64(0); after < head; {
		if err := ctx.Err(); err != nil {
			return err
		}
		var p page
		err := l.db.View(func(tx *store.Tx) error {
			c, _, err := chains.Get(tx, chainKey)
			if err != nil {
				return err
			}
			if c.Base.Seq > after {
				p.rebased, p.base, after = true, c.Base, c.Base.Seq
			}
			from := seqKey(after)
			after = min(after+pageSize, head)
			to := seqKey(after)
			return rawEntries.Scan(tx, store.Range{After: from}, func(key string, raw json.RawMessage) bool {
				if key <= to {
					p.entries = append(p.entries, raw)
				}
				return key < to
			})
		})
		if err != nil {
			return err
		}
		if err := visit(p); err != nil {
			return err
		}
	}
	return nil
}
