package locks_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/storetest"
)

// cycle takes a key and gives it back: two synced operations.
type cycle func(key string) error

func (r *rig) cycle(key string) error {
	lease, err := r.Acquire(context.Background(), operator, api.AcquireRequest{Key: key})
	if err != nil {
		return err
	}
	return errorOf(r.Release(operator, api.ReleaseRequest{Key: key, Token: lease.Token}))
}

// plainCycle is the least that a lock on bbolt can do: one Update to put a record, and one to delete it.
func plainCycle(b *testing.B) cycle {
	db, err := bolt.Open(storetest.Path(b), 0o600, nil)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = db.Close() })
	name, value := []byte("leases"), make([]byte, 200)
	return func(key string) error {
		return errors.Join(db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists(name)
			if err != nil {
				return err
			}
			return bucket.Put([]byte(key), value)
		}), db.Update(func(tx *bolt.Tx) error { return tx.Bucket(name).Delete([]byte(key)) }))
	}
}

// rates runs two contenders in alternating rounds, so that a noisy machine treats them alike, and returns
// their operations a second. The holders' keys are spread evenly among that many others.
func rates(b *testing.B, holders int, contenders [2]cycle, others [2]int) (perSecond [2]float64) {
	const round = 50 * time.Millisecond
	var operations [2]atomic.Int64
	var took [2]time.Duration
	for b.Loop() {
		for i, contender := range contenders {
			var all sync.WaitGroup
			began := time.Now()
			for holder := range holders {
				key := fmt.Sprint(spreadKey(holder*others[i]/holders), "/", holder)
				all.Go(func() {
					for time.Since(began) < round {
						if err := contender(key); err != nil {
							b.Error(err)
						}
						operations[i].Add(2)
					}
				})
			}
			all.Wait()
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(0, "ns/op") // an iteration is a fixed time
	return [2]float64{float64(operations[0].Load()) / took[0].Seconds(), float64(operations[1].Load()) / took[1].Seconds()}
}

// BenchmarkHolders compares leases with a plain bbolt Update loop.
// The goals for "x-plain" are at least 0.8 with one holder, and 10 with 64.
func BenchmarkHolders(b *testing.B) {
	for _, holders := range []int{1, 64} {
		b.Run(fmt.Sprint(holders), func(b *testing.B) {
			rate := rates(b, holders, [2]cycle{newRig(b).cycle, plainCycle(b)}, [2]int{})
			b.ReportMetric(rate[0], "ops/s")
			b.ReportMetric(rate[0]/rate[1], "x-plain")
		})
	}
}

// BenchmarkLiveLeases compares an operation among 100,000 live leases with one among 100.
// The goal for "x-cost" is at most 2.
func BenchmarkLiveLeases(b *testing.B) {
	few, many, live := newRig(b), newRig(b), [2]int{100, api.MaxLeases - 64}
	few.fill(live[0])
	many.fill(live[1])
	for _, holders := range []int{1, 64} {
		b.Run(fmt.Sprint(holders), func(b *testing.B) {
			rate := rates(b, holders, [2]cycle{few.cycle, many.cycle}, live)
			b.ReportMetric(rate[1], "ops/s")
			b.ReportMetric(rate[0]/rate[1], "x-cost")
		})
	}
}
