package notify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/telegram"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// maxHung bounds the sends that were given up on but still run: shoutrrr's cannot be cancelled.
const maxHung = 8

var (
	errPanicked = errors.New("the service panicked")
	// failedRequest is the text of a *url.Error, which is all that some services keep of one.
	failedRequest = regexp.MustCompile(`: [A-Z][a-z]+ "https?://`)
)

// service returns the sender of a shoutrrr URL, and says which of its failures are safe to repeat.
func service(address string, u *url.URL, base string) (sender, func(error) bool, error) {
	var services router.ServiceRouter
	name, _, _ := strings.Cut(u.Scheme, "+")
	target, err := services.NewService(name)
	if err != nil {
		return nil, nil, errors.New("names no service that shoutrrr knows: check its scheme")
	}
	// Matrix signs in while it reads its URL, and a server that is down must not stop a boot.
	if name != "matrix" {
		if catchPanic(func() (err error) { target, err = services.Locate(address); return err }) != nil {
			return nil, nil, fmt.Errorf("is not a valid %s URL: shoutrrr's manual gives its form", name)
		}
	}
	if bot, ok := target.(*telegram.Service); ok {
		return (&telegramBot{config: bot.Config, base: base}).send, telegramMayYetAccept, nil
	}
	safeToRepeat := unanswered
	switch name {
	case "smtp": // a connection may also break after the mail was accepted
		safeToRepeat = neverConnected
	case "zulip": // it panics if there is no answer
		safeToRepeat = func(err error) bool { return unanswered(err) || errors.Is(err, errPanicked) }
	}
	return throughShoutrrr(name, address, base), safeToRepeat, nil
}

// locate keeps the cause of a Matrix sign-in that fails, which shoutrrr's router drops.
func locate(name, address string) (types.Service, error) {
	if u, err := url.Parse(address); err == nil && name == "matrix" {
		target := &matrix.Service{}
		return target, target.Initialize(u, nil)
	}
	return new(router.ServiceRouter).Locate(address)
}

func throughShoutrrr(name, address, base string) sender {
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
				target, err := locate(name, address) // a service is not safe for two sends at once
				if err != nil {
					return err
				}
				return target.Send(n.text(name, base), plainMode(name))
			})
		}()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// unanswered reports whether a service could not be reached, or was silent. An answer that is an error may mean that
// some of a URL's rooms or addresses got the message, and they would get each repeat too.
func unanswered(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || failedRequest.MatchString(err.Error())
}

func neverConnected(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// plainMode overrides a URL that asks its service to read the text as markup.
func plainMode(service string) *types.Params {
	if service == "smtp" {
		return &types.Params{"usehtml": "No"}
	}
	return &types.Params{}
}

// catchPanic turns the panic of a service, on an odd URL or reply, into an error.
func catchPanic(call func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errPanicked
		}
	}()
	return call()
}
