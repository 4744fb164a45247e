// Package api holds the wire types, error codes and limits of drover's HTTP API.
package api

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// Prefix is the path under which every API route lives.
const Prefix = "/api/v1"

// HasEmptySegment reports whether a route's path, with or without its query, lacks a name or an ID.
func HasEmptySegment(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	return strings.Contains(path+"/", "//")
}

// The limits. Past one, a request is refused at once with the limit's name.
const (
	MaxBody      = 1 << 20
	MaxApplyBody = 8 << 20
	MaxAgents    = 1000
	MaxLockKey   = 256
	MinTTL       = 100 * time.Millisecond
	MaxTTL       = 24 * time.Hour
	MaxWait      = time.Hour
	MaxLeases    = 100_000
	MaxWaiters   = 10_000
	MaxMessage   = 256 << 10
	MaxReply     = 1 << 20
	MaxHandover  = 256 << 10
	MaxQueued    = 100 // unfinished operations of one agent
)

// MaxKeptReplies is how many bytes of finished messages and their replies are kept. Past it, the oldest are dropped.
const MaxKeptReplies = 32 << 20

// The default and the largest number of items on a page.
const (
	DefaultPage = 100
	MaxPage     = 1000
)

// List is one page of a listing. Next is the `after` of the following page, or empty on the last.
type List[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

// Duration is a time.Duration that is written as a string such as "30s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalJSON writes the duration as a string.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(d.String()) }

// UnmarshalJSON fails with a *json.UnmarshalTypeError, to which the decoder adds the field's name.
func (d *Duration) UnmarshalJSON(raw []byte) error {
	if string(raw) == "null" {
		return nil
	}
	var text string
	if json.Unmarshal(raw, &text) == nil {
		if parsed, err := time.ParseDuration(text); err == nil && parsed >= 0 {
			*d = Duration(parsed)
			return nil
		}
	}
	return &json.UnmarshalTypeError{Value: string(raw), Type: reflect.TypeFor[Duration]()}
}
