package archive

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// A segment may come from a backup, and so be anything. With inBlock, the data is what one block unpacks to.
func FuzzSegment(f *testing.F) {
	entries := []stored.Entry{
		{Seq: 1, Key: "a", Head: "head", Data: []byte("record")}, {Seq: 1, Key: "a.life.s1.0", Data: []byte("value")}, {Seq: 2, Key: "b", Above: "a"},
	}
	raw, _ := msgpack.Marshal(entries)
	f.Add(new(Packer).Encode(entries), false)
	f.Add(raw, true)
	f.Add([]byte("\x81\xa6blocks\xdd\x00\x80\x00\x00"), false) // lists that claim 8 million items
	f.Add([]byte("\xdd\x00\x80\x00\x00"), true)
	var packer Packer
	f.Fuzz(func(t *testing.T, body []byte, inBlock bool) {
		if inBlock {
			body, _ = msgpack.Marshal(&segment{V: stored.Format, Blocks: []block{{Data: zstd.EncodeTo(nil, body)}}})
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		all, err := Decode(body)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; took > 4*schemas.MaxValueBytes {
			t.Fatalf("%d bytes took %d MiB", len(body), took>>20)
		}
		if err != nil {
			if !errors.Is(err, ErrDamaged) && !errors.Is(err, streams.ErrIncompatible) {
				t.Fatalf("the error is of no kind: %v", err)
			}
			return
		}
		Sort(all)
		again, err := open(packer.Encode(all))
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range all {
			found, err := again.find(e.Root(), e.Key, func(i int) ([]stored.Entry, error) { return again.Blocks[i].entries() })
			if !slices.ContainsFunc(found, func(o stored.Entry) bool { return o.Seq == e.Seq && o.Head == e.Head && bytes.Equal(o.Data, e.Data) }) {
				t.Fatalf("written again, %+v is not found: %v", e, err)
			}
		}
	})
}
