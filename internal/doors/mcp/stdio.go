package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/schemas"
)

// Serve answers one client, which sends a message a line, until it has no more or ctx ends.
func Serve(ctx context.Context, c *doors.Caller, in io.Reader, out io.Writer) error {
	replies := &lockedWriter{w: out}
	sound, sieve := io.Pipe()
	go func() { sieve.CloseWithError(sift(bufio.NewReader(in), sieve, replies)) }()
	defer context.AfterFunc(ctx, func() { sieve.Close() })() // which ends the calls that are under way
	err := newServer(c).Run(ctx, &sdk.IOTransport{Reader: sound, Writer: replies})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// sift refuses each line that is no message, at which the SDK would hang up.
func sift(in *bufio.Reader, sound, replies io.Writer) error {
	for {
		line, err := readLine(in)
		if line = bytes.TrimSpace(codec.Unmarked(line)); len(line) == 0 && err == nil {
			continue
		} else if len(line) == 0 && schemas.CodeOf(err) == "" {
			return err
		}
		if schemas.CodeOf(err) == "" {
			if _, err = doors.CheckMessage(line); err == nil {
				_, err = jsonrpc.DecodeMessage(line)
			}
		}
		to := sound
		if err != nil {
			refusal := jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: codec.Cut(err.Error(), 200)}
			to, line = replies, []byte(schemas.JSON(map[string]any{"jsonrpc": "2.0", "id": nil, "error": refusal}))
		}
		if _, err := to.Write(append(line, '\n')); err != nil {
			return err
		}
	}
}

// readLine keeps nothing of a line that is too long.
func readLine(in *bufio.Reader) (line []byte, err error) {
	size := 0
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = in.ReadSlice('\n')
		if size += len(piece); size <= doors.MaxMessageBytes {
			line = append(line, piece...)
		}
	}
	if size > doors.MaxMessageBytes {
		return nil, doors.Invalid("the request is larger than the limit of %d MiB", doors.MaxMessageBytes>>20)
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
