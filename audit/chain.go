package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/gowebpki/jcs"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/store"
)

const (
	entries    store.Bucket[api.Entry]       = "audit.entries"
	rawEntries store.Bucket[json.RawMessage] = "audit.entries"
	chains     store.Bucket[chain]           = "audit.chain"

	chainKey = "chain"
)

// chain records both ends of the log. The entries that are kept are those after Base, up to Last.
type chain struct {
	Base    link `json:"base"` // the newest entry that retention has dropped
	Last    link `json:"last"`
	Dropped int  `json:"dropped,omitempty"` // entries dropped during an outage of the store, and not yet reported
}

// link is what an entry's successor depends on. The zero link precedes the first entry.
type link struct {
	Seq  uint64 `json:"seq"`
	Hash string `json:"hash"`
}

func (c chain) length() uint64 { return c.Last.Seq - c.Base.Seq }

func (l *Log) chain() (c chain, err error) {
	err = l.db.View(func(tx *store.Tx) error {
		c, _, err = chains.Get(tx, chainKey)
		return err
	})
	return c, err
}

// seqKey is the store's key for a number. The keys sort in the order of the numbers.
func seqKey(seq uint64) string { return fmt.Sprintf("%016x", seq) }

func hashOf(e api.Entry) (string, error) {
	raw, err := json.Marshal(e)
	if err != nil {
		return "", err
	}
	return hashRaw(raw, e.Hash)
}

// hashRaw returns the SHA-256 of an entry's RFC 8785 form, less its member "hash", whose value is given.
// It works on the JSON itself, so fields that this version does not know count too, and a repeated name is an error.
func hashRaw(raw []byte, hash string) (string, error) {
	canonical, err := jcs.Transform(raw)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(bytes.Replace(canonical, []byte(`,"hash":"`+hash+`"`), nil, 1))
	return hex.EncodeToString(sum[:]), nil
}
