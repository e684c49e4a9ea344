package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/schemas"
)

// lastWait is how long a client that has no more to send is still answered. After that, clients send a signal.
const lastWait = 2 * time.Second

// Serve answers one client, which sends a message a line, until it has no more or ctx ends.
func Serve(ctx context.Context, c *doors.Caller, in io.Reader, out io.Writer) error {
	replies := &lockedWriter{w: out}
	sound, sieve := io.Pipe()
	go func() { sieve.CloseWithError(sift(bufio.NewReader(in), sieve, replies)) }()
	defer context.AfterFunc(ctx, func() { sieve.Close() })() // which ends the calls that are under way
	err := newServer(c).Run(ctx, &lingering{Transport: &sdk.IOTransport{Reader: sound, Writer: replies}, stopped: ctx.Done(), replied: make(chan struct{}, 1)})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// lingering keeps the end of the input from the SDK while requests are open, since it would drop their replies.
type lingering struct {
	sdk.Transport
	sdk.Connection
	stopped <-chan struct{}
	open    atomic.Int64
	replied chan struct{}
}

func (l *lingering) Connect(ctx context.Context) (_ sdk.Connection, err error) {
	l.Connection, err = l.Transport.Connect(ctx)
	return l, err
}

func (l *lingering) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := l.Connection.Read(ctx)
	if request, isRequest := message.(*jsonrpc.Request); isRequest && request.IsCall() {
		l.open.Add(1)
	}
	if !errors.Is(err, io.EOF) {
		return message, err
	}
	for late := time.After(lastWait); l.open.Load() > 0; {
		select {
		case <-l.replied:
		case <-l.stopped:
			return nil, err
		case <-late:
			return nil, err
		}
	}
	return nil, err
}

func (l *lingering) Write(ctx context.Context, message jsonrpc.Message) error {
	err := l.Connection.Write(ctx, message)
	if _, isReply := message.(*jsonrpc.Response); isReply {
		l.open.Add(-1)
		select {
		case l.replied <- struct{}{}:
		default:
		}
	}
	return err
}

// sift refuses each line that is no message, at which the SDK would hang up.
func sift(in *bufio.Reader, sound, replies io.Writer) error {
	for {
		line, err := readLine(in)
		line = bytes.TrimSpace(codec.Unmarked(line))
		if len(line) == 0 && err == nil {
			continue
		} else if len(line) == 0 && schemas.CodeOf(err) == "" {
			return err
		}
		if schemas.CodeOf(err) == "" {
			err = checkLine(line)
		}
		if err != nil {
			_, err = replies.Write(refusalOf(line, 0, err.Error()))
		} else {
			_, err = sound.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
}

func checkLine(line []byte) error {
	if _, err := doors.CheckMessage(line); err != nil {
		return err
	}
	if _, err := jsonrpc.DecodeMessage(line); err != nil {
		return err
	}
	if !json.Valid(line) { // DecodeMessage stops at the message's end
		return errors.New("the line has more than its message: send one a line")
	}
	return nil
}

// readLine keeps only the ends of a line that is too long.
func readLine(in *bufio.Reader) (line []byte, err error) {
	size := 0
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = in.ReadSlice('\n')
		line, size = append(line, piece...), size+len(piece)
		if size > doors.MaxMessageBytes {
			line = append(line[:edgeBytes], line[len(line)-edgeBytes:]...)
		}
	}
	if size > doors.MaxMessageBytes {
		return line, doors.Invalid("the request is larger than the limit of %d MiB", doors.MaxMessageBytes>>20)
	}
	return line, err
}

// lockedWriter keeps each message whole.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(message []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(message)
}

func (*lockedWriter) Close() error { return nil }
