package audit

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/drover/drover/internal/api"
)

const maxLine = 16 << 20

var errBroken = errors.New("the chain is broken")

// Verify checks the entries that were synced when it began, in constant memory. The store records both
// ends of the chain, so a cut end shows too. A broken chain is a result, not an error.
func (l *Log) Verify(ctx context.Context) (api.Verification, error) {
	head := l.Head()
	v := verifier{anchored: true}
	err := l.pages(ctx, head, func(p page) error {
		if p.rebased {
			v = verifier{anchored: true, prev: p.base}
		}
		for _, raw := range p.entries {
			if !v.check(raw) {
				return errBroken
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, errBroken) {
		return api.Verification{}, err
	}
	if err == nil && v.prev.Seq < head {
		v.fail(v.prev.Seq+1, "is missing: the log should run to entry %d", head)
	}
	return v.result(), nil
}

// VerifyExport checks what Export wrote, in constant memory. A broken chain is a result, not an error.
// An export cannot show that either end was cut off: compare the result's FirstSeq, LastSeq and Head.
func VerifyExport(r io.Reader) (api.Verification, error) {
	var v verifier
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 && !v.check(line) {
			v.Problem = fmt.Sprintf("line %d: %s", number, v.Problem)
			return v.result(), nil
		}
	}
	if err := lines.Err(); err != nil {
		return api.Verification{}, fmt.Errorf("read the export after %d entries: %w", v.Checked, err)
	}
	if v.Checked == 0 { // a server's log holds at least its first token
		v.Problem = "it holds no entry, which is what a failed `drover audit export` leaves; export again"
	}
	return v.result(), nil
}

// verifier follows a chain up to its first bad entry.
type verifier struct {
	api.Verification
	prev     link
	anchored bool // prev is known; an export may begin anywhere
}

func (v *verifier) check(raw []byte) (good bool) {
	var e struct {
		link
		Prev string `json:"prev"`
	}
	if json.Unmarshal(raw, &e) != nil || e.Seq == 0 {
		if !v.anchored {
			v.Problem = "this is not an audit entry; `drover audit export` writes what can be verified"
			return false
		}
		return v.fail(v.prev.Seq+1, "cannot be read: it is cut short, or not an audit entry")
	}
	if !v.anchored && e.Seq > 1 {
		v.prev = link{e.Seq - 1, e.Prev}
	}
	hash, err := hashRaw(raw, e.Hash)
	switch {
	case e.Seq != v.prev.Seq+1:
		return v.fail(v.prev.Seq+1, "is missing or out of order: entry %d stands in its place", e.Seq)
	case err != nil || hash != e.Hash:
		return v.fail(e.Seq, "was changed: it does not match its hash")
	case e.Prev != v.prev.Hash:
		return v.fail(e.Seq, "does not follow the entry before it: one of the two was replaced")
	}
	if v.Checked == 0 {
		v.FirstSeq = e.Seq
	}
	v.Checked++
	v.LastSeq, v.Head = e.Seq, e.Hash
	v.prev, v.anchored = e.link, true
	return true
}

func (v *verifier) fail(seq uint64, format string, args ...any) (good bool) {
	v.BadSeq, v.Problem = seq, fmt.Sprintf("entry %d ", seq)+fmt.Sprintf(format, args...)
	return false
}

func (v *verifier) result() api.Verification {
	v.OK = v.Problem == ""
	return v.Verification
}
