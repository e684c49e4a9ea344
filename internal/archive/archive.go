package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/singleflight"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Segment says where a span's entries are.
type Segment struct {
	Span
	// Stream tells the archive from an earlier one of its name, and Seq is the segment's place in it.
	Stream schemas.Time
	Seq    uint64
	Bytes  int
}

// Archive is safe for concurrent use.
type Archive struct {
	streams.Stream
	subject string

	reading singleflight.Group
	recent  *lru.Cache[Segment, *segment]
	// unpacked has the blocks that were read last. A listing with texts, a tree's events and a transcript each read many
	// keys from every block of a segment, in no order, and a block takes far longer to unpack than to search.
	unpacked *lru.Cache[blockID, []stored.Entry]
}

type blockID struct {
	Segment
	place int
}

// How many segments are kept, each of up to MaxBytes, and how many blocks, each of up to keptBlockBytes.
const keptSegments, keptBlocks, keptBlockBytes = 16, 32, 2 * blockBytes

// New returns a namespace's archive.
func New(stream streams.Stream, ns subjects.Namespace) *Archive {
	recent, _ := lru.New[Segment, *segment](keptSegments) // it fails only for a size below 1
	unpacked, _ := lru.New[blockID, []stored.Entry](keptBlocks)
	return &Archive{Stream: stream, subject: topology.Archive(ns), recent: recent, unpacked: unpacked}
}

// ErrReplaced reports a segment that has been deleted since it was listed.
var ErrReplaced = errors.New("the segment has been replaced")

// Advice is for the operator of an archive that has lost something.
const Advice = "restore a backup into a new mesh, or start each serve once with --accept-loss"

// ErrMissing reports a segment that is gone, and that none has replaced.
var ErrMissing = fmt.Errorf("%w: a segment is missing: %s", ErrDamaged, Advice)

// throughHeader has the last sequence of the bucket that the archive covers with this segment.
const throughHeader = "Stagebell-Through"

// Write returns the message that adds a segment to an archive that has come through some sequence.
func (a *Archive) Write(span Span, body []byte, through uint64) streams.Write {
	header := nats.Header{spanHeader: {span.String()}, throughHeader: {strconv.FormatUint(max(through, span.Last), 10)}}
	return streams.Write{Subject: a.subject, Header: header, Data: body}
}

// Through returns the last sequence of the bucket that the archive covers.
func (a *Archive) Through(ctx context.Context) (uint64, error) {
	state, err := a.State(ctx)
	if err != nil || state.Messages == 0 {
		return 0, err
	}
	m, err := a.Get(ctx, streams.Query{Seq: state.Last, Fixed: true})
	through, _ := strconv.ParseUint(m.Header.Get(throughHeader), 10, 64)
	return through, err
}

// SpanOf returns the span of a message, unless that is no segment.
func SpanOf(m *streams.Message) (Span, bool) { return ParseSpan(m.Header.Get(spanHeader)) }

// List returns the segments that were added after a sequence, in that order and without their sizes. It goes
// on to the end that the stream has by then, so that it has whatever has replaced a segment that it misses.
func (a *Archive) List(ctx context.Context, state streams.State, after uint64) (added []Segment, last uint64, err error) {
	if state.Messages == 0 { // as a restore may leave it, past its first sequence
		return nil, max(after, state.Last), nil
	}
	created := state.Created
	take := func(m *streams.Message) bool {
		if span, ok := SpanOf(m); ok {
			added = append(added, Segment{Span: span, Stream: created, Seq: m.Seq})
		}
		after = max(after, m.Seq)
		return true
	}
	for after < state.Last {
		if state.Last-after <= 4 { // which spares the making of a consumer
			m, err := a.Get(ctx, streams.Query{Seq: after + 1, Fixed: true})
			if err != nil {
				return nil, 0, err
			}
			if m.Seq != 0 {
				take(&m)
				continue
			}
		}
		if err := streams.Through(ctx, a, streams.Cursor{From: after + 1, HeadersOnly: true}, state.Last, take); err != nil {
			return nil, 0, err
		}
		after = max(after, state.Last)
		if state, err = a.State(ctx); err != nil {
			return nil, 0, err
		} else if state.Created != created {
			return nil, 0, ErrReplaced
		}
	}
	return added, after, nil
}

// Current returns those of some segments that no later one replaces, by span, and the others.
func Current(added []Segment) (current, replaced []Segment) {
	for _, s := range added {
		from, _ := slices.BinarySearchFunc(current, s.First, func(c Segment, first uint64) int { return cmp.Compare(c.Last, first) })
		to := from
		for to < len(current) && current[to].First <= s.Last {
			to++
		}
		replaced = append(replaced, current[from:to]...)
		current = slices.Replace(current, from, to, s)
	}
	return current, replaced
}

// Body returns a segment as it is stored.
func (a *Archive) Body(ctx context.Context, s Segment) ([]byte, error) {
	if s.Seq == 0 {
		return nil, ErrReplaced
	}
	m, err := a.Get(ctx, streams.Query{Seq: s.Seq, Fixed: true})
	if span, _ := SpanOf(&m); err == nil && span != s.Span {
		err = ErrReplaced
	}
	return m.Data, err
}

// Find returns the entries that a segment has for one key of a tree, oldest first.
func (a *Archive) Find(ctx context.Context, s Segment, root, key string) ([]stored.Entry, error) {
	opened, cached := a.recent.Get(s)
	if !cached {
		read, err, _ := a.reading.Do(strconv.FormatUint(s.Seq, 10), func() (any, error) {
			body, err := a.Body(context.WithoutCancel(ctx), s)
			if err != nil {
				return nil, err
			}
			return open(body)
		})
		if err != nil {
			return nil, err
		}
		opened = read.(*segment)
		a.recent.Add(s, opened)
	}
	return opened.find(root, key, func(i int) ([]stored.Entry, error) { return a.unpack(blockID{s, i}, &opened.Blocks[i]) })
}

// unpack returns a block's entries. They are shared: change none.
func (a *Archive) unpack(id blockID, b *block) ([]stored.Entry, error) {
	if entries, kept := a.unpacked.Get(id); kept {
		return entries, nil
	}
	entries, err := b.entries()
	size := 0
	for i := range entries {
		size += Size(&entries[i])
	}
	if err == nil && size <= keptBlockBytes {
		a.unpacked.Add(id, entries)
	}
	return entries, err
}
