package notify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// maxHung bounds the sends that were given up on but still run: shoutrrr's cannot be cancelled.
const maxHung = 8

// service sends a sentence through shoutrrr.
func service(address string, u *url.URL, base string) (sender, error) {
	var services router.ServiceRouter
	name, _, _ := strings.Cut(u.Scheme, "+")
	if _, err := services.NewService(name); err != nil {
		return nil, errors.New("names no service that shoutrrr knows: check its scheme")
	}
	// Matrix signs in while it reads its URL, and a server that is down must not stop a boot.
	if name != "matrix" {
		if err := catchPanic(func() error { _, err := services.Locate(address); return err }); err != nil {
			return nil, fmt.Errorf("is not a valid %s URL: shoutrrr's manual gives its form", name)
		}
	}
	slots := make(chan struct{}, maxHung)
	return func(ctx context.Context, n notice) error {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		done := make(chan error, 1)
		go func() {
			defer func() { <-slots }()
			done <- catchPanic(func() error {
				target, err := services.Locate(address) // a service is not safe for two sends at once
				if err != nil {
					return err
				}
				return target.Send(sentence(n.Entry, name, base, n.changes...)+givenUpNote(n.givenUp), plainMode(name))
			})
		}()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, nil
}

// neverConnected reports whether a service could not be reached at all. Any other error of shoutrrr's may mean
// that some of a URL's rooms or addresses got the message, and they would get each repeat too.
func neverConnected(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// plainMode overrides a URL that asks its service to read the text as markup.
func plainMode(service string) *types.Params {
	switch service {
	case "telegram":
		return &types.Params{"parsemode": "None"}
	case "smtp":
		return &types.Params{"usehtml": "No"}
	}
	return &types.Params{}
}

// catchPanic turns the panic of a service, on an odd URL or reply, into an error.
func catchPanic(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the service panicked")
		}
	}()
	return call()
}
