package wire

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const maxMessage = 600 // in characters

// public is an error as it may be stored and shown: one short line, with no secret in it.
func (e *Endpoint) public(err error) error {
	failure := model.Error{Message: err.Error()}
	if known, ok := errors.AsType[*model.Error](err); ok {
		failure = *known
	}
	words := strings.FieldsFunc(e.Secrets.Mask(failure.Message), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	message := []rune(strings.Join(words, " "))
	if len(message) > maxMessage {
		message = append(message[:maxMessage], '…')
	}
	failure.Message = e.URL.Host + ": " + string(message)
	return &failure
}

// disconnected is a failure of the connection.
func disconnected(err error) error {
	if known, ok := errors.AsType[*model.Error](err); ok {
		return known
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return &model.Error{Message: err.Error(), Transient: !distrusted && !errors.Is(err, http.ErrSchemeMismatch)}
}

// rejection is a response that is not 2xx.
type rejection struct {
	failure
	status  int
	noFiles bool
}

type failure = model.Error

func (r *rejection) Unwrap() error { return &r.failure }

func rejected(response *http.Response, body []byte) error {
	status := response.StatusCode
	p := parse(body)
	r := &rejection{status: status, failure: p.judge(status), noFiles: p.noFiles()}
	if to, err := response.Location(); err == nil && status/100 == 3 {
		r.Message = fmt.Sprintf("a redirect to %s://%s is not followed; if that address is right, make it the base URL", to.Scheme, to.Host)
		r.Final = true
	}
	r.Message = strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", status, r.Message), ": ")
	if advice, err := strconv.ParseBool(response.Header.Get("X-Should-Retry")); err == nil && !r.Final && !r.Overflow {
		r.Transient = advice
	}
	if r.Transient {
		r.RetryAfter = max(r.RetryAfter, host.RetryAfter(response.Header))
	}
	return r
}

// Reported is an error that arrived under a 200.
func Reported(event []byte) error {
	p := parse(event)
	status, err := strconv.Atoi(string(p.Code))
	switch {
	case err == nil && status >= 400 && status < 600:
	case p.is("authentication_error", "permission_error", "invalid_api_key", "not_found_error", "model_not_found"):
		status = http.StatusForbidden
	case p.is("invalid_request_error", "context_length_exceeded", "request_too_large"):
		status = http.StatusBadRequest
	default: // the request was accepted, so the fault is likely the server's
		status = http.StatusInternalServerError
	}
	judged := p.judge(status)
	return &judged
}

// problem is an error body. Servers differ on which fields there are and on their types.
type problem struct {
	Message string
	Type    string
	Code    Arguments // a word or a number
	Details details
	// Metadata is OpenRouter's, whose own message says only that the model's provider has failed.
	Metadata struct{ Raw Arguments }
	Error    json.RawMessage
	// These are llama.cpp's, for a request that is too long.
	Window int64 `json:"n_ctx"`
	Tokens int64 `json:"n_prompt_tokens"`
}

// details is one object at Anthropic, and a list of them at Google.
type details struct {
	Code       string `json:"error_code"`
	RetryDelay string
}

func (d *details) UnmarshalJSON(data []byte) error {
	type plain details
	list := []json.RawMessage{data}
	if data[0] == '[' {
		_ = json.Unmarshal(data, &list)
	}
	for _, item := range list {
		_ = json.Unmarshal(item, (*plain)(d)) // what has another shape says nothing that we need
	}
	return nil
}

// maxGateways bounds the errors that are looked for inside each other.
const maxGateways = 3

func parse(body []byte) problem { return parseAt(body, 0) }

func parseAt(body []byte, depth int) (p problem) {
	if !json.Valid(body) {
		return problem{Message: string(body)}
	}
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 { // Gemini's
		body = list[0]
	}
	_ = json.Unmarshal(body, &p) // a field of another type is skipped
	if Present(p.Error) {
		inner := p.Error
		p.Type = ""
		if json.Unmarshal(inner, &p.Message) != nil {
			_ = json.Unmarshal(inner, &p)
		}
	}
	if p.Message == "" {
		// Escapes are undone, since they would hide a secret from the mask.
		p.Message = string(recode(string(body)))
	}
	if raw := p.Metadata.Raw; raw != "" && depth < maxGateways {
		cause := parseAt([]byte(raw), depth+1)
		p.Message += ": " + cause.Message
		p.Type, p.Details = cmp.Or(p.Type, cause.Type), cmp.Or(p.Details, cause.Details)
	}
	return p
}

// noFiles reports whether the model reads only text. llama.cpp says so under a 500, and OpenRouter under a 404.
func (p problem) noFiles() bool {
	return strings.Contains(p.Message, "image input")
}

// Present reports whether an optional field has a value.
func Present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

func (p problem) is(kinds ...string) bool {
	return slices.Contains(kinds, p.Type) || slices.Contains(kinds, string(p.Code)) || slices.Contains(kinds, p.Details.Code)
}

func (p problem) judge(status int) model.Error {
	quota := status == http.StatusPaymentRequired ||
		p.is("insufficient_quota", "billing_error", "billing_hard_limit_reached", "enforced_spend_limit_reached") ||
		// Anthropic tells a spend limit and an empty account from other 400s only in words.
		status == http.StatusBadRequest && (strings.Contains(p.Message, "usage limit") || strings.Contains(p.Message, "credit balance"))
	refusal := p.is("content_filter", "invalid_prompt") || strings.Contains(string(p.Code), "_policy")

	judged := model.Error{Message: p.Message}
	if kind := cmp.Or(p.Details.Code, string(p.Code), p.Type); kind != "" && kind != strconv.Itoa(status) {
		judged.Message += " (" + kind + ")"
	}
	switch {
	case p.noFiles():
	case quota, refusal, status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		judged.Final, judged.Quota, judged.Refusal = true, quota, refusal
	case p.overflow(status):
		judged.Overflow = true
		judged.Window, judged.Tokens = p.sizes()
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests, status >= 500:
		judged.Transient = true
		if wait, err := time.ParseDuration(p.Details.RetryDelay); err == nil {
			judged.RetryAfter = max(wait, 0)
		}
	}
	return judged
}
