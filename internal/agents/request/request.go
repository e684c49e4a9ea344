// Package request serves agents of type http and nats: each call is one request to an application's service, and
// one table says what its reply means.
package request

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const (
	// Of a refusal's body, readBytes are masked, so that no secret is cut in two before it is found, and shownBytes kept.
	readBytes  = 64 << 10
	shownBytes = 4 << 10
)

// service is what both types of agent know of their callee.
type service struct {
	name    string
	headers map[string][]string
	secrets secret.Set
}

// newService expands the headers, and must follow the expansion of the entry's other keys.
func newService(entry schemas.Agent, settings *setting.Reader) (s service, faults []error) {
	s = service{name: entry.ID, headers: map[string][]string{}}
	for name, value := range settings.Headers(entry.Headers) {
		s.headers[name] = []string{value}
	}
	s.secrets = slices.Concat(settings.Secrets, secret.Environment())
	return s, []error{settings.Err()}
}

// failure masks what the callee or the network has said.
func (s service) failure(e schemas.Error, format string, args ...any) error {
	said, shorten := fmt.Sprintf(format, args...), codec.Abridge
	if len(said) > readBytes/2 { // its end may not have been read, and what was may end in half a secret
		shorten = codec.Cut
	}
	e.Message, e.Code = s.name+" "+shorten(s.secrets.Mask(said), shownBytes), s.secrets.Mask(e.Code)
	return &e
}

// broken is the failure of a request that has had no whole reply.
func (s service) broken(cause error) error {
	return s.failure(schemas.Error{Unknown: true}, "gave no answer: %v", cause)
}

// refusal is a reply that is no success.
type refusal struct {
	code, reason string
	header       http.Header
	body         []byte
	// acted means that an earlier request of this attempt has had its effect.
	acted bool
}

// refused is the table of replies. A code that is no status fails for good.
func (s service) refused(r refusal) error {
	e := schemas.Error{Code: r.code, Unknown: r.acted}
	switch status, _ := strconv.Atoi(r.code); {
	case status == http.StatusConflict, status/100 == 5:
		e.Unknown, e.RetryMS = true, host.RetryAfter(r.header).Milliseconds()
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		e.RetryMS = host.RetryAfter(r.header).Milliseconds()
	default:
		e.Final = true
	}
	said := strings.TrimSpace(r.code + " " + r.reason)
	if body := strings.TrimSpace(string(r.body[:min(len(r.body), readBytes)])); body != "" {
		said += ": " + body
	}
	return s.failure(e, "replied %s", said)
}

// result makes a reply's body the output, and the data if it is JSON.
func (s service) result(call *stageworker.Call, body []byte) (stageworker.Result, error) {
	if call.Binary {
		return stageworker.Result{Output: string(body)}, nil
	}
	body = codec.Unmarked(body)
	result := stageworker.Result{Output: string(body)}
	if !json.Valid(body) {
		return result, nil
	}
	var err error
	if result.Data, err = codec.ParseForeignJSON(body); err != nil {
		return result, s.failure(schemas.Error{Kind: schemas.KindInvalidOutput}, "replied with JSON that no value can hold: %v", err)
	}
	return result, nil
}
