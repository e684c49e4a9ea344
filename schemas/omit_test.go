package schemas

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
)

// Types of the same shape, which the library encodes by itself.
type (
	libraryRecord Record
	libraryVisit  Visit
	libraryCall   Call
	libraryLog    Log
	libraryEvent  Event
	librarySummon Summon
	libraryWrite  Write
)

func TestTheQuickEncoderWritesWhatTheLibraryWould(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, pair := range [][2]any{
		{Record{}, libraryRecord{}}, {Visit{}, libraryVisit{}}, {Call{}, libraryCall{}}, {Log{}, libraryLog{}},
		{Event{}, libraryEvent{}}, {Summon{}, librarySummon{}}, {Write{}, libraryWrite{}},
	} {
		for range 200 {
			quick := reflect.New(reflect.TypeOf(pair[0]))
			fill(random, quick.Elem())
			library := quick.Convert(reflect.PointerTo(reflect.TypeOf(pair[1])))
			if got, want := Pack(quick.Interface()), Pack(library.Interface()); !bytes.Equal(got, want) {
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
		v.Set(reflect.MakeSlice(v.Type(), random.IntN(2), 1))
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
