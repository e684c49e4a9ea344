package httpapi

import (
	"crypto/sha256"
	"encoding/base32"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

const (
	longestWait  = 24 * time.Hour
	defaultLimit = 100
	keyHeader    = "Idempotency-Key"
)

func param(in, name, kind, description string) *huma.Param {
	return &huma.Param{In: in, Name: name, Description: description, Schema: &huma.Schema{Type: kind}}
}

var (
	waitParam  = param("query", "wait", huma.TypeString, "Reply once the run has ended or asks somebody, or after this long: 30s, or at most 1d.")
	untilParam = &huma.Param{In: "query", Name: "until", Description: "With ended, a wait outlasts the run's questions.", Schema: words("asked", "ended")}
	keyParam   = param("header", keyHeader, huma.TypeString, "Any text that is unique to the request, which can then be sent again and takes effect once.")
	pageParams = []*huma.Param{
		param("query", "limit", huma.TypeInteger, "The most items of a page: 100 unless it is given, and never more than 1000."),
		param("query", "cursor", huma.TypeString, "The next of the page before."),
	}
)

func invalid(format string, args ...any) error {
	return protocol.Errorf(schemas.CodeInvalid, format, args...)
}

// checkQuery lets no parameter be ignored, since a misspelt filter would pick every run.
func (route *route) checkQuery(r *http.Request) error {
	if r.URL.RawQuery == "" {
		return nil
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("the query cannot be read: %v", err)
	}
	for name, values := range query {
		i := slices.IndexFunc(route.params, func(p *huma.Param) bool { return p.In == "query" && p.Name == name })
		switch {
		case i < 0:
			return invalid("there is no parameter %q here: %s", codec.Cut(name, 40), route.queryHint())
		case len(values) > 1 && route.params[i].Schema.Type != huma.TypeArray:
			return invalid("the parameter %s is given twice", name)
		case !utf8.ValidString(strings.Join(values, " ")):
			return invalid("the parameter %s is not UTF-8", name)
		}
	}
	return nil
}

func (route *route) queryHint() string {
	var names []string
	for _, p := range route.params {
		if p.In == "query" {
			names = append(names, p.Name)
		}
	}
	if names == nil {
		return "the request takes none"
	}
	return "it takes " + strings.Join(names, ", ")
}

// waitOf returns when a request's wait is over, which is at once if it asks for none.
func waitOf(r *http.Request) (until time.Time, _ error) {
	query := r.URL.Query()
	if !query.Has("wait") {
		return until, nil
	}
	var wait schemas.Duration
	if wait.UnmarshalText([]byte(query.Get("wait"))) != nil || wait < 0 || time.Duration(wait) > longestWait {
		return until, invalid("wait is %q: give a time with its unit, such as 30s, of at most 1d", codec.Cut(query.Get("wait"), 40))
	}
	return time.Now().Add(time.Duration(wait)), nil
}

// goalOf returns what ends a request's wait early, besides the run's end.
func goalOf(r *http.Request) (protocol.Until, error) {
	switch query := r.URL.Query(); {
	case !query.Has("until") || query.Get("until") == "asked":
		return protocol.UntilAsked, nil
	case query.Get("until") != "ended":
		return "", invalid("until is %q: give asked or ended", codec.Cut(query.Get("until"), 40))
	}
	return "", nil
}

func pageOf(query url.Values) (page schemas.PageRequest, err error) {
	page = schemas.PageRequest{Limit: defaultLimit, Cursor: query.Get("cursor")}
	if query.Has("limit") {
		if page.Limit, err = strconv.Atoi(query.Get("limit")); err != nil || page.Limit < 1 {
			return page, invalid("limit is %q: give a whole number from 1", codec.Cut(query.Get("limit"), 40))
		}
	}
	return page, nil
}

var idLetters = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// idOf returns the id that a request gives, or that its Idempotency-Key stands for. Each user has keys of its own.
// With neither it makes one up, and reports that as fresh.
func idOf(r *http.Request, who service.Principal, given string) (id string, fresh bool, _ error) {
	keys := r.Header.Values(keyHeader)
	switch {
	case given != "":
		return given, false, nil
	case keys == nil:
		return apicall.NewID(), true, nil
	}
	key := keys[0]
	if len(key) >= 2 && key[0] == '"' && key[len(key)-1] == '"' { // as a structured field
		key = key[1 : len(key)-1]
	}
	if key == "" || len(keys) > 1 {
		return "", false, invalid("give one %s that is not empty, or none", keyHeader)
	}
	sum := sha256.Sum256([]byte(who.User + "\n" + key))
	return idLetters.EncodeToString(sum[:15]), false, nil
}
