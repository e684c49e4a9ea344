package web

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/stagebell/stagebell/schemas"
)

// ProblemType is the media type of every error.
const ProblemType = "application/problem+json"

// Problem is an error as RFC 9457 has it, with our code.
type Problem struct {
	Title  string       `json:"title"`
	Status int          `json:"status"`
	Code   schemas.Code `json:"code"`
	Detail string       `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

// Unwrap lets [schemas.CodeOf] find the code.
func (p *Problem) Unwrap() error { return &schemas.APIError{Code: p.Code, Message: p.Detail} }

// Errorf returns a [*Problem] with a status of HTTP's own, such as 401 or 413, and the code that is nearest to it.
func Errorf(status int, format string, args ...any) error {
	code := schemas.CodeInvalid
	switch {
	case status == http.StatusNotFound:
		code = schemas.CodeNotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusConflict:
		code = schemas.CodeRefused
	case status >= http.StatusInternalServerError:
		code = schemas.CodeUnavailable
	}
	return &Problem{Status: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

// StatusOf is the status that goes with a code.
func StatusOf(code schemas.Code) int {
	switch code {
	case schemas.CodeInvalid:
		return http.StatusBadRequest
	case schemas.CodeNotFound:
		return http.StatusNotFound
	case schemas.CodeRefused:
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

// Refuse replies with an error. One that has no code counts as unavailable.
func Refuse(w http.ResponseWriter, err error) {
	p := Problem{Code: cmp.Or(schemas.CodeOf(err), schemas.CodeUnavailable), Detail: err.Error()}
	p.Status = StatusOf(p.Code)
	if own, ok := errors.AsType[*Problem](err); ok {
		p.Status = own.Status
	}
	p.Title = http.StatusText(p.Status)
	h := w.Header()
	switch p.Status {
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
	}
	h.Set("Content-Type", ProblemType)
	h.Set("X-Content-Type-Options", "nosniff")
	text := schemas.JSON(p) + "\n"
	h.Set("Content-Length", strconv.Itoa(len(text)))
	w.WriteHeader(p.Status)
	_, _ = io.WriteString(w, text) // the reader has gone
}

// NotFound refuses a path that nothing is mounted on.
func NotFound(w http.ResponseWriter, _ *http.Request) {
	Refuse(w, Errorf(http.StatusNotFound, "there is nothing at this path"))
}
