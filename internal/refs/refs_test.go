package refs_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/testkit/expect"
	"github.com/stagebell/stagebell/schemas"
)

type partStore map[string][][]byte

func (s partStore) put(id string, format schemas.Format, data []byte) *schemas.Ref {
	s[id] = slices.Collect(slices.Chunk(data, schemas.PartBytes))
	return &schemas.Ref{ID: id, Size: int64(len(data)), Format: format}
}

func (s partStore) load(id string, part int) ([]byte, error) {
	if part >= len(s[id]) {
		return nil, schemas.ErrNoValue
	}
	return s[id][part], nil
}

// log stores each item but the last as a chunk of its own.
func (s partStore) log(merge bool, items ...any) *schemas.Log {
	l := schemas.Log{Merge: merge}
	for i, item := range items {
		if i > 0 {
			l.Prev = s.put(fmt.Sprint("chunk", len(s)), schemas.FormatPacked, codec.Pack(l))
		}
		l.Count, l.Tail = i+1, []msgpack.RawMessage{codec.Pack(item)}
	}
	return &l
}

func TestValueLoad(t *testing.T) {
	type object = map[string]any
	s, long := partStore{}, strings.Repeat("abc", schemas.PartBytes/2)
	for name, c := range map[string]struct {
		v    schemas.Value
		want any
	}{
		"null":       {schemas.Value{}, nil},
		"inline":     {schemas.Value{Inline: false}, false},
		"empty text": {schemas.Value{Ref: s.put("empty", schemas.FormatText, nil)}, ""},
		"two parts":  {schemas.Value{Ref: s.put("text", schemas.FormatText, []byte(long))}, long},
		"packed":     {schemas.Value{Ref: s.put("packed", schemas.FormatPacked, codec.Pack([]any{int64(1)}))}, []any{int64(1)}},
		"blob":       {refs.OfBlob(schemas.Blob{Ref: "b", Size: 1 << 31}), object{"ref": "b", "size": int64(1 << 31)}},
		"list":       {schemas.Value{Log: s.log(false, "a", nil, int64(3), nil)}, []any{"a", nil, int64(3), nil}},
		"empty list": {schemas.Value{Log: s.log(false)}, []any{}},
		"map":        {schemas.Value{Log: s.log(true, object{"a": "old", "b": true}, object{"a": "new"})}, object{"a": "new", "b": true}},
	} {
		got, err := refs.Load(c.v, s.load)
		expect.Value(t, name, got, err, c.want)
	}
}

func TestBadReferences(t *testing.T) {
	s := partStore{}
	s.put("a", schemas.FormatText, []byte("abc"))
	s.put("a.>", schemas.FormatText, []byte("abc"))
	for ref, want := range map[schemas.Ref]error{
		{ID: "missing", Size: 3}:                   schemas.ErrNoValue,
		{ID: "a.>", Size: 3}:                       schemas.ErrNoValue,
		{ID: "a", Size: 2}:                         schemas.ErrNoValue,
		{ID: "a", Size: -1}:                        schemas.ErrNoValue,
		{ID: "a", Size: schemas.PartBytes + 3}:     schemas.ErrNoValue,
		{ID: "a", Size: schemas.MaxValueBytes + 1}: schemas.ErrValueTooLarge,
	} {
		if _, err := refs.Load((schemas.Value{Ref: &ref}), s.load); !errors.Is(err, want) {
			t.Errorf("%v: got %v", ref, err)
		}
	}
}

func TestALogThatLinksToItselfIsRefused(t *testing.T) {
	s := partStore{}
	l := schemas.Log{Count: 1, Prev: &schemas.Ref{ID: "ring", Size: 1}}
	l.Prev.Size = int64(len(codec.Pack(l)))
	s.put("ring", schemas.FormatPacked, codec.Pack(l))
	loads := 0
	_, err := refs.Items(l, func(id string, part int) ([]byte, error) {
		loads++
		if loads > 100 {
			t.Fatal("it goes round and round")
		}
		return s.load(id, part)
	})
	if !errors.Is(err, schemas.ErrNoValue) {
		t.Errorf("got %v", err)
	}
}

func TestValueSizeIsCloseToThePackedSize(t *testing.T) {
	text := strings.Repeat("x", 1000)
	for _, v := range []any{text, []any{text, 1.5, nil}, map[string]any{text: []any{text}}} {
		if size, packed := refs.Size((schemas.Value{Inline: v})), int64(len(codec.Pack(v))); size < packed-16 || size > packed+16 {
			t.Errorf("size %d, packed %d", size, packed)
		}
	}
}

func TestTheLimitOnItems(t *testing.T) {
	for _, n := range []int{schemas.MaxValueItems, schemas.MaxValueItems + 1} {
		packed := codec.Pack(make([]bool, n))
		load := func(_ string, part int) ([]byte, error) {
			return packed[part*schemas.PartBytes : min((part+1)*schemas.PartBytes, len(packed))], nil
		}
		_, errPacked := refs.Load(schemas.Value{Ref: &schemas.Ref{ID: schemas.UploadPrefix, Size: int64(len(packed)), Format: schemas.FormatPacked}}, load)
		_, errJSON := codec.ParseJSON([]byte("[" + strings.Repeat("true,", n-1) + "true]"))
		for _, err := range []error{errPacked, errJSON} {
			if n > schemas.MaxValueItems && !errors.Is(err, codec.ErrTooManyItems) || n == schemas.MaxValueItems && err != nil {
				t.Errorf("%d items: %v", n, err)
			}
		}
	}
}
