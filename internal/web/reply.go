package web

import (
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
)

// A reader is dropped if it takes longer than Stall over a piece.
const (
	Stall      = 10 * time.Second
	pieceBytes = 64 << 10
)

func allowStall(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(Stall)) // it fails only on a closed connection
}

// pacedWriter drops a reader that stalls.
type pacedWriter struct{ http.ResponseWriter }

func (w pacedWriter) Write(data []byte) (written int, err error) {
	for len(data) > 0 && err == nil {
		n := min(len(data), pieceBytes)
		allowStall(w.ResponseWriter)
		n, err = w.ResponseWriter.Write(data[:n])
		data, written = data[n:], written+n
	}
	return written, err
}

func (w pacedWriter) Flush() {
	allowStall(w.ResponseWriter)
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next write fails too
}

// Pace has another library's handler reply to a reader that must not stall.
func Pace(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	handler.ServeHTTP(pacedWriter{w}, r)
	allowStall(w) // for the end of a stream that has long been silent
}

// Reply sends a value as one line of JSON. It returns an error only if it has written nothing.
func Reply(w http.ResponseWriter, status int, value any) error {
	data, err := codec.Marshal(value)
	if err != nil {
		return err
	}
	data = append(data, '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.WriteHeader(status)
	_, _ = pacedWriter{w}.Write(data) // the reader has gone
	return nil
}

// Download sends users' bytes as a file that no browser will run or render.
func Download(w http.ResponseWriter, name string, size int64, content io.Reader) {
	Embed(w, name, "application/octet-stream", size, content)
}

// Embed sends users' bytes for an image or a frame of the page. Opened by itself, all but a PDF is a download.
func Embed(w http.ResponseWriter, name, mediaType string, size int64, content io.Reader) {
	h, disposition, policy := w.Header(), "attachment", "default-src 'none'; sandbox"
	if mediaType == "application/pdf" {
		disposition, policy = "inline", policy+"; frame-ancestors 'self'"
	}
	h.Set("Content-Type", mediaType)
	h.Set("Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": name}))
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(pacedWriter{w}, content) // the length tells the reader of a download that broke off
}
