package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/store"
)

// echoAddress is the variable that makes this program the bare Echo server, so that it gets a process
// of its own like the other contenders.
const echoAddress = "BENCH_ECHO_ADDRESS"

func (b *bench) startEcho(ctx context.Context) (*server, error) {
	s, err := b.newServer()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := b.command(ctx, self)
	cmd.Env = append(cmd.Env, echoAddress+"="+s.address)
	return s, s.start(cmd, s.listens)
}

func connectEcho(_ context.Context, address string) (cycle, error) {
	c, err := client.New("http://"+address, "")
	return httpCycle(c), err
}

// serveEcho is the ceiling for drover's leases: the same requests, framework and store, with no
// authentication, limits, fences, expiry or waiters.
func serveEcho(ctx context.Context, address string) (err error) {
	debug.SetGCPercent(400) // as drover does while its heap is small
	db, err := store.Open("echo.db", store.Options{Log: zerolog.Nop()})
	if err != nil {
		return err
	}
	defer also(&err, db.Close)
	const leases store.Bucket[api.Lease] = "leases"

	e := echo.New()
	e.POST(api.Prefix+"/locks/acquire", handle(db, func(tx *store.Tx, req api.AcquireRequest) (api.Lease, error) {
		if _, held, err := leases.Get(tx, req.Key); held || err != nil {
			return api.Lease{}, errors.Join(errRefused, err)
		}
		lease := api.Lease{Key: req.Key, Token: rand.Text(), ExpiresAt: time.Now().Add(time.Duration(req.TTL))}
		return lease, leases.Put(tx, req.Key, lease)
	}))
	e.POST(api.Prefix+"/locks/release", handle(db, func(tx *store.Tx, req api.ReleaseRequest) (api.Released, error) {
		if lease, _, err := leases.Get(tx, req.Key); lease.Token != req.Token || err != nil {
			return api.Released{}, err
		}
		return api.Released{Released: true}, leases.Delete(tx, req.Key)
	}))
	context.AfterFunc(ctx, func() { _ = e.Close() })
	if err := e.Start(address); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func handle[Request, Reply any](db *store.DB, change func(*store.Tx, Request) (Reply, error)) echo.HandlerFunc {
	return func(c echo.Context) error {
		var req Request
		var reply Reply
		if err := c.Bind(&req); err != nil {
			return err
		}
		if err := db.Update(func(tx *store.Tx) (err error) {
			reply, err = change(tx, req)
			return err
		}); err != nil {
			return err
		}
		return c.JSON(http.StatusOK, reply)
	}
}
