package expr

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// toCEL takes constant time: the items of lists and maps are converted as they are read.
func toCEL(v any) ref.Val {
	switch v := v.(type) {
	case ref.Val:
		return v
	case []any:
		return types.NewDynamicList(adapter{}, v)
	case map[string]any:
		return types.NewStringInterfaceMap(adapter{}, v)
	case schemas.Blob:
		return &blob{types.NewStringInterfaceMap(adapter{}, refs.PlainBlob(v)), v}
	case time.Time:
		return types.Timestamp{Time: v.UTC()}
	}
	return types.DefaultTypeAdapter.NativeToValue(v)
}

type adapter struct{}

func (adapter) NativeToValue(v any) ref.Val { return toCEL(v) }

// blob is the map {ref, size}, which a template can tell from any other.
type blob struct {
	traits.Mapper
	held schemas.Blob
}

// Find reads a name or a media type that the blob lacks as empty.
func (b *blob) Find(key ref.Val) (ref.Val, bool) {
	switch key {
	case types.String("name"):
		return types.String(b.held.Name), true
	case types.String("mediaType"):
		return types.String(b.held.MediaType), true
	}
	return b.Mapper.Find(key)
}

func newList(items []ref.Val) traits.Lister { return types.NewRefValList(adapter{}, items) }

func length(v traits.Sizer) int { return int(v.Size().(types.Int)) }

// items goes through a list, and pays for each item.
func (ev *evaluation) items(list traits.Lister) iter.Seq[ref.Val] {
	return func(yield func(ref.Val) bool) {
		for i := range length(list) {
			ev.spend(2 * stepCost)
			if !yield(list.Get(types.Int(i))) {
				return
			}
		}
	}
}

// builtMap is a map that an expression made. Its keys may be of several types.
type builtMap struct {
	traits.Mapper
	keys []ref.Val // sorted
}

func (m *builtMap) Iterator() traits.Iterator { return newList(m.keys).Iterator() }

// newMap takes keys and values in turn.
func (ev *evaluation) newMap(pairs []ref.Val) ref.Val {
	ev.spend(mapCost + len(pairs)*itemCost)
	entries, keys := make(map[ref.Val]ref.Val, len(pairs)/2), make([]ref.Val, 0, len(pairs)/2)
	for pair := range slices.Chunk(pairs, 2) {
		key := narrowed(pair[0])
		if _, number := key.(types.Double); number || !isScalar(key) {
			return ev.fail("a map's key must be a string, an int or a bool, not %s", kindOf(key))
		}
		ev.spend(textLength(key) / compareRate)
		if entries[key] != nil {
			return ev.fail("the map has the key %s twice", ev.show(key))
		}
		entries[key], keys = pair[1], append(keys, key)
	}
	return &builtMap{types.NewRefValMap(adapter{}, entries), ev.sortKeys(keys)}
}

func isScalar(v ref.Val) bool {
	switch v.(type) {
	case types.String, types.Int, types.Uint, types.Double, types.Bool:
		return true
	}
	return false
}

// keys returns a map's keys in order. Nothing else may go through a map, or results would vary.
func (ev *evaluation) keys(m traits.Mapper) []ref.Val {
	if built, ok := m.(*builtMap); ok {
		return built.keys
	}
	entries := m.Value().(map[string]any)
	ev.spend(listCost + len(entries)*itemCost)
	keys := make([]ref.Val, 0, len(entries))
	for key := range entries {
		keys = append(keys, types.String(key))
	}
	return ev.sortKeys(keys)
}

func (ev *evaluation) sortKeys(keys []ref.Val) []ref.Val {
	size := 0
	for _, key := range keys {
		size += textLength(key)
	}
	ev.spendOnSort(len(keys), size, stepCost)
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if x, ok := a.(types.String); ok {
			if y, ok := b.(types.String); ok {
				return cmp.Compare(x, y)
			}
		}
		if a.Type() != b.Type() {
			return cmp.Compare(a.Type().TypeName(), b.Type().TypeName())
		}
		return int(a.(traits.Comparer).Compare(b).(types.Int))
	})
	return keys
}

// find returns nil if there is no such key.
func (ev *evaluation) find(m traits.Mapper, key ref.Val) ref.Val {
	ev.spend(2*stepCost + textLength(key)/compareRate)
	if isScalar(key) {
		if v, ok := m.Find(key); ok {
			return v
		}
	}
	return nil
}

// index gives v[key]. Name is what a message calls v.
func (ev *evaluation) index(name string, v, key ref.Val) ref.Val {
	switch v := v.(type) {
	case traits.Mapper:
		if found := ev.find(v, key); found != nil {
			return found
		}
		return ev.fail("%s has no key %s: test for it with has() or in", name, ev.show(key))
	case traits.Lister:
		i, failure := ev.position(name, key, length(v))
		if failure != nil {
			return failure
		}
		return v.Get(types.Int(i))
	}
	return ev.fail("%s is %s, which has no items or keys", name, kindOf(v))
}

// position checks an index into a list of n items.
func (ev *evaluation) position(name string, key ref.Val, n int) (i int, failure ref.Val) {
	if failed(key) {
		return 0, key
	}
	i, err := types.IndexOrError(key)
	if _, isNumber := key.(types.Double); isNumber && err != nil {
		return 0, ev.fail("%s has no item %s: round the index down with int(…)", name, ev.show(key))
	}
	if err != nil || i < 0 || i >= n {
		return 0, ev.fail("%s is a list of size %d, and has no item %s", name, n, ev.show(key))
	}
	return i, nil
}

// show puts a key in a message.
func (ev *evaluation) show(v ref.Val) string {
	if text, ok := v.(types.String); ok {
		return ev.detail(strconv.Quote(codec.Cut(string(text), maxShown)))
	}
	if isScalar(v) {
		return ev.detail(fmt.Sprint(v.Value()))
	}
	return "that is " + kindOf(v)
}

// equal is CEL's equality, paid for item by item.
func (ev *evaluation) equal(a, b ref.Val) bool {
	switch a := a.(type) {
	case traits.Lister:
		other, ok := b.(traits.Lister)
		if !ok || length(a) != length(other) {
			return false
		}
		for i := range types.Int(length(a)) {
			ev.spend(4 * stepCost)
			if !ev.equal(a.Get(i), other.Get(i)) {
				return false
			}
		}
		return true
	case traits.Mapper:
		other, ok := b.(traits.Mapper)
		return ok && length(a) == length(other) && !slices.ContainsFunc(ev.keys(a), func(key ref.Val) bool {
			v := ev.find(other, key)
			return v == nil || !ev.equal(ev.find(a, key), v)
		})
	}
	ev.spend(min(textLength(a), textLength(b)) / compareRate)
	_, first := a.(wholeType)
	_, second := b.(wholeType)
	if first || second {
		return isNumberType(a) && isNumberType(b)
	}
	return types.Equal(aligned(a, b)) == types.True
}

// grow counts bytes of the result.
func (ev *evaluation) grow(n int) {
	ev.size += int64(n)
	if ev.size > schemas.MaxValueBytes {
		abort(schemas.ErrValueTooLarge)
	}
}

// plain converts a result that lies depth levels down in a value, or aborts.
func (ev *evaluation) plain(v ref.Val, depth int) any {
	if depth > schemas.MaxValueDepth {
		abort(fmt.Errorf("the value is nested more than %d levels deep", schemas.MaxValueDepth))
	}
	ev.grow(max(textLength(v), min(depth, 1)))
	switch v := v.(type) {
	case types.Null:
		return nil
	case types.String:
		if !utf8.ValidString(string(v)) { // format() passes bytes on as they are
			abort(codec.ErrNotText)
		}
		return string(v)
	case types.Bool, types.Int:
		return v.Value()
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			abort(fmt.Errorf("%v is not a finite number", v))
		}
		return unsignedZero(v)
	case types.Uint:
		return ev.convert(v, types.IntType)
	case traits.Lister:
		ev.spend(listCost + length(v)*itemCost)
		list := make([]any, length(v))
		for i := range list {
			list[i] = ev.plain(v.Get(types.Int(i)), depth+1)
		}
		return list
	case traits.Mapper:
		ev.spend(mapCost + length(v)*itemCost)
		entries := make(map[string]any, length(v))
		for _, key := range ev.keys(v) {
			ev.put(entries, codec.Text(ev.plain(key, depth+1)), ev.plain(v.Get(key), depth+1))
		}
		return entries
	}
	ev.spend(listCost) // for the text of a timestamp or a duration
	return ev.convert(v, types.StringType)
}

func (ev *evaluation) convert(v ref.Val, to *types.Type) any {
	converted := v.ConvertToType(to)
	if err, ok := converted.(*types.Err); ok {
		abort(err.Unwrap())
	}
	return converted.Value()
}

func (ev *evaluation) put(entries map[string]any, key string, v any) {
	if _, taken := entries[key]; taken {
		abort(fmt.Errorf("the map has the key %s twice", ev.show(types.String(key))))
	}
	entries[key] = v
}
