package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
)

// undeleted is a stream that is not empty, and whose server does not answer a request to delete it.
type undeleted struct {
	streams.Stream
	asked func()
}

func (undeleted) State(context.Context) (streams.State, error) {
	return streams.State{Messages: 1, Last: 1}, nil
}

func (s undeleted) Reset(context.Context, uint64) error {
	s.asked()
	return nats.ErrTimeout
}

// backupText is what a backup of some entries unzips to.
func backupText(entries ...backupEntry) []byte {
	data := fmt.Appendln(nil, backupMagic+fmt.Sprint(stored.Format))
	for i := range entries {
		packed := codec.Pack(&entries[i])
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(packed))), packed...)
	}
	return data
}

func zip(data []byte) []byte {
	var file bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&file, gzip.HuffmanOnly)
	_, _ = zipped.Write(data) // a buffer takes anything
	_ = zipped.Close()
	return file.Bytes()
}

func backupOf(t *testing.T, entries ...backupEntry) *Restorer {
	backup, err := OpenBackup(bytes.NewReader(zip(backupText(entries...))))
	if err != nil {
		t.Fatal(err)
	}
	return backup
}

// A file's checksum comes last, so whatever damage makes of its entries is read first.
func FuzzBackup(f *testing.F) {
	f.Add(backupText(
		backupEntry{Section: archiveSection, Head: "1-3", Data: []byte("one")}, backupEntry{Section: recordSection, Key: "r", Seq: 4, Copy: "2"},
		backupEntry{Section: catalogSection, Seq: 2}, backupEntry{Section: receiptSection},
	), uint16(7))
	f.Add(backupText(backupEntry{Section: catalogSection, Seq: 1 << 20}), uint16(0))
	f.Add(append(backupText(), 0xff, 0xff, 0xff, 0xff, 0x80), uint16(0))
	f.Fuzz(func(t *testing.T, text []byte, cut uint16) {
		file := zip(text)
		if _, err := OpenBackup(bytes.NewReader(file[:len(file)-1-int(cut)%len(file)])); err == nil {
			t.Fatal("a file that is cut short passes for whole")
		}
		backup, err := OpenBackup(bytes.NewReader(file))
		if err != nil {
			return
		}
		if len(backup.catalog) > len(text) {
			t.Fatalf("%d bytes are read as %d applies", len(text), len(backup.catalog))
		}
		err = backup.read(func(entry *backupEntry) error {
			if entry.Seq > backup.last {
				t.Errorf("the bucket would begin at %d, and reuse %d", backup.last+1, entry.Seq)
			}
			return nil
		})
		if err != nil {
			t.Fatalf("it cannot be read again: %v", err)
		}
	})
}

func TestARestoredApplyKeepsItsNumberAfterOneThatWasLost(t *testing.T) {
	s := open(t).store
	backup := backupOf(t, backupEntry{Section: catalogSection, Seq: 1, Data: []byte("1")}, backupEntry{Section: catalogSection, Seq: 4, Data: []byte("4")})
	if err := backup.Restore(t.Context(), s, func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	for i, want := range [][]byte{[]byte("1"), codec.Pack(nil), codec.Pack(nil), []byte("4"), nil} {
		if m, err := s.Catalog.Get(t.Context(), streams.Query{Seq: uint64(i + 1)}); err != nil || !bytes.Equal(m.Data, want) {
			t.Errorf("apply %d is %q, %v", i+1, m.Data, err)
		}
	}
}

// tapped keeps what is written to a stream.
type tapped struct {
	streams.Stream
	writes []streams.Write
}

func (s *tapped) Append(ctx context.Context, writes []streams.Write) []streams.Ack {
	s.writes = append(s.writes, writes...)
	return s.Stream.Append(ctx, writes)
}

func TestNoWriteFromBeforeARestoreLandsAfterIt(t *testing.T) {
	s := open(t).store
	backup := backupOf(t,
		backupEntry{Section: archiveSection, Head: "1-3", Data: []byte("one")}, backupEntry{Section: archiveSection, Head: "4-5", Data: []byte("two")},
		backupEntry{Section: valueSection, Key: "run=life.value.0", Data: []byte("value")}, backupEntry{Section: memorySection, Key: "a.b", Data: []byte("entry")},
	)
	taps := map[string]*tapped{}
	for name, stream := range map[string]*streams.Stream{"archive": &s.Archive.Stream, "values": &s.Values, "memory": &s.Memory} {
		taps[name] = &tapped{Stream: *stream}
		*stream = taps[name]
	}
	restore := func(r *Restorer) {
		if err := r.Restore(t.Context(), s, func() error { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	restore(backup)
	late := map[string][]streams.Write{}
	for name, tap := range taps {
		late[name] = tap.writes
	}
	restore(backupOf(t, backupEntry{Section: archiveSection, Head: "1-9", Data: []byte("all")}))
	for name, writes := range late {
		if len(writes) == 0 {
			t.Errorf("nothing was restored to the %s", name)
		}
		for _, w := range writes {
			if _, err := Append(t.Context(), taps[name], w); !errors.Is(err, streams.ErrConflict) {
				t.Errorf("a late write of %q to the %s ends with %v", w.Data, name, err)
			}
		}
	}
}

func TestARestoreWaitsOutAnyDeletionThatIsNotAnswered(t *testing.T) {
	s := open(t).store
	backup := backupOf(t)
	for name, stream := range map[string]*streams.Stream{"archive": &s.Archive.Stream, "receipts": &s.Receipts} {
		ctx, cancel := context.WithCancel(t.Context())
		sound := *stream
		*stream = undeleted{sound, func() { time.AfterFunc(100*time.Millisecond, cancel) }}
		if err := backup.Restore(ctx, s, func() error { return nil }); !errors.Is(err, nats.ErrTimeout) || ctx.Err() == nil {
			t.Errorf("with the %s, the restore could be tried again at once: %v", name, err)
		}
		*stream = sound
	}
}
