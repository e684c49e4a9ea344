package reducer

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// inlineBytes is the most that one value, or the tail of one log, adds to a record.
	inlineBytes = 2 << 10
	// refBytes is about the size of a reference: nothing smaller is worth moving out.
	refBytes = 48
	// smallBytes is the most that a value may have to be stored with its record, and move to the archive with it.
	smallBytes = 64 << 10
	// maxLoadedBytes is the most that a revision keeps at hand of what it has loaded.
	maxLoadedBytes = 2 * schemas.MaxValueBytes
)

// store reads values by reference, and gathers the ones that a revision makes. Their ids are hashes
// of their content, so making a revision twice stores nothing twice.
type store struct {
	stored refs.Loader
	chunks *refs.Chunks
	meter  func(int64) error
	fresh  map[string][]byte
	loaded map[schemas.Value]any // by Ref or Log pointer

	freshBytes, loadedBytes, loadedWeight int64
	// room bounds freshBytes, since a revision may be of many messages and many calls.
	room int64
	// small is set if the tree has a life, and so keeps small values in the bucket.
	small bool
	// fault is a failure to read, which says nothing about the run and voids the revision.
	fault error
}

func (s *store) spend(units int64) error {
	if s.fault == nil && s.meter != nil {
		s.fault = s.meter(units)
	}
	return s.fault
}

func (s *store) part(id string, part int) ([]byte, error) {
	if data, ok := s.fresh[id]; ok {
		from := min(part*schemas.PartBytes, len(data))
		return data[from:min(from+schemas.PartBytes, len(data))], nil
	}
	if s.fault != nil {
		return nil, s.fault
	}
	data, err := s.stored(id, part)
	if err != nil && !errors.Is(err, schemas.ErrNoValue) {
		s.fault = err
	}
	return data, err
}

func (s *store) load(v schemas.Value) (any, error) {
	if v.Ref == nil && v.Log == nil {
		return v.Inline, nil
	}
	if plain, ok := s.loaded[v]; ok {
		return plain, nil
	}
	size := min(max(refs.Size(v), 0), schemas.MaxValueBytes)
	if _, isBlob := refs.Blob(v); isBlob {
		size = 0
	}
	if err := s.afford(size, 0, size); err != nil {
		return nil, err
	}
	var weight int64
	plain, err := refs.LoadWithin(v, s.part, s.chunks, func(more int64) error {
		weight += more
		return s.afford(size, weight, more)
	})
	if err != nil {
		return plain, err
	}
	s.loadedBytes, s.loadedWeight = s.loadedBytes+size, s.loadedWeight+weight
	if s.loaded == nil || s.loadedBytes > min(maxLoadedBytes, s.room) || s.loadedWeight > s.room {
		s.loaded, s.loadedBytes, s.loadedWeight = map[schemas.Value]any{}, size, weight
	}
	s.loaded[v] = plain
	return plain, nil
}

// afford refuses a value of some size, and some weight once it is decoded, that the coordinator has no memory for.
// Otherwise it spends the part of that which is new.
func (s *store) afford(size, weight, fresh int64) error {
	// A step copies both a few times, to check, digest, expand and store the value. It may take half of the
	// coordinator's memory, of which room is an eighth.
	if takes, has := 4*size+2*weight, 4*s.room; takes > has {
		return fmt.Errorf("working with it takes about %d MiB, and the limit that follows from the coordinator's memory is %d MiB: "+
			"give serve more, or put the value in a blob field", takes>>20, has>>20)
	}
	return s.spend(fresh)
}

// affordJSON is afford for text that is about to be decoded.
func (s *store) affordJSON(text string) error {
	weight := codec.JSONWeight(text)
	return s.afford(int64(len(text)), weight, weight)
}

// text loads a string, or a blob's content.
func (s *store) text(v schemas.Value) (string, error) {
	if _, isBlob := refs.Blob(v); isBlob {
		size := min(max(refs.Size(v), 0), schemas.MaxValueBytes)
		if err := s.afford(size, 0, size); err != nil {
			return "", err
		}
		return refs.Text(v, s.part)
	}
	plain, err := s.load(v)
	return codec.Text(plain), err
}

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return lowerBase32.EncodeToString(sum[:16])
}

func (s *store) put(data []byte, format schemas.Format) *schemas.Ref {
	if s.fresh == nil {
		s.fresh = map[string][]byte{}
	}
	id := "h" + digest(data)
	if s.small && len(data) <= smallBytes {
		id = stored.SmallPrefix + id[1:]
	}
	s.freshBytes += int64(len(data) - len(s.fresh[id]))
	s.fresh[id] = data
	return &schemas.Ref{ID: id, Size: int64(len(data)), Format: format}
}

// makeRoom is called before a value of some size is made. The first has room, whatever its size.
func (s *store) makeRoom(size int64) error {
	if s.freshBytes > 0 && s.freshBytes+min(size, schemas.MaxValueBytes) > s.room {
		return fmt.Errorf("the values made in one step pass the limit of %d MiB, which follows from the coordinator's memory: lower "+
			"the concurrency, or let each call read a large field from the context instead of from its input", s.room>>20)
	}
	return s.spend(size)
}

// hold keeps a plain value in place if it is no larger than inline, and otherwise by reference.
func (s *store) hold(plain any, inline int) (schemas.Value, error) {
	v := schemas.Value{Inline: plain}
	size := refs.Size(v)
	if size <= int64(inline) {
		return v, nil
	}
	if err := s.makeRoom(size); err != nil {
		return schemas.Value{}, err
	}
	var data []byte
	format := schemas.FormatText
	if text, isText := plain.(string); isText {
		data = []byte(text)
	} else {
		data, format = codec.Pack(plain), schemas.FormatPacked
	}
	if len(data) > schemas.MaxValueBytes {
		return schemas.Value{}, schemas.ErrValueTooLarge
	}
	return schemas.Value{Ref: s.put(data, format)}, nil
}

// push appends packed items to a log, and moves its tail out once that is larger than inline.
func (s *store) push(log *schemas.Log, inline int, items ...[]byte) {
	for _, item := range items {
		log.Tail, log.Count, log.Bytes = append(log.Tail, item), log.Count+1, log.Bytes+int64(len(item))
	}
	size := 0
	for _, item := range log.Tail {
		size += len(item)
	}
	if size > inline {
		log.Prev, log.Tail = s.put(codec.Pack(log), schemas.FormatPacked), nil
	}
}

// earlier loads the chunk before a log's tail. Every stored chunk has items, which rules out a ring.
func (s *store) earlier(log *schemas.Log) (chunk schemas.Log, err error) {
	if log.Prev != nil {
		err = refs.Unpack(*log.Prev, s.part, &chunk)
	}
	if err == nil && len(chunk.Tail) == 0 {
		err = schemas.ErrNoValue
	}
	return chunk, err
}

// pop removes a log's newest item, and decodes it into v.
func (s *store) pop(log *schemas.Log, v any) error {
	if len(log.Tail) == 0 {
		earlier, err := s.earlier(log)
		if err != nil {
			return err
		}
		*log = earlier
	}
	item := log.Tail[len(log.Tail)-1]
	log.Tail, log.Count, log.Bytes = log.Tail[:len(log.Tail)-1], log.Count-1, log.Bytes-int64(len(item))
	return codec.Unpack(item, v)
}

// maxLogBytes leaves room for the frame around a log's items.
const maxLogBytes = schemas.MaxValueBytes - 1<<10

// extend returns a list or map as a log, with more items or keys. It leaves the base as it is.
func (s *store) extend(base *schemas.Log, more any, inline int) (schemas.Value, error) {
	var log schemas.Log
	if base != nil {
		log = *base
		log.Tail = slices.Clip(log.Tail)
	}
	if err := s.makeRoom(refs.Size(schemas.Value{Inline: more})); err != nil {
		return schemas.Value{}, err
	}
	items, isList := more.([]any)
	if !isList {
		items, log.Merge = []any{more}, true
	}
	packed, size := make([][]byte, len(items)), log.Bytes
	for i, item := range items {
		packed[i] = codec.Pack(item)
		size += int64(len(packed[i]))
		if size > maxLogBytes {
			return schemas.Value{}, schemas.ErrValueTooLarge
		}
	}
	s.push(&log, inline, packed...)
	return schemas.Value{Log: &log}, nil
}

// shrink moves all that it can of a field's value out of the record.
func (s *store) shrink(v schemas.Value, f *compiled.Field) schemas.Value {
	smaller, err := v, error(nil)
	switch {
	case v.Log != nil && len(v.Log.Tail) > 0:
		log := *v.Log
		s.push(&log, refBytes)
		smaller = schemas.Value{Log: &log}
	case v.Inline == nil || f == nil || refs.Size(v) <= 2*refBytes:
	case fieldtype.Collects(f.Type):
		smaller, err = s.extend(nil, v.Inline, 0)
	default:
		smaller, err = s.hold(v.Inline, 0)
	}
	if err != nil {
		return v
	}
	return smaller
}

// lazyList lets an expression take a long list's size, or one of its items, without loading the rest.
type lazyList struct {
	values *store
	log    *schemas.Log
}

func (l lazyList) Len() int { return l.log.Count }

func (l lazyList) At(i int) (item any, err error) {
	if i >= l.log.Count-len(l.log.Tail) {
		err = codec.Unpack(l.log.Tail[i-(l.log.Count-len(l.log.Tail))], &item)
		return item, err
	}
	if l.log.Prev != nil && i == l.log.Count-1 {
		earlier, err := l.values.earlier(l.log)
		if err == nil {
			err = codec.Unpack(earlier.Tail[len(earlier.Tail)-1], &item)
		}
		return item, err
	}
	return itemOf(l, i)
}

func itemOf(list expr.Lazy, i int) (any, error) {
	items, err := list.All()
	if err != nil || i >= len(items) {
		return nil, errors.Join(err, schemas.ErrNoValue)
	}
	return items[i], nil
}

func (l lazyList) All() ([]any, error) {
	plain, err := l.values.load(schemas.Value{Log: l.log})
	items, _ := plain.([]any)
	return items, err
}
