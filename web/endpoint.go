package web

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/drover/drover/internal/api"
)

// endpoint is a handler with the shapes that it takes and gives. The functions below make one from
// a typed handler, so the OpenAPI document cannot differ from the code.
type endpoint struct {
	serve    func(*request) error
	params   []string // of the query, other than wait
	maxBody  int64    // zero for api.MaxBody
	body     reflect.Type
	upload   string       // the media type of a body that is not JSON
	reply    reflect.Type // of a JSON reply
	media    string       // of a stream
	statuses []int        // of success
}

// none is the body of a request that takes no fields.
type none struct{}

func (e endpoint) query(params ...string) endpoint { e.params = params; return e }
func (e endpoint) upTo(bytes int64) endpoint       { e.maxBody = bytes; return e }

// typed decodes the body, and calls handle only if it is valid.
func typed[In any](handle func(*request, In) error, reply reflect.Type, statuses ...int) endpoint {
	serve := func(r *request) error {
		var in In
		if err := r.decode(&in); err != nil {
			return err
		}
		return handle(r, in)
	}
	return endpoint{serve: serve, body: reflect.TypeFor[In](), reply: reply, statuses: statuses}
}

// replies answers with what handle returns.
func replies[In, Out any](status int, handle func(*request, In) (Out, error)) endpoint {
	return typed(func(r *request, in In) error {
		out, err := handle(r, in)
		if err != nil {
			return err
		}
		return r.reply(status, out)
	}, reflect.TypeFor[Out](), status)
}

// reads is replies without a body.
func reads[Out any](handle func(*request) (Out, error)) endpoint {
	return replies(http.StatusOK, func(r *request, _ none) (Out, error) { return handle(r) })
}

// finds answers 204 where handle finds nothing.
func finds[Out any](handle func(*request) (out Out, found bool, err error)) endpoint {
	return typed(func(r *request, _ none) error {
		out, found, err := handle(r)
		switch {
		case err != nil:
			return err
		case !found:
			return r.NoContent(http.StatusNoContent)
		}
		return r.reply(http.StatusOK, out)
	}, reflect.TypeFor[Out](), http.StatusOK, http.StatusNoContent)
}

// does answers 204.
func does[In any](handle func(*request, In) error) endpoint {
	return typed(func(r *request, in In) error {
		if err := handle(r, in); err != nil {
			return err
		}
		return r.NoContent(http.StatusNoContent)
	}, nil, http.StatusNoContent)
}

// starts answers 202 with a new operation, unless the request waits for it.
func starts[In any](handle func(*request, In) (api.Operation, error)) endpoint {
	return operation(http.StatusAccepted, handle)
}

// awaits answers 200 with an operation that exists, unless the request waits for it.
func awaits(handle func(*request, none) (api.Operation, error)) endpoint {
	return operation(http.StatusOK, handle)
}

// operation answers a request that has ?wait with 200 once the operation has ended, or 202 if it has not.
func operation[In any](status int, handle func(*request, In) (api.Operation, error)) endpoint {
	return typed(func(r *request, in In) error {
		op, err := handle(r, in)
		if err != nil {
			return err
		}
		if r.wait == 0 {
			return r.reply(status, op)
		}
		if !op.State.Final() {
			ctx, cancel := context.WithTimeout(r.ctx, r.wait)
			defer cancel()
			if op, err = r.server.cfg.Supervisor.Operations.Wait(ctx, r.caller, op.ID); err != nil {
				return err
			}
		}
		if err := r.revoked(); err != nil {
			return err
		}
		if !op.State.Final() {
			return r.reply(http.StatusAccepted, op)
		}
		return r.reply(http.StatusOK, op)
	}, reflect.TypeFor[api.Operation](), http.StatusOK, http.StatusAccepted)
}

// streams answers with what handle writes.
func streams(media string, handle func(*request, *stream) error) endpoint {
	e := typed(func(r *request, _ none) error {
		out := &stream{r: r, media: media}
		if err := handle(r, out); err != nil {
			return err
		}
		out.end()
		return nil
	}, nil, http.StatusOK)
	e.media = media
	return e
}

// receives gives handle a body of any size to read, and answers 201 with what it returns.
func receives[Out any](media string, handle func(*request, io.Reader) (Out, error)) endpoint {
	serve := func(r *request) error {
		out, err := handle(r, upload{r})
		if err != nil {
			return err
		}
		return r.reply(http.StatusCreated, out)
	}
	return endpoint{serve: serve, body: reflect.TypeFor[none](), upload: media, reply: reflect.TypeFor[Out](), statuses: []int{http.StatusCreated}}
}

// upload is a request's body that may take any time, as long as it keeps coming.
type upload struct{ r *request }

func (u upload) Read(p []byte) (int, error) {
	if err := http.NewResponseController(u.r.Response().Writer).SetReadDeadline(time.Now().Add(u.r.server.timeouts.request)); err != nil {
		return 0, err
	}
	return u.r.Request().Body.Read(p)
}

// list wraps items so that none are written as [] and not as null.
func list[T any](items []T) api.List[T] {
	if items == nil {
		items = []T{}
	}
	return api.List[T]{Items: items}
}
