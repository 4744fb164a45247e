package store_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/internal/test/storetest"
	"github.com/drover/drover/store"
)

func TestScansAgreeWithAMapAcrossStoredHeldAndUndoneWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(least int) string {
		letters := make([]byte, least+random.IntN(4-least))
		for i := range letters {
			letters[i] = "ab:\xff"[random.IntN(4)]
		}
		return string(letters)
	}
	compare := func(tx *store.Tx, model map[string]string) error {
		r := store.Range{Prefix: word(0), After: word(0)}
		var got, want []string
		for _, key := range slices.Sorted(maps.Keys(model)) {
			if strings.HasPrefix(key, r.Prefix) && key > r.After {
				want = append(want, key+"="+model[key])
			}
		}
		limit := 1 + random.IntN(50)
		err := things.Scan(tx, r, func(key, value string) bool {
			got = append(got, key+"="+value)
			return len(got) < limit
		})
		if want = want[:min(limit, len(want))]; !slices.Equal(got, want) {
			t.Errorf("%#v gave %.12q, want %.12q", r, got, want)
		}
		return err
	}

	var broken atomic.Bool
	db := open(t, storetest.Path(t), store.Options{Commit: func(commit func() error) error {
		if broken.Load() {
			return errMine
		}
		return commit()
	}})
	model := map[string]string{}
	for step := 0; step < 400 && !t.Failed(); step++ {
		broken.Store(step%20 >= 10)
		next := maps.Clone(model)
		_, err := db.UpdateOrHold(func(tx *store.Tx) (err error) {
			for range 5 {
				if key := word(1); random.IntN(3) == 0 {
					delete(next, key)
					err = errors.Join(err, things.Delete(tx, key))
				} else {
					next[key] = fmt.Sprintf("%-200d", step) // long enough to span pages
					err = errors.Join(err, things.Put(tx, key, next[key]))
				}
				err = errors.Join(err, store.Bucket[int]("other").Put(tx, word(1), 1), compare(tx, next))
			}
			if err == nil && step%7 == 0 {
				return errMine
			}
			return err
		})
		if !errors.Is(err, errMine) {
			must(t, err)
			model = next
		}
		must(t, db.View(func(tx *store.Tx) error { return compare(tx, model) }))
	}
	wantThings(t, db, model)
}

func TestAScanMayDeleteWhatItVisits(t *testing.T) {
	db := storetest.Open(t)
	fill := func(tx *store.Tx, from int) (err error) {
		for i := from; i < 200; i += 2 {
			err = errors.Join(err, things.Put(tx, fmt.Sprint(i), "x"))
		}
		return err
	}
	must(t, db.Update(func(tx *store.Tx) error { return fill(tx, 0) }))
	must(t, db.Update(func(tx *store.Tx) error {
		return errors.Join(fill(tx, 1), things.Scan(tx, store.Range{}, func(key, _ string) bool { return things.Delete(tx, key) == nil }))
	}))
	wantThings(t, db, nil)
}
