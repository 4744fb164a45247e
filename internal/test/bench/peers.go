package main

import (
	"context"
	"crypto/rand"
	"net"

	"github.com/gomodule/redigo/redis"
	etcd "go.etcd.io/etcd/client/v3"
)

// peers are the other ways to a lock. Each syncs before it answers. A connection lasts until its context ends.
var peers = []struct {
	name    string
	start   func(*bench, context.Context) (*server, error)
	connect func(ctx context.Context, address string) (cycle, error)
}{
	{"etcd", (*bench).startEtcd, connectEtcd},
	{"Redis, appendfsync always", (*bench).startRedis, connectRedis},
	{"bare Echo handler, same store", (*bench).startEcho, connectEcho},
}

func (b *bench) startEtcd(ctx context.Context) (*server, error) {
	s, err := b.newServer()
	if err != nil {
		return nil, err
	}
	peer, err := freeAddress()
	if err != nil {
		return nil, err
	}
	url, peerURL := "http://"+s.address, "http://"+peer
	return s, s.start(b.command(ctx, b.etcd, "--data-dir", s.dir+"/data",
		"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peerURL,
		"--initial-advertise-peer-urls", peerURL, "--initial-cluster", "default="+peerURL), s.listens)
}

// connectEtcd uses etcd's own gRPC client at its cheapest: one transaction for each operation, and
// one lease for all keys.
func connectEtcd(ctx context.Context, address string) (cycle, error) {
	c, err := etcd.New(etcd.Config{Endpoints: []string{address}, Context: ctx})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = c.Close() })
	lease, err := c.Grant(ctx, 24*60*60)
	if err != nil {
		return nil, err
	}
	commit := func(txn etcd.Txn) error {
		reply, err := txn.Commit()
		if err == nil && !reply.Succeeded {
			return errRefused
		}
		return err
	}
	return func(ctx context.Context, key string) error {
		token := rand.Text()
		free := etcd.Compare(etcd.CreateRevision(key), "=", 0)
		if err := commit(c.Txn(ctx).If(free).Then(etcd.OpPut(key, token, etcd.WithLease(lease.ID)))); err != nil {
			return err
		}
		return commit(c.Txn(ctx).If(etcd.Compare(etcd.Value(key), "=", token)).Then(etcd.OpDelete(key)))
	}, nil
}

func (b *bench) startRedis(ctx context.Context) (*server, error) {
	s, err := b.newServer()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(s.address)
	if err != nil {
		return nil, err
	}
	return s, s.start(b.command(ctx, b.redis, "--bind", host, "--port", port, "--dir", s.dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "always"), s.listens)
}

// connectRedis takes a lock with SET NX, and releases it with a script that compares the token.
func connectRedis(ctx context.Context, address string) (cycle, error) {
	pool := &redis.Pool{MaxIdle: 64, Dial: func() (redis.Conn, error) { return redis.Dial("tcp", address) }}
	context.AfterFunc(ctx, func() { _ = pool.Close() })
	release := redis.NewScript(1, `return redis.call("GET", KEYS[1]) == ARGV[1] and redis.call("DEL", KEYS[1]) or 0`)
	return func(_ context.Context, key string) (err error) {
		conn, token := pool.Get(), rand.Text()
		defer also(&err, conn.Close)
		if _, err := redis.String(conn.Do("SET", key, token, "NX", "PX", leaseTTL.Milliseconds())); err != nil {
			return err
		}
		released, err := redis.Bool(release.Do(conn, key, token))
		if err == nil && !released {
			return errRefused
		}
		return err
	}, nil
}
