package archive

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/subjects"
)

// shelf is a stream that can only be read, by sequence.
type shelf struct {
	streams.Stream
	writes []streams.Write
}

func (s *shelf) Get(_ context.Context, q streams.Query) (streams.Message, error) {
	return streams.Message{Seq: q.Seq, Header: s.writes[q.Seq-1].Header, Data: s.writes[q.Seq-1].Data}, nil
}

func TestFindUnpacksEachBlockOnce(t *testing.T) {
	const keys = 3000 // which fill three blocks
	stream, span := new(shelf), Span{First: 1, Last: keys}
	a := New(stream, subjects.Default)
	add := func(word string) (Segment, []stored.Entry) {
		entries := make([]stored.Entry, keys)
		for i := range entries {
			entries[i] = stored.Entry{Seq: uint64(i + 1), Key: fmt.Sprintf("r%04d", i), Data: fmt.Append(nil, i, strings.Repeat(word, 50))}
		}
		stream.writes = append(stream.writes, a.Write(span, new(Packer).Encode(entries), 0))
		return Segment{Span: span, Seq: uint64(len(stream.writes))}, entries
	}
	for _, word := range []string{"this", "that"} { // the second replaces the first
		segment, entries := add(word)
		readAll := func() {
			for i := range keys {
				want := entries[i*1201%keys]
				found, err := a.Find(t.Context(), segment, want.Key, want.Key)
				if err != nil || !reflect.DeepEqual(found, []stored.Entry{want}) {
					t.Fatalf("got %v, %v; want %v", found, err, want)
				}
				clear(found[0].Data) // which the next pass must not see
			}
		}
		if each := testing.AllocsPerRun(1, readAll) / keys; each > 100 {
			t.Errorf("a key takes %.0f allocations, as if its block's thousand entries were unpacked for it", each)
		}
	}
}
