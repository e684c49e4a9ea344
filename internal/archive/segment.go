// Package archive holds what has left the bucket, as compressed segments in a stream.
//
// Each segment has the entries of one span of the bucket's sequences, and together they cover all from the
// first on. A segment never changes. To erase or merge, a new one is added for the span of one or more, which
// are then deleted; until they are, the newest counts.
package archive

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Span is the bucket's sequences from First to Last, both included.
type Span struct{ First, Last uint64 }

// spanHeader has a segment's span, so that a listing needs no more than headers.
const spanHeader = "Stagebell-Span"

func (s Span) String() string { return fmt.Sprintf("%d-%d", s.First, s.Last) }

// ParseSpan is the inverse of [Span.String].
func ParseSpan(text string) (s Span, ok bool) {
	_, err := fmt.Sscanf(text, "%d-%d", &s.First, &s.Last)
	return s, err == nil && s.First >= 1 && s.First <= s.Last
}

// segment is the body of a message. Its entries are in order of root, key and sequence, which puts those that
// are alike side by side. They are cut into blocks, so that a reader of one run unpacks little else.
type segment struct {
	V      int     `msgpack:"v"`
	Blocks []block `msgpack:"blocks"`
}

// block is zstd of a MessagePack list of entries. Root and Key are those of its first.
type block struct {
	Root string `msgpack:"root"`
	Key  string `msgpack:"key"`
	Data []byte `msgpack:"data"`
}

const (
	blockBytes = 256 << 10
	// MaxBytes leaves room around the largest record, if that cannot be compressed at all.
	MaxBytes = schemas.MaxMessageBytes + 8<<10
)

var unpacker, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(schemas.MaxValueBytes)) // it fails only for a bad option

// Size is about what an entry adds to a segment before that is compressed.
func Size(e *stored.Entry) int { return len(e.Key) + len(e.Head) + len(e.Data) + len(e.Above) + 16 }

// Sort puts entries in a segment's order.
func Sort(entries []stored.Entry) {
	slices.SortFunc(entries, func(a, b stored.Entry) int {
		if a.Key == b.Key && a.Above == b.Above {
			return cmp.Compare(a.Seq, b.Seq)
		}
		return compare(a.Root(), a.Key, b.Root(), b.Key)
	})
}

func compare(rootA, keyA, rootB, keyB string) int {
	if rootA != rootB {
		return strings.Compare(rootA, rootB)
	}
	return strings.Compare(keyA, keyB)
}

// Packer encodes segments, one at a time. It keeps some megabytes from one to the next. Its zero value is ready.
type Packer struct {
	thorough, quick *zstd.Encoder
	raw             bytes.Buffer
	packed          []byte
}

// Encode returns the body of a segment, for entries in the order of [Sort].
func (p *Packer) Encode(entries []stored.Entry) []byte {
	var blocks [][]stored.Entry
	for len(entries) > 0 {
		n := 0
		for size := 0; n < len(entries) && size < blockBytes; n++ {
			size += Size(&entries[n])
		}
		blocks, entries = append(blocks, entries[:n]), entries[n:]
	}
	return p.encode(blocks)
}

func (p *Packer) encode(blocks [][]stored.Entry) []byte {
	s := segment{V: stored.Format}
	e := msgpack.NewEncoder(&p.raw)
	e.UseCompactInts(true)
	p.packed = p.packed[:0]
	for _, entries := range blocks {
		p.raw.Reset()
		_ = e.Encode(entries) // a buffer takes anything
		from := len(p.packed)
		p.packed = p.encoderFor(p.raw.Len()/len(entries)).EncodeAll(p.raw.Bytes(), p.packed)
		s.Blocks = append(s.Blocks, block{entries[0].Root(), entries[0].Key, p.packed[from:]})
	}
	p.raw.Reset()
	_ = e.Encode(&s) // as above
	return slices.Clone(p.raw.Bytes())
}

// encoderFor looks hard for repeats among small entries, which are revisions and have many. Large ones are users' values.
func (p *Packer) encoderFor(entryBytes int) *zstd.Encoder {
	const large = 2 << 10
	encoder, level := &p.thorough, zstd.SpeedDefault
	if entryBytes > large {
		encoder, level = &p.quick, zstd.SpeedFastest
	}
	if *encoder == nil {
		*encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithAllLitEntropyCompression(true), // as above
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2*blockBytes))
	}
	return *encoder
}

// Edit returns a segment with only the entries that keep says so of, as it leaves them. Each stays in its block: with
// other neighbours, fewer could take more room.
func Edit(body []byte, keep func(*stored.Entry) (bool, error)) (edited []byte, kept []stored.Entry, err error) {
	s, err := open(body)
	if err != nil {
		return nil, nil, err
	}
	var blocks [][]stored.Entry
	for i := range s.Blocks {
		entries, err := s.Blocks[i].entries()
		from := len(kept)
		for j := 0; j < len(entries) && err == nil; j++ {
			var stays bool
			stays, err = keep(&entries[j])
			if stays {
				kept = append(kept, entries[j])
			}
		}
		if err != nil {
			return nil, nil, err
		}
		if len(kept) > from {
			blocks = append(blocks, kept[from:])
		}
	}
	return new(Packer).encode(blocks), kept, nil
}

// ErrDamaged reports an archive that lacks a segment, or has one that cannot be read.
var ErrDamaged = task.Final(errors.New("the archive is damaged"))

func open(body []byte) (*segment, error) {
	s := new(segment)
	if err := codec.Unpack(body, s); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if s.V > stored.Format {
		return nil, fmt.Errorf("%w: a segment has format %d: use a newer stagebell", streams.ErrIncompatible, s.V)
	}
	return s, nil
}

func (b *block) entries() (entries []stored.Entry, err error) {
	raw, err := unpacker.DecodeAll(b.Data, nil)
	if err == nil {
		err = codec.Unpack(raw, &entries)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return entries, nil
}

// Decode returns all of a segment's entries, in the order of [Sort].
func Decode(body []byte) (all []stored.Entry, err error) {
	s, err := open(body)
	if err != nil {
		return nil, err
	}
	for i := range s.Blocks {
		entries, err := s.Blocks[i].entries()
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

// find returns copies of one key's entries, oldest first.
func (s *segment) find(root, key string, unpack func(block int) ([]stored.Entry, error)) (found []stored.Entry, err error) {
	i, _ := slices.BinarySearchFunc(s.Blocks, 0, func(b block, _ int) int { return compare(b.Root, b.Key, root, key) })
	for i = max(i-1, 0); i < len(s.Blocks) && compare(s.Blocks[i].Root, s.Blocks[i].Key, root, key) <= 0; i++ {
		entries, err := unpack(i)
		if err != nil {
			return nil, err
		}
		for j := range entries {
			if entries[j].Key == key && entries[j].Root() == root {
				found = append(found, entries[j])
				found[len(found)-1].Data = slices.Clone(entries[j].Data)
			}
		}
	}
	return found, nil
}
