package web

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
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

// Room bounds the memory of the bodies that a door holds. A small body always fits, and a large one is
// counted as it arrives, so a sender cannot reserve what it does not send.
type Room struct {
	Bytes int64
	used  atomic.Int64
}

var errNoRoom = Errorf(http.StatusServiceUnavailable, "too many large bodies are being read just now")

// Read returns all of a body, of which the sender has announced a size, or else -1. The caller must call
// release when it is done with the data, also after an error.
func (room *Room) Read(body io.Reader, size, limit int64) (data []byte, release func(), _ error) {
	var held int64
	release = func() { room.used.Add(-held); held = 0 }
	if size > limit {
		return nil, release, tooLarge(limit)
	}
	data = make([]byte, 0, min(max(size+1, 512), freeBytes))
	for {
		n, err := body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) > limit:
			return nil, release, tooLarge(limit)
		case errors.Is(err, io.EOF):
			return data, release, nil
		case err != nil:
			return nil, release, err
		case len(data) < cap(data):
			continue
		}
		next := min(2*int64(len(data)), limit+1)
		if next > freeBytes {
			more := next - held
			if held = next; room.used.Add(more) > room.Bytes {
				return nil, release, errNoRoom
			}
		}
		data = append(make([]byte, 0, next), data...)
	}
}

// Take counts memory that a body takes once it is decoded. The caller must call release, also after an error.
func (room *Room) Take(bytes int64) (release func(), _ error) {
	if bytes <= freeBytes {
		return func() {}, nil
	}
	release = func() { room.used.Add(-bytes) }
	if room.used.Add(bytes) > room.Bytes {
		return release, errNoRoom
	}
	return release, nil
}

func tooLarge(limit int64) error {
	return Errorf(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %s", humanize.IBytes(uint64(limit)))
}
