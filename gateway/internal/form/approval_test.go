package form

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

// FuzzApproval sends back what the controls of any arguments hold, with one of them edited, and some added.
func FuzzApproval(f *testing.F) {
	f.Add(`{"to":"ann","n":9007199254740993,"ok":true,"raw":"a\r\n\u0000\u202e","body":"\nb\n","":[0.1,null]," x":{}}`, uint8(2), "8", "")
	f.Add(`{"n":1,"to":"ann"}`, uint8(0), "\ufeff2", `{"to": null, "via": [1]}`)
	f.Add(`{"n":1,"to":"ann"}`, uint8(1), `"bo"`, "\ufeff{}")
	f.Fuzz(func(t *testing.T, source string, which uint8, edit, more string) {
		plain, _ := codec.ParseJSON([]byte(source))
		want, _ := plain.(map[string]any)
		if len(want) == 0 || !utf8.ValidString(edit) {
			return
		}
		a, inputs := NewApproval(schemas.Waiting{Arguments: json.RawMessage(codec.JSON(want))})
		typed := map[string]string{}
		for _, in := range inputs {
			if typed[in.Name] = in.Typed; strings.ContainsFunc(in.Typed+in.Title, func(c rune) bool { return c != '\n' && shown.Unseen(c) }) {
				t.Fatalf("the control %q hides some of %q", in.Title, in.Typed)
			}
		}
		send := func() (fieldtype.Verdict, error) {
			answer, err := a.Answer(fieldtype.Approve, typed)
			if err != nil {
				return fieldtype.Verdict{}, err
			}
			verdict, err := fieldtype.ReadVerdict(answer)
			if err != nil && !json.Valid([]byte(answer)) {
				t.Fatalf("the mesh cannot read %q: %v", answer, err)
			}
			return verdict, err
		}
		if verdict, err := send(); err != nil || !verdict.Approved || verdict.Arguments != nil {
			t.Fatalf("untouched, the answer is %+v, %v", verdict, err)
		}

		i := int(which) % len(want)
		name, control := slices.Sorted(maps.Keys(want))[i], inputs[2+i]
		typed[control.Name], typed[moreInput], want[name] = edit, more, edit
		var unfit error
		if control.Type != schemas.TypeString {
			want[name], unfit = codec.ParseJSON([]byte(edit))
		}
		added, err := codec.ParseJSON([]byte(more))
		changes, isMap := added.(map[string]any)
		for name, v := range changes {
			if want[name] = v; v == nil {
				delete(want, name)
			}
		}
		verdict, refusal := send()
		if unfit != nil || !codec.Blank(more) && (err != nil || !isMap) {
			if refusal == nil {
				t.Fatalf("%q and %q are taken, as %v", edit, more, verdict.Arguments)
			}
		} else if marked, _ := errors.AsType[*schemas.APIError](refusal); marked != nil {
			t.Fatalf("%q and %q are refused: %v", edit, more, marked.Fields)
		} else if got := codec.JSON(verdict.Arguments); refusal == nil && got != codec.JSON(want) && (edit != control.Typed || len(changes) > 0) {
			t.Fatalf("the tool gets %s, want %s", got, codec.JSON(want))
		}
	})
}
