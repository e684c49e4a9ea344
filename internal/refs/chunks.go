package refs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// chunkRoom is the memory of each of the two generations that [Chunks] keeps.
const chunkRoom = 8 << 20

// Chunks keeps the stored parts of logs decoded, so that reading a list again after it has grown costs little more than its
// new items. An id is a hash of the content, so nothing goes stale. The zero value is ready, and nil keeps nothing.
type Chunks struct {
	mu         sync.Mutex
	young, old map[string]*chunk
	bytes      int64 // of the young
}

type chunk struct {
	prev   *schemas.Ref
	items  []any
	weight int64
}

// Load returns a log's list or map, whose items it shares with other callers: change none. Afford is as in [LoadWithin], and is
// told the same whatever is kept.
func (c *Chunks) Load(l schemas.Log, read func(schemas.Ref) ([]byte, error), afford func(weight int64) error) (any, error) {
	if err := afford(codec.Shape{Items: uint64(max(l.Count, 0))}.Weight()); err != nil {
		return nil, err
	}
	var parts [][]any
	seen := map[string]bool{}
	next, err := decodeChunk(l, afford)
	for ; err == nil; next, err = c.get(*next.prev, read, afford) {
		parts = append(parts, next.items)
		if next.prev == nil {
			break
		}
		if seen[next.prev.ID] {
			return nil, errRing
		}
		seen[next.prev.ID] = true
	}
	if err != nil {
		return nil, err
	}
	slices.Reverse(parts)
	items := slices.Concat(parts...)
	if items == nil {
		items = []any{}
	}
	if !l.Merge {
		return items, nil
	}
	union := map[string]any{}
	for _, item := range items {
		patch, _ := item.(map[string]any)
		maps.Copy(union, patch)
	}
	return union, nil
}

var errRing = fmt.Errorf("%w: the log links to itself", schemas.ErrNoValue)

func decodeChunk(l schemas.Log, afford func(int64) error) (*chunk, error) {
	var nested codec.Shape
	for _, item := range l.Tail {
		nested.AddPacked(item)
	}
	if err := afford(nested.Weight()); err != nil {
		return nil, err
	}
	items, err := unpackAll[any](l.Tail)
	return &chunk{l.Prev, items, nested.Weight()}, err
}

func (c *Chunks) get(ref schemas.Ref, read func(schemas.Ref) ([]byte, error), afford func(int64) error) (*chunk, error) {
	if kept := c.keep(ref, nil); kept != nil {
		return kept, afford(kept.weight)
	}
	var l schemas.Log
	data, err := read(ref)
	if err == nil {
		err = codec.Unpack(data, &l)
	}
	if err != nil {
		return nil, err
	}
	decoded, err := decodeChunk(l, afford)
	if err == nil {
		c.keep(ref, decoded)
	}
	return decoded, err
}

// keep returns the chunk that is kept for a reference, which is fresh if there was none. Whatever is used stays young.
func (c *Chunks) keep(ref schemas.Ref, fresh *chunk) *chunk {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept := c.young[ref.ID]; kept != nil {
		return kept
	}
	kept := cmp.Or(c.old[ref.ID], fresh)
	if kept == nil {
		return nil
	}
	size := ref.Size + kept.weight + codec.Shape{Items: uint64(len(kept.items)) + 8}.Weight()
	if size > chunkRoom {
		return kept
	}
	if c.bytes += size; c.young == nil || c.bytes > chunkRoom {
		c.young, c.old, c.bytes = map[string]*chunk{}, c.young, size
	}
	c.young[ref.ID] = kept
	return kept
}
