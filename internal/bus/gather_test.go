package bus

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func gathered(t *testing.T) (near, far net.Conn) {
	near, far = net.Pipe()
	t.Cleanup(func() { _ = far.Close() })
	return gather(near, time.Minute), far
}

func TestGatheredWritesArriveInOrderEvenIfTheConnectionIsClosedAtOnce(t *testing.T) {
	near, far := gathered(t)
	arrived := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(far)
		arrived <- all
	}()
	source := rand.NewChaCha8([32]byte{1})
	random, buffer := rand.New(source), make([]byte, 2*gatheredBytes)
	var sent []byte
	for i := range 300 {
		p := buffer[:random.IntN(len(buffer))>>random.IntN(16)] // the client too fills one buffer again and again
		if i == 299 {
			p = buffer[:5]
		}
		_, _ = source.Read(p)
		if n, err := near.Write(p); n != len(p) || err != nil {
			t.Fatal(n, err)
		}
		sent = append(sent, p...)
	}
	if err := near.Close(); err != nil {
		t.Fatal(err)
	}
	if got := <-arrived; !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes were sent, and %d others arrived", len(sent), len(got))
	}
}

func TestWritesThatWaitShareOne(t *testing.T) {
	near, far := gathered(t)
	for range 100 {
		_, _ = near.Write([]byte("x"))
	}
	reads := 0 // a pipe keeps writes apart, and the first of them has waited for this reader
	for n := 0; n < 100; reads++ {
		more, err := far.Read(make([]byte, 100))
		if n += more; err != nil {
			t.Fatal(err)
		}
	}
	if reads > 2 {
		t.Fatalf("they took %d", reads)
	}
}

func TestAWriteFailsOnlyOnceItMakesNoProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := gathered(t)
		go func() {
			for range 5 {
				time.Sleep(50 * time.Second)
				_, _ = io.ReadFull(far, make([]byte, gatheredBytes))
			}
		}()
		if _, err := near.Write(make([]byte, 5*gatheredBytes)); err != nil {
			t.Fatalf("a slow reader gives %v", err)
		}
		if _, err := near.Write([]byte("x")); err != nil {
			t.Fatal(err)
		}
		if _, err := near.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || !strings.Contains(err.Error(), "write") {
			t.Fatalf("the reader gets %v", err)
		}
		if _, err := near.Write([]byte("x")); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the next write gives %v", err)
		}
	})
}
