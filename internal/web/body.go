package web

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	// Patience is how long a sender may take over its headers, and how far its body may fall behind LeastRate.
	Patience = 5 * time.Second
	// LeastRate is in bytes a second.
	LeastRate = 8 << 10
	// freeBytes is what a body may hold without counting against a [Room].
	freeBytes = 64 << 10
	// longestDrain is how long a sender may go on with a body that has been refused.
	longestDrain = 30 * time.Second
)

// paced bounds the time of each request's body.
func paced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		// Else the server would wait for the rest of a body before it sent a refusal.
		w.Header().Set("Connection", "close")
		body := &pacedBody{ReadCloser: r.Body, w: w, credit: Patience}
		body.setDeadline(time.Now())
		r = r.WithContext(r.Context()) // the server goes by the body that it made
		r.Body = body
		next.ServeHTTP(w, r)
		if body.err == nil && w.Header().Get("Content-Length") != "" { // so the reply is whole once it is flushed
			body.drain()
		}
	})
}

// pacedBody counts only the time that is spent waiting for the sender.
type pacedBody struct {
	io.ReadCloser
	w      http.ResponseWriter
	credit time.Duration
	err    error
}

func (b *pacedBody) setDeadline(now time.Time) {
	_ = http.NewResponseController(b.w).SetReadDeadline(now.Add(b.credit)) // it fails only on a closed connection
}

// drain sends the reply, and throws away the rest of the body. Many clients read nothing until they have sent it all,
// and would get a broken pipe in place of their refusal.
func (b *pacedBody) drain() {
	err := http.NewResponseController(b.w).Flush()
	for end := time.Now().Add(longestDrain); err == nil && time.Now().Before(end); {
		_, err = io.CopyN(io.Discard, b, freeBytes)
	}
}

func (b *pacedBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	began := time.Now()
	b.setDeadline(began)
	n, b.err = b.ReadCloser.Read(p)
	b.credit = min(b.credit-time.Since(began)+time.Duration(n)*time.Second/LeastRate, Patience)
	switch {
	case b.err == nil:
	case errors.Is(b.err, io.EOF): // at which the server lifts the deadline
		b.w.Header().Del("Connection")
	case errors.Is(b.err, os.ErrDeadlineExceeded):
		b.err = Errorf(http.StatusRequestTimeout, "the body is too slow: it has fallen %s behind %d KiB a second", Patience, LeastRate>>10)
	default:
		b.err = Errorf(http.StatusBadRequest, "the body cannot be read: %v", b.err)
	}
	return n, b.err
}
