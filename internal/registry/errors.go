package registry

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/drover/drover/internal/api"
)

// Cause is why a registry gave no answer.
type Cause string

// The causes.
const (
	Login       Cause = "login"        // it wants a login, or refused this one
	NotFound    Cause = "not_found"    // no such repository or tag
	NoPlatform  Cause = "no_platform"  // the tag is there, but not for this platform
	RateLimited Cause = "rate_limited" // 429
	Outage      Cause = "outage"       // it cannot be reached, is too slow, or answers 5xx
	Unusable    Cause = "unusable"     // its answer makes no sense, is too large, or cannot be trusted
)

// Error is a failure whose text is fit to show and to store: it holds no secret, and no body of a reply.
type Error struct {
	Cause      Cause
	RetryAfter time.Duration // how long the registry asked to be left alone, if it said

	message string
}

func (e *Error) Error() string { return e.message }

// Explains reports whether err is a registry's failure with that cause.
func (c Cause) Explains(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Cause == c
}

// busy is a 429 or a 5xx.
type busy struct {
	status int
	wait   time.Duration
}

func (b *busy) Error() string { return statusText(b.status) }

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

// retryAfter reads seconds or a date. It allows at most a day, so that one wrong header cannot end all checks.
func retryAfter(header string, now time.Time) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(header); err == nil {
		wait = at.Sub(now).Round(time.Second)
	}
	return min(max(wait, 0), 24*time.Hour)
}

// statusOf is the status with which a registry refused a request, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// explain puts a failure to ask about subject into plain words. ctx is the caller's own. Nil passes through.
func (r *Repository) explain(ctx context.Context, subject string, err error) error {
	if _, explained := errors.AsType[*Error](err); err == nil || explained {
		return err
	}
	if ctx.Err() != nil {
		return fmt.Errorf("drover stopped waiting for the registry %s: %w", r.host, context.Cause(ctx))
	}
	failure := func(cause Cause, format string, args ...any) *Error {
		return &Error{Cause: cause, message: "the registry " + r.host + " " + fmt.Sprintf(format, args...)}
	}
	if b, ok := errors.AsType[*busy](err); ok {
		when := "later"
		if b.wait > 0 {
			when = "in " + b.wait.String()
		}
		e := failure(Outage, "is out of service (%v); try again %s", b, when)
		if b.status == http.StatusTooManyRequests {
			e = failure(RateLimited, "is limiting requests (%v); try again %s", b, when)
		}
		e.RetryAfter = b.wait
		return e
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure(Unusable, "has a certificate that drover does not trust: %s", r.quote(untrusted.Err))
	}
	switch status := statusOf(err); status {
	case 0:
	case http.StatusUnauthorized, http.StatusForbidden: // many answer so for a name that does not exist
		what := "refused the login for"
		if r.login == (api.Login{}) {
			what = "wants a login for"
		}
		text := strings.Join(append([]string{subject}, r.warnings...), "; ")
		return failure(Login, "%s %s. Check the name, and run `docker login %s`", what, text, r.host)
	case http.StatusNotFound:
		return failure(NotFound, "does not have %s. Check the name", subject)
	default:
		return failure(Unusable, "answered %s for %s", statusText(status), subject)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return failure(Outage, "did not answer in time")
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return failure(Outage, "cannot be reached: %s", r.quote(network.Err))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return failure(Outage, "closed the connection before it had answered")
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = fmt.Errorf("its answer is larger than %d MiB", maxReply>>20)
	} else if request, ok := errors.AsType[*url.Error](err); ok { // its address may hold a token
		err = request.Err
	}
	return failure(Unusable, "cannot be asked about %s: %s", subject, r.quote(err))
}

// quote makes another's error safe to show. The library puts a reply's body after the first line.
func (r *Repository) quote(err error) string {
	text := err.Error()
	basic := base64.StdEncoding.EncodeToString([]byte(r.login.Username + ":" + r.login.Password))
	for _, secret := range []string{basic, r.login.Password, r.login.IdentityToken} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	text, _, _ = strings.Cut(text, "\n")
	return fmt.Sprintf("%.200s", strings.TrimSuffix(text, ":"))
}
