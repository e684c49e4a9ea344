package web

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// detach has begin start a reply that may last for days, and that goes on until done is called. It takes the connection
// from the server, whose buffers, request and stack would double what an open stream costs. The context ends when the
// reader has gone.
func detach(w http.ResponseWriter, r *http.Request, begin func(_ context.Context, _ http.ResponseWriter, done func())) {
	header := w.Header().Clone()
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil { // it is not on a connection of its own
		done := make(chan struct{})
		begin(r.Context(), w, func() { close(done) })
		<-done
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	reply := &detached{Conn: conn, header: header}
	go func() {
		defer conn.Close()
		defer cancel()
		for scrap := make([]byte, 64); ; {
			if _, err := conn.Read(scrap); err != nil {
				return
			}
		}
	}()
	begin(ctx, reply, func() {
		_ = conn.SetWriteDeadline(time.Now().Add(Stall)) // the reader may have gone
		_ = reply.FlushError()
		conn.Close()
	})
}

// detached is a reply that ends with its connection. It has a buffer only between a write and a flush.
type detached struct {
	net.Conn
	header http.Header // nil once it has been written
	unsent []byte
	err    error
}

func (d *detached) Header() http.Header { return d.header }

func (d *detached) WriteHeader(status int) {
	header := d.header
	if d.header = nil; header != nil {
		header.Set("Connection", "close")
		header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
		fmt.Fprintf(d, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
		_ = header.Write(d) // an error is kept for the next write
		_, _ = io.WriteString(d, "\r\n")
	}
}

func (d *detached) Write(p []byte) (int, error) {
	d.WriteHeader(http.StatusOK)
	if d.unsent = append(d.unsent, p...); len(d.unsent) >= pieceBytes {
		return len(p), d.FlushError()
	}
	return len(p), d.err
}

// FlushError is for [http.ResponseController].
func (d *detached) FlushError() error {
	if d.err == nil && len(d.unsent) > 0 {
		_, d.err = d.Conn.Write(d.unsent)
	}
	d.unsent = nil
	return d.err
}
