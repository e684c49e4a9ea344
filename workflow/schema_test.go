package workflow_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/workflow"
)

type crate struct {
	Fruit string  `json:"fruit"`
	Kilos float64 `json:"kilos"`
	Boxes uint8   `json:"boxes,omitempty"`
}

type shipment struct {
	stamps
	Crates  []crate          `json:"crates"`
	ByPort  map[string]crate `json:"byPort"`
	Returns *shipment        `json:"returns"`
	Extra   any              `json:"extra"`
}

type stamps struct {
	Sent time.Time `json:"sent"`
}

type grade int

func (g grade) MarshalText() ([]byte, error) { return []byte{byte('A' + g)}, nil }

func (g *grade) UnmarshalText(text []byte) error {
	*g = grade(text[0] - 'A')
	return nil
}

// fieldFor returns what a variable compiles to.
func fieldFor[T any](t *testing.T, schema string) *compiled.Field {
	t.Helper()
	w := workflow.New("typed")
	v := workflow.NewVar[T](w, "v")
	if schema != "" {
		v.Schema(schema)
	}
	w.End("done")
	m, err := w.Machine()
	check(t, err)
	return m.Field("v")
}

func TestWhatDoesNotFitTheGoTypeIsRefused(t *testing.T) {
	t.Parallel()
	const sent = `"sent": "2030-01-02T03:04:05Z"`
	for f, cases := range map[*compiled.Field]map[string]string{
		fieldFor[crate](t, ""): {
			`{"fruit": "fig", "kilos": 2}`:               "",
			`{"fruit": "fig", "kilos": "two"}`:           "v.kilos: got string, want number",
			`{"fruit": "fig", "kilos": null}`:            "v.kilos: got null",
			`{"fruit": "fig"}`:                           "missing property 'kilos'",
			`{"fruit": "fig", "kilos": 2, "boxs": 1}`:    "'boxs' not allowed",
			`{"fruit": "fig", "kilos": 2, "boxes": 256}`: "v.boxes: maximum",
			`{"fruit": "fig", "kilos": 2, "boxes": 1.5}`: "want integer",
			`"fig"`: "want object",
		},
		fieldFor[shipment](t, ""): {
			`{` + sent + `, "returns": {` + sent + `, "returns": null}, "extra": [1]}`:        "",
			`{` + sent + `, "returns": {` + sent + `, "crates": [{"fruit": 1, "kilos": 1}]}}`: "v.returns.crates[0].fruit",
			`{"sent": "2030-02-30T03:04:05Z"}`:                                                "v.sent",
		},
		fieldFor[shipment](t, `{"additionalProperties": true, "required": ["crates"]}`): {
			`{` + sent + `, "crates": [{"fruit": "fig", "kilos": 2, "ripe": true}], "ship": "Ada"}`: "",
			`{` + sent + `}`: "missing property 'crates'",
			`{` + sent + `, "crates": [], "returns": {"sent": "soon"}}`: "v.returns.sent",
		},
		fieldFor[[]int](t, `{"maxItems": 2}`): {`[1, 2.0]`: "", `[1, "2"]`: "v[1]", `[1, 2, 3]`: "maxItems", `[1e30]`: "maximum", `one`: "v[0]"},
		fieldFor[map[int]bool](t, ""):         {`{"-1": true}`: "", `{"x": true}`: "does not match", `{"1": 1}`: "want boolean"},
		fieldFor[[2]string](t, ""):            {`["a", "b"]`: "", `["a", "b", "c"]`: "maxItems"},
		fieldFor[uint](t, ""):                 {`0`: "", `-1`: "minimum"},
		fieldFor[int8](t, ""):                 {`-128`: "", `128`: "maximum"},
		fieldFor[float32](t, ""):              {`0.5`: "", `1e39`: "maximum"},
		fieldFor[*int](t, ""):                 {`1`: "", `"1"`: "integer"},
	} {
		for text, says := range cases {
			value, err := fieldtype.Read(f.Field, text)
			check(t, err)
			if err := f.Validate(value); (err == nil) != (says == "") || !strings.Contains(fmt.Sprint(err), says) {
				t.Errorf("%s: got %v, want %q", text, err, says)
			}
		}
	}
}

// roundTrip has one function set a value, and another get it.
func roundTrip[T any](t *testing.T, m *meshtest.Mesh, name string, value T) {
	t.Helper()
	w := workflow.New(name)
	v := workflow.NewVar[T](w, "v")
	var got T
	w.State("set").Do(func(_ context.Context, s *step) (string, error) { v.Set(s, value); return "", nil }).Then("done")
	w.End("done").OnEnter(func(_ context.Context, s *step) error { got = v.Get(s); return nil })
	check(t, w.Apply(t.Context(), m.Client(), m.Worker()))
	if run := m.Run(name, ""); run.Error != nil {
		t.Errorf("%s: %v", name, run.Error)
	}
	want(t, name, got, value)
}

func TestEveryValueOfATypeFitsIt(t *testing.T) {
	t.Parallel()
	type (
		Left   struct{ Both, Shadowed int }
		Right  struct{ Both int }
		Absent struct{ Never int }
		tree   map[string]tree
		odd    struct {
			Left
			Right
			*Absent
			Shadowed string
			Hidden   int     `json:"-"`
			Quoted   int64   `json:"quoted,string"`
			Maybe    *bool   `json:",string"`
			Largest  float32 `json:"largest"`
			Least    int64
			Bytes    []byte
			None     []int
			Raw      json.RawMessage
			Grades   map[grade][]grade
			Address  netip.Addr
			Level    slog.Level
			Huge     big.Int
			Wait     time.Duration
		}
	)
	m := meshtest.New(t)
	roundTrip(t, m, "odd", odd{
		Shadowed: "outer", Quoted: 7, Largest: math.MaxFloat32, Least: math.MinInt64, Bytes: []byte{0xff}, Raw: json.RawMessage(`[1]`),
		Grades: map[grade][]grade{1: {2}}, Address: netip.MustParseAddr("192.0.2.1"), Level: slog.LevelWarn, Huge: *big.NewInt(12), Wait: time.Hour,
	})
	roundTrip(t, m, "tree", tree{"a": {"b": nil}})
	roundTrip(t, m, "shipment", shipment{Returns: &shipment{Crates: []crate{{}}}})
	roundTrip(t, m, "grade", grade(3))
	roundTrip(t, m, "integer", *big.NewInt(5))
	roundTrip(t, m, "pointers", []*crate{nil, {Kilos: 1}})
}

func TestCheckFindsAMisspeltMember(t *testing.T) {
	t.Parallel()
	w := workflow.New("port")
	workflow.NewVar[shipment](w, "load")
	w.State("weigh").ForEach("context.load.crates.filter(c, c.kilo > 1)").Call("scale").Then("sort")
	w.State("sort").ForEach("context.load.crates.filter(c, c.kilos > 1)").Call("belt").Input("{{ item.friut }} {{ context.load.extra.any }}").
		If("context.load.returns.returns.snet != ''", "done").
		If("context.load.byPort.oslo.boxes > 0 && has(context.load.crates[0].box)", "done").
		Then("done")
	w.End("done")
	var messages []string
	for _, f := range w.Check() {
		messages = append(messages, f.Message)
	}
	want(t, "the findings", messages, []string{
		`c has no member "kilo": did you mean kilos?`,
		`item has no member "friut": did you mean fruit?`,
		`context.load.returns.returns has no member "snet": did you mean sent?`,
		`context.load.crates[…] has no member "box": it has boxes, fruit, kilos`,
	})
}

func TestAStartThatDoesNotFitIsRefusedAndAWholeFloatIsStillAFloat(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	w := workflow.New("market")
	workflow.NewVar[crate](w, "crate").Input()
	w.End("done").Output("{{ context.crate.kilos / 4 }} {{ context.crate.kilos * 1.5 }}")
	check(t, w.Apply(t.Context(), m.Client(), nil))
	run, err := m.Client().Run(t.Context(), client.Start{Machine: "market", Context: map[string]any{"crate": crate{Kilos: 10}}})
	check(t, err)
	want(t, "the output", *run.Output, "2.5 15")
	_, err = m.Client().Start(t.Context(), client.Start{Machine: "market", Text: map[string]string{"crate": `{"fruit": "fig", "kilo": 10}`}})
	if !strings.Contains(fmt.Sprint(err), "missing property 'kilos'") {
		t.Errorf("got %v", err)
	}
}

func TestAnItemThatDoesNotFitALongListIsRefused(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	w := workflow.New("tally")
	counts := workflow.NewVar[[]int](w, "counts").Default(make([]int, 1000))
	w.State("wait").Await(counts).If("size(context.counts) > 1000", "done")
	w.End("done")
	check(t, w.Apply(t.Context(), m.Client(), nil))
	id := parked(t, m, "tally")
	if err := m.Client().Answer(t.Context(), client.Answer{Run: id, Text: map[string]string{"counts": `["1"]`}}); !strings.Contains(fmt.Sprint(err), "want integer") {
		t.Errorf("got %v", err)
	}
	check(t, m.Client().Answer(t.Context(), client.Answer{Run: id, Text: map[string]string{"counts": `[1]`}}))
	run, err := m.Client().Wait(t.Context(), id)
	check(t, err)
	want(t, "the status", run.Status, schemas.StatusCompleted)
	want(t, "whether an item is validated alone", fieldFor[[]shipment](t, "").MayGrow([]any{}, 9, nil), true)
	want(t, "the same past maxItems", fieldFor[[]int](t, `{"maxItems": 2}`).MayGrow([]any{int64(3)}, 2, nil), false)
}
