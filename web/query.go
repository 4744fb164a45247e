package web

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
)

// parameters describes every query parameter, for the OpenAPI document.
var parameters = map[string]*schema{
	"wait":       {Type: "string", Description: "How long to wait for the operation's end, such as 60s; at most 1h."},
	"after":      {Type: "string", Description: "Where the page begins: the `next` of the page before, or the seq of the last audit entry that you have."},
	"limit":      {Type: "integer", Description: "Items on a page: 100 unless given, and never more than 1000."},
	"order":      {Type: "string", Enum: []string{"asc", "desc"}},
	"since":      {Type: "string", Description: "An RFC 3339 time, or a duration before now such as 10m."},
	"tail":       {Type: "string", Description: "The number of lines from the end, or `all`."},
	"offset":     {Type: "integer", Description: "The number of bytes to skip."},
	"follow":     {Type: "boolean"},
	"timestamps": {Type: "boolean"},
	"previous":   {Type: "integer", Description: "The output of a replaced container: 1 for the last, up to 3."},
	"refresh":    {Type: "boolean", Description: "Ask the registries again, even if their last answers are under 15 minutes old."},
	"cached":     {Type: "boolean", Description: "Ask no registry, and tell only of the releases that drover has already heard of."},
	"data":       {Type: "boolean", Description: "A tar archive that also holds the agents' data, and the images that no registry has."},
	"force":      {Type: "boolean", Description: "Do not wait for a busy agent."},
	"keep":       {Type: "boolean", Description: "Leave the container running."},
	"kind":       {Type: "string", Enum: kinds},
	"state":      {Type: "string", Enum: opStates},
	"to":         {Type: "string", Description: "The checkpoint to compare with; without it, the live data."},
	"prefix":     {Type: "string"},
	"agent":      {Type: "string"},
	"action":     {Type: "string"},
	"actor":      {Type: "string"},
	"operation":  {Type: "string"},
}

// query reads parameters and keeps the first fault in err, which a handler checks before it acts.
type query struct {
	url.Values
	err error
}

// parseQuery refuses an unknown parameter wherever ignoring it could matter. A misspelt ?keep must
// not remove a container, and a misspelt filter must not return the unfiltered list.
func (r *request) parseQuery() error {
	raw := r.Request().URL.RawQuery
	if raw == "" {
		return nil
	}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return api.Invalidf("query", "%v", err)
	}
	if r.Request().Method != http.MethodGet || r.route.params != nil {
		for name := range values {
			if name != "wait" && !slices.Contains(r.route.params, name) {
				return unknown(name, "query parameter")
			}
		}
	}
	r.query = query{Values: values}
	r.wait = r.query.wait()
	return r.query.err
}

func (q *query) refuse(name, want string) {
	if q.err == nil {
		q.err = api.Invalidf(name, "it must be %s", want)
	}
}

func (q *query) wait() time.Duration {
	if q.Get("wait") == "" {
		return 0
	}
	wait, err := time.ParseDuration(q.Get("wait"))
	if err != nil || wait < 0 {
		q.refuse("wait", aDuration)
	} else if wait > api.MaxWait {
		q.refuse("wait", "within the limit of 1h")
	}
	return wait
}

// flag is true for a bare ?name too.
func (q *query) flag(name string) bool {
	if q.Get(name) == "" {
		return q.Has(name)
	}
	set, err := strconv.ParseBool(q.Get(name))
	if err != nil {
		q.refuse(name, "true or false")
	}
	return set
}

func (q *query) number(name string, unset int) int {
	if q.Get(name) == "" {
		return unset
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil || n < 0 {
		q.refuse(name, "a whole number, and not negative")
		return unset
	}
	return n
}

// limit cuts a larger page down without complaint, since `next` leads to the rest.
func (q *query) limit() int {
	n := q.number("limit", api.DefaultPage)
	if n == 0 {
		q.refuse("limit", "at least 1")
	}
	return min(n, api.MaxPage)
}

func (q *query) since() time.Time {
	text := q.Get("since")
	if text == "" {
		return time.Time{}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago)
	}
	since, err := time.Parse(time.RFC3339, text)
	if err != nil {
		q.refuse("since", `a time such as "2030-01-02T15:04:05Z", or a duration such as "10m"`)
	}
	return since
}

func (q *query) choice(name string) string {
	value, choices := q.Get(name), parameters[name].Enum
	if value != "" && !slices.Contains(choices, value) {
		q.refuse(name, "one of "+strings.Join(choices, ", "))
	}
	return value
}
