package web

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

// detach has begin start a reply that may last for days, and that goes on until done is called. It takes the connection
// from the server, whose buffers, request and stack would double what an open stream costs. The context ends when the
// reader has gone. Unless the reply is whole, the reader's HTTP client reports that it has broken off.
func detach(w http.ResponseWriter, r *http.Request, begin func(_ context.Context, _ http.ResponseWriter, done func(whole bool))) {
	header := w.Header().Clone()
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil { // it is not on a connection of its own
		done := make(chan struct{})
		begin(r.Context(), w, func(bool) { close(done) })
		<-done
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	reply := &detached{Conn: conn, header: header, chunked: r.ProtoAtLeast(1, 1)}
	go func() {
		defer conn.Close()
		defer cancel()
		for scrap := make([]byte, 64); ; {
			if _, err := conn.Read(scrap); err != nil {
				return
			}
		}
	}()
	begin(ctx, reply, func(whole bool) {
		if whole && reply.chunked {
			reply.unsent = append(reply.unsent, "0\r\n\r\n"...)
		}
		_ = conn.SetWriteDeadline(time.Now().Add(Stall)) // the reader may have gone
		_ = reply.FlushError()
		conn.Close()
	})
}

// detached is a reply that ends with its connection. It has a buffer only between a write and a flush.
type detached struct {
	net.Conn
	header http.Header // nil once it has been written
	// chunked lets a reader tell the end from a break, and makes clients such as Python's pass on each event as it comes.
	chunked bool
	unsent  []byte
	err     error
}

func (d *detached) Header() http.Header { return d.header }

func (d *detached) WriteHeader(status int) {
	header := d.header
	d.header = nil
	if header == nil {
		return
	}
	if d.chunked = d.chunked && status == http.StatusOK; d.chunked {
		header.Set("Transfer-Encoding", "chunked")
	}
	header.Set("Connection", "close")
	header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	head := bytes.NewBuffer(fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status)))
	_ = header.Write(head) // a buffer takes all
	d.unsent = append(head.Bytes(), "\r\n"...)
}

func (d *detached) Write(p []byte) (int, error) {
	d.WriteHeader(http.StatusOK)
	if d.chunked && len(p) > 0 {
		d.unsent = fmt.Appendf(d.unsent, "%x\r\n%s\r\n", len(p), p)
	} else {
		d.unsent = append(d.unsent, p...)
	}
	if len(d.unsent) >= pieceBytes {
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
