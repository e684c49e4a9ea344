package stored

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
)

func FuzzUnload(f *testing.F) {
	record := codec.Pack(&Record{V: Format, ID: "r"})
	for _, n := range []int{0, 1, 7, 8, 32} {
		values := make([]Carried, n)
		for i := range values {
			values[i] = Carried{ID: "s" + string(rune('a'+i)), Data: bytes.Repeat([]byte{byte(i)}, 1+i*i*70)}
		}
		data := Carry(record, values)
		if got, carried := Unload(data); !bytes.Equal(got, record) || len(carried) != n || n > 0 && !reflect.DeepEqual(carried, values) {
			f.Errorf("%d values do not come back", n)
		}
		f.Add(data[:min(len(data), 2000)])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		record, values := Unload(data)
		if values == nil {
			return
		}
		again, same := Unload(Carry(record, values))
		if !bytes.HasSuffix(data, record) || !bytes.Equal(again, record) || !reflect.DeepEqual(same, values) {
			t.Errorf("%x is read as %x with %v", data, record, values)
		}
	})
}
