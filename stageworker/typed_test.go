package stageworker_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func callWith(input string) *call {
	return &call{Summon: schemas.Summon{Agent: agent, Input: schemas.Value{Inline: input}}}
}

func TestJSON(t *testing.T) {
	h := stageworker.JSON(func(_ context.Context, in map[string]any) (map[string]any, error) { return in, nil })
	equal(t, "output", must(h(t.Context(), callWith("\ufeff{\"n\": 9007199254740993}\r\n"))).Output, `{"n":9007199254740993}`)
	for input, want := range map[string]string{"": "empty", "[]": "array", "{} }": "more after", "\xff": "UTF-8"} {
		_, err := h(t.Context(), callWith(input))
		contains(t, err.Error(), want)
	}
}

func TestField(t *testing.T) {
	c := callWith("")
	c.Context = map[string]schemas.Value{"n": {Inline: int64(300)}, "scan": refs.OfBlob(schemas.Blob{Ref: "u1", Size: 4})}
	equal(t, "as a float", must(stageworker.Field[float64](c, "n")), 300)
	equal(t, "a blob", must(stageworker.Field[schemas.Blob](c, "scan")), schemas.Blob{Ref: "u1", Size: 4})
	_, err := stageworker.Field[int8](c, "n")
	contains(t, err.Error(), "field n")
	_, err = stageworker.Field[int](c, "m")
	equal(t, "is ErrAbsent", errors.Is(err, stageworker.ErrAbsent), true)
}

var errBlot = errors.New("a blot")

func blot(context.Context, *stageworker.Exchange) error { return errBlot }

func TestChainFailsFastAndNamesTheStep(t *testing.T) {
	steps := 0
	step := func(context.Context, *stageworker.Exchange) error {
		steps++
		return nil
	}
	_, err := stageworker.Chain(step, blot, step)(t.Context(), callWith(""))
	equal(t, "message", err.Error(), "step 2 (blot): a blot")
	equal(t, "wraps", errors.Is(err, errBlot), true)
	equal(t, "steps", steps, 1)
}
