package codec_test

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Types of the same shape, which the library encodes by itself.
type (
	libraryRecord stored.Record
	libraryVisit  stored.Visit
	libraryCall   stored.Call
	libraryLog    schemas.Log
	libraryRef    schemas.Ref
	libraryEvent  schemas.Event
	librarySummon schemas.Summon
	libraryWrite  protocol.Write
	libraryTagged tagged
)

// tagged has the options and types that no stored struct has yet.
type tagged struct {
	Zero int `json:"zero,omitzero"`
	Both int `json:"both,omitempty,omitzero"`

	Waits []schemas.Duration `json:"waits,omitempty"` // which are written as text
}

func TestTheQuickEncoderWritesWhatTheLibraryWould(t *testing.T) {
	codec.Quicken(tagged{})
	random := rand.New(rand.NewPCG(3, 4))
	for _, pair := range [][2]any{
		{stored.Record{}, libraryRecord{}}, {stored.Visit{}, libraryVisit{}}, {stored.Call{}, libraryCall{}}, {schemas.Log{}, libraryLog{}},
		{schemas.Ref{}, libraryRef{}}, {schemas.Event{}, libraryEvent{}}, {schemas.Summon{}, librarySummon{}}, {protocol.Write{}, libraryWrite{}}, {tagged{}, libraryTagged{}},
	} {
		for range 200 {
			quick := reflect.New(reflect.TypeOf(pair[0]))
			fill(random, quick.Elem())
			library := quick.Convert(reflect.PointerTo(reflect.TypeOf(pair[1])))
			if got, want := codec.Pack(quick.Interface()), codec.Pack(library.Interface()); !bytes.Equal(got, want) {
				t.Fatalf("%+v:\n got %q\nwant %q", quick.Elem(), got, want)
			}
		}
	}
}

func fill(random *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			// A log that is there has a count, and a usage has a request.
			if name := v.Type().Field(i).Name; random.IntN(2) == 0 || name == "Count" || name == "Requests" {
				fill(random, v.Field(i))
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(random, v.Elem())
	case reflect.Slice:
		n := random.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(random, v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1 << random.IntN(60))
	}
}
