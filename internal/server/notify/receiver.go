package notify

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/internal/api"
)

const sendTimeout = 15 * time.Second

// notice is one notification.
type notice struct {
	api.Entry
	givenUp  int         // how many just before it may not have arrived
	changes  []string    // of a run: its agents, with their versions
	printed  string      // the line that explains a failure, with its agent's name
	firstTry *api.Entry  // of a second try: the entry that was not sent, because it waited for this one
	report   *api.Report // if it is one, and could be made
}

// text is the notice as a service shows it. Its link begins with base.
func (n notice) text(service, base string) string {
	if n.Action == api.ActionReport {
		return reportText(n.report, service, base) + givenUpNote(n.givenUp)
	}
	text := sentence(withCause(n.Entry, n.firstTry), service, base, n.changes...)
	if n.printed != "" {
		text += "\n" + quote(n.printed, service)
	}
	return text + givenUpNote(n.givenUp)
}

type sender func(context.Context, notice) error

// receiver is one notification URL. The URL is a secret: only its sender knows it.
type receiver struct {
	name   string
	key    string
	start  uint64      // the stored cursor
	unsent []api.Entry // and the entries that waited behind it
	send   sender
	// safeToRepeat reports whether a send that failed with that error may be tried for as long as it takes.
	safeToRepeat func(error) bool

	mu     sync.Mutex
	health api.Health
}

func newReceiver(place int, address, base string) (*receiver, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme == "" {
		return nil, api.Invalidf("--notify", "number %d is not a URL: write https://… for a webhook, or a shoutrrr URL such as ntfy://…", place)
	}
	r := &receiver{
		name:   fmt.Sprintf("%d (%s)", place, u.Scheme),
		key:    fmt.Sprintf("%x", sha256.Sum256([]byte(address))),
		health: api.Health{OK: true},
	}
	if u.Scheme == "http" || u.Scheme == "https" {
		r.send, err = webhook(u)
		r.safeToRepeat = mayYetAccept
	} else {
		r.send, r.safeToRepeat, err = service(address, u, base)
	}
	if err != nil {
		return nil, api.Invalidf("--notify", "number %d %v", place, err)
	}
	return r, nil
}

func (r *receiver) status() api.Receiver {
	r.mu.Lock()
	defer r.mu.Unlock()
	return api.Receiver{Name: r.name, Health: r.health}
}

// attempt sends once, and logs only when the receiver's health changes.
func (r *receiver) attempt(ctx context.Context, n notice, log zerolog.Logger) error {
	timed, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err := r.send(timed, n)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		if !r.health.OK {
			log.Info().Str("receiver", r.name).Msg("notifications are delivered again")
		}
		r.health = api.Health{OK: true}
	case ctx.Err() != nil: // not the receiver's fault
	case r.health.OK:
		r.health = api.Health{Error: cause(err), Since: new(time.Now().UTC())}
		log.Warn().Str("receiver", r.name).Str("cause", r.health.Error).Msg("a notification was not delivered")
	default:
		r.health.Error = cause(err)
	}
	return err
}

// cause describes a failure by its type alone, since an error's text tends to quote the URL.
func cause(err error) string {
	if status, ok := errors.AsType[statusError](err); ok {
		return status.Error()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name cannot be resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its TLS certificate is not trusted"
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "it did not answer in time"
	}
	return "it did not accept the notification: check its URL, then run `drover notify test`"
}
