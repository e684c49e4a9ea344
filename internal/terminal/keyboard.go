package terminal

import (
	"context"
	"io"
	"os"
	"sync"
	"time"
)

// keyboard reads keys in a way that can be given up, which a read of a terminal cannot.
type keyboard struct {
	in    *os.File
	start sync.Once
	keys  chan byte
	// stale means that a question was dropped: what was typed for it must not answer the next.
	stale bool
}

const (
	ctrlC = 3
	// settle is how long the keyboard must be quiet before stale keys count as gone.
	settle = 50 * time.Millisecond
)

func (k *keyboard) reader(ctx context.Context) io.Reader {
	k.start.Do(func() {
		k.keys = make(chan byte)
		go func() {
			defer close(k.keys)
			for key := make([]byte, 1); ; k.keys <- key[0] {
				if _, err := io.ReadFull(k.in, key); err != nil {
					return
				}
			}
		}()
	})
	for k.stale {
		select {
		case _, k.stale = <-k.keys:
		case <-time.After(settle):
			k.stale = false
		}
	}
	return keyReader{ctx, k.keys}
}

// keyReader gives one key at a time, so that what is typed ahead stays for the next question.
type keyReader struct {
	ctx  context.Context
	keys <-chan byte
}

func (r keyReader) Read(p []byte) (int, error) {
	select {
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	case key, open := <-r.keys:
		if !open {
			return 0, io.EOF
		}
		if key == ctrlC {
			return 0, ErrInterrupted
		}
		p[0] = key
		return 1, nil
	}
}
