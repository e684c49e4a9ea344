package codec_test

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/testkit/expect"
	"github.com/stagebell/stagebell/schemas"
)

func packableValues() []any {
	values := []any{
		nil, false, true, 0.0, 2.0, -1.5, math.MaxFloat64, "", "\xff\x00", []any{}, map[string]any{},
		map[string]any{"": []any{nil, map[string]any{"a": 1.0}}}, nestedList(schemas.MaxValueDepth),
		int64(math.MaxInt64), int64(math.MinInt64),
	}
	for _, n := range []int{0, 15, 16, 31, 32, 127, 128, 255, 256, 65535, 65536} { // where the encoding changes
		entries := map[string]any{}
		for i := range n {
			entries[fmt.Sprint(i)] = nil
		}
		values = append(values, int64(n), int64(-n-1), int64(n)<<16, strings.Repeat("x", n), make([]any, n), entries)
	}
	return values
}

// logOf is a log whose first item is stored elsewhere.
func logOf(merge bool, last any) *schemas.Log {
	first := &schemas.Ref{ID: "chunk", Size: 20, Format: schemas.FormatPacked}
	return &schemas.Log{Count: 2, Prev: first, Tail: []msgpack.RawMessage{codec.Pack(last)}, Merge: merge}
}

func TestPackRoundTrip(t *testing.T) {
	for i, v := range packableValues() {
		var got any
		err := codec.Unpack(codec.Pack(v), &got)
		expect.Value(t, fmt.Sprint("plain ", i), got, err, v)

		held := schemas.Value{Ref: &schemas.Ref{ID: "left-over"}}
		err = codec.Unpack(codec.Pack(schemas.Value{Inline: v}), &held)
		expect.Value(t, fmt.Sprint("inline ", i), held, err, schemas.Value{Inline: v})
	}
	for _, v := range []schemas.Value{refs.OfBlob(schemas.Blob{Ref: "a", Size: 1 << 32}), {Log: logOf(true, nil)}} {
		var got schemas.Value
		err := codec.Unpack(codec.Pack(v), &got)
		expect.Value(t, "by reference", got, err, v)
	}
}

func TestWithout(t *testing.T) {
	for _, padding := range []int{0, 20} { // a larger map begins in another way
		for i, v := range packableValues() {
			all, want := map[string]any{"drop": v, "keep": v, "z": "drop"}, map[string]any{"drop": nil, "keep": v, "z": "drop"}
			for n := range padding {
				all[fmt.Sprint(n)], want[fmt.Sprint(n)] = true, true
			}
			if got := codec.Without(codec.Pack(all), "drop", "absent"); !bytes.Equal(got, codec.Pack(want)) {
				t.Errorf("value %d, among %d others, became %.80q", i, padding, got)
			}
		}
	}
	whole := codec.Pack(map[string]any{"drop": "text", "keep": "text"})
	for _, data := range [][]byte{nil, codec.Pack("drop"), codec.Pack([]any{"drop", 1.0}), whole[:len(whole)-1], {0xde, 0}} {
		if got := codec.Without(data, "drop"); !bytes.Equal(got, data) {
			t.Errorf("%q, which is no whole map, became %q", data, got)
		}
	}
}

func TestPackIsDeterministic(t *testing.T) {
	entries := map[string]any{}
	for i := range 50 {
		entries[fmt.Sprint(i)] = int64(i)
	}
	for _, v := range []any{entries, schemas.Fields(entries), schemas.Value{Inline: []any{entries}}} {
		first := codec.Pack(v)
		codec.Pack("this reuses the buffer")
		if !bytes.Equal(first, codec.Pack(v)) {
			t.Errorf("%T packs in more than one way", v)
		}
	}
}

var packedByOthers = map[string]any{
	"\xca\x3f\xc0\x00\x00":                 1.5,
	"\xc4\x01a":                            "a",
	"\xcf\x00\x00\x00\x00\x00\x00\x00\x01": int64(1),
	"\xdc\x00\x01\xd0\xff":                 []any{int64(-1)},

	"":                                     expect.Refusal("not one whole"),
	"\x01\x02":                             expect.Refusal("not one whole"),
	"\xdd\xff\xff\xff\xff":                 expect.Refusal("not one whole"),
	"\xdf\xff\xff\xff\xff":                 expect.Refusal("not one whole"),
	"\xdb\xff\xff\xff\xffa":                expect.Refusal("not one whole"),
	"\xda\x00":                             expect.Refusal("not one whole"),
	"\xd6\xff\x00\x00\x00\x00":             expect.Refusal("extension"),
	"\x81\x01\x01":                         expect.Refusal("string"),
	"\xcf\xff\xff\xff\xff\xff\xff\xff\xff": expect.Refusal("64 signed bits"),
	"\xca\x7f\x80\x00\x00":                 expect.Refusal("finite"),
	"\x91\xcb\x7f\xf8\x00\x00\x00\x00\x00\x01": expect.Refusal("finite"),

	strings.Repeat("\x91", schemas.MaxValueDepth+1) + "\x01": expect.Refusal("levels deep"),
	strings.Repeat("\x91", 5000) + "\x01":                    expect.Refusal("levels deep"),
}

func TestUnpack(t *testing.T) {
	for data, want := range packedByOthers {
		var got any
		err := codec.Unpack([]byte(data), &got)
		expect.Value(t, fmt.Sprintf("%x", data), got, err, want)
	}
	for _, v := range []any{"a", map[string]any{}, map[string]any{"x": true}, map[string]any{"v": true, "ref": nil}} {
		expect.Value(t, fmt.Sprint(v), nil, codec.Unpack(codec.Pack(v), new(schemas.Value)), expect.Refusal("one key"))
	}
}

func FuzzUnpack(f *testing.F) {
	for data := range packedByOthers {
		f.Add([]byte(data))
	}
	for _, v := range packableValues() {
		if data := codec.Pack(schemas.Value{Inline: v}); len(data) < 200 {
			f.Add(data)
		}
	}
	f.Add(codec.Pack(schemas.Value{Log: logOf(false, "b")}))
	f.Add(codec.Pack(protocol.Write{Set: map[string]schemas.Value{"f": {Inline: "a"}}}))
	f.Add(codec.Pack(map[string]any{"output": nil, "data": nil, "set": map[string]any{"f": nil}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, into := range []any{new(schemas.Value), new(protocol.Write), new(schemas.Summon)} {
			if codec.Unpack(data, into) == nil {
				if err := codec.Unpack(codec.Pack(into), into); err != nil {
					t.Errorf("%T cannot be read back: %v", into, err)
				}
			}
		}
		var v, again any
		if codec.Unpack(data, &v) == nil {
			err := codec.Unpack(codec.Pack(v), &again)
			expect.Value(t, "read back", again, err, v)
		}
	})
}
