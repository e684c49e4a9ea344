package spec

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func TestAnEntrysHashFollowsAllThatItsWorkerReads(t *testing.T) {
	others := []string{"Description", "Retry", "Timeout", "Limit", "Dir"}
	for field := range reflect.TypeFor[schemas.Agent]().Fields() {
		var entry schemas.Agent
		fill(reflect.ValueOf(&entry).Elem().FieldByIndex(field.Index))
		if differs := EntryHash(entry) != EntryHash(schemas.Agent{}); differs == slices.Contains(others, field.Name) {
			t.Errorf("with %s, the hash differs: %t", field.Name, differs)
		}
	}
	told := func(description string) string {
		return EntryHash(schemas.Agent{SubAgents: []schemas.SubAgent{{Name: "a", Agent: schemas.Agent{Description: description}}}})
	}
	if told("one") == told("two") {
		t.Error("what a supervisor is told of a sub-agent does not count")
	}
}

func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("1")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Struct:
		fill(v.Field(0))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("1"), reflect.Zero(v.Type().Elem()))
	case reflect.Uint8:
		v.SetUint('1')
	default:
		v.SetInt(1)
	}
}
