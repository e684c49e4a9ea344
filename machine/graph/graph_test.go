package graph_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/schemas"
)

func compile(t testing.TB, yaml string) *machine.Machine {
	t.Helper()
	set, findings := machine.Parse(machine.File{Name: "test.yaml", Data: []byte(yaml)})
	if err := findings.Err(); err != nil {
		t.Fatal(err)
	}
	return set.Callees[0].Machine
}

func load(t *testing.T, path string) *machine.Machine {
	t.Helper()
	set, findings := machine.Load(path)
	if err := findings.Err(); err != nil {
		t.Fatal(err)
	}
	return set.Callees[0].Machine
}

func (d drawing) texts() (texts []string) {
	for _, g := range d.Groups {
		if g.Texts != nil {
			texts = append(texts, g.text())
		}
	}
	return texts
}

func TestLabelsSayWhatHappens(t *testing.T) {
	got := draw(t, load(t, "../testdata/library.yaml"), graph.Marks{}).texts()
	want := []string{
		"loan",
		"identify\nisbn from cataloguer\ntags from cataloguer (optional)",
		"survey\nparallel, join any\ncall north\ncall south as annex",
		"choose\nlender from a user\naccepted from a user",
		"order\ncall {{ context.lender }}\n(north or south)\nexit: audit()\n2 attempts",
		"label\nfor each of context.tags\n16 at a time, join settled\ncall labels → offers",
		"track\nloop, at most ×9\nuntil output == 'here' ||\niteration > 5\ncall courier\nundo: recall",
		"lent\nreturned from an event",
		"closed\ncompletes",
		"lapsed\nfails: Nobody chose a lender",
		"context.accepted\nand solvent()\npriority 2", "after 1d12h", "otherwise", "on error",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestFunctionsLoseTheirOwnStatesName(t *testing.T) {
	m := compile(t, `fsm: {name: m, initialState: a, functions: [m.a.do, m.b.undo], states: {
		a: {call: m.a.do, compensate: m.b.undo, transitions: [{toState: b}]}, b: {terminal: true}}}`)
	if got, want := draw(t, m, graph.Marks{}).texts()[1], "a\ncall do()\nundo: m.b.undo()"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTextStaysTextInSVG(t *testing.T) {
	m := load(t, "testdata/awkward.yaml")
	texts := draw(t, m, graph.Marks{States: map[string]graph.StateMark{"end": {Note: "<i>\xff\ufffe"}}}).texts()
	for _, want := range []string{
		"end\ncall node\n<i>\ufffd\\ufffe",
		"graph\nfails: </text><script>a</script>\n\"q\" 'r' &amp; #35; `c` ]]> \\N \\",
		"default\nfails: bell\\a \\x1b[0m \\u202ertl\\t.\n承認されるまで待ってください、\n承認されるまで",
		"input == \"a<b\" &&\ninput != '|x| --> y'",
	} {
		if !slices.Contains(texts, want) {
			t.Errorf("%q is not among %q", want, texts)
		}
	}
	inline, err := graph.InlineSVG(m, graph.Marks{})
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`<(style|script)|<[^>]* (style|id|href|on\w+)=`).FindString(inline); found != "" {
		t.Errorf("the inline SVG has %s", found)
	}
	standalone, _ := graph.SVG(m, graph.Marks{})
	if strings.Replace(standalone, "<style>\n"+graph.Stylesheet()+"</style>\n", "", 1) != inline {
		t.Error("the standalone SVG is not the inline one with the stylesheet")
	}
}

func TestGraphvizShowsTheSameText(t *testing.T) {
	m := load(t, "testdata/awkward.yaml")
	dot := exec.Command(natstest.Program(t, "dot"), "-Tjson")
	dot.Stdin = strings.NewReader(graph.DOT(m, graph.Marks{}))
	out, err := dot.Output()
	var drawn struct {
		Objects, Edges []struct {
			Ops []struct{ Op, Text string } `json:"_ldraw_"`
		}
	}
	if err := errors.Join(err, json.Unmarshal(out, &drawn)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, item := range slices.Concat(drawn.Objects, drawn.Edges) {
		var lines []string
		for _, op := range item.Ops {
			if op.Op == "T" {
				lines = append(lines, op.Text)
			}
		}
		if lines != nil {
			got = append(got, strings.Join(lines, "\n"))
		}
	}
	want := draw(t, m, graph.Marks{}).texts()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestMermaidLabelsHoldNoSyntax(t *testing.T) {
	m := load(t, "testdata/awkward.yaml")
	entity := regexp.MustCompile(`#\d+;`)
	syntax := regexp.MustCompile("[#&<>`$%*\\\\]|direction TB|:fa-| _")
	var got []string
	for _, label := range regexp.MustCompile(`"(.*?)"`).FindAllStringSubmatch(graph.Mermaid(m, graph.Marks{}), -1) {
		text := strings.NewReplacer("<b>", "", "</b>", "", "<br>", "\n").Replace(label[1])
		if found := syntax.FindString(entity.ReplaceAllString(text, "x")); found != "" {
			t.Errorf("%q has %q", text, found)
		}
		got = append(got, html.UnescapeString(entity.ReplaceAllString(text, "&$0")))
	}
	if want := draw(t, m, graph.Marks{}).texts(); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestTrace(t *testing.T) {
	entered := func(visit int, from string, edge int, to string) schemas.Event {
		return schemas.Event{Type: schemas.EventEntered, Visit: visit, From: from, Edge: edge, State: to}
	}
	history := func(yield func(schemas.Event, error) bool) {
		for _, e := range []schemas.Event{
			entered(1, "", 0, "a"), entered(2, "a", 2, "a"), entered(3, "a", 2, "a"), entered(4, "a", 1, "b"), entered(5, "b", 1, "c"),
			{Type: schemas.EventDelegate, Undoes: "b"}, {Type: schemas.EventDelegate, Undoes: "a"},
		} {
			if !yield(e, nil) {
				return
			}
		}
	}
	type states = map[string]graph.StateMark
	for _, c := range []struct {
		run  schemas.Run
		want graph.Marks
	}{
		{
			schemas.Run{Status: schemas.StatusRunning, State: "a", Path: []string{"a", "a"}},
			graph.Marks{States: states{"a": {Visited: true, Current: true, Note: "2 visits · running here"}}, Edges: map[graph.Edge]int{{"a", 2, "a"}: 1}},
		},
		{
			schemas.Run{Status: schemas.StatusFailed, State: "c", Path: strings.Fields("a a a b c"), Error: &schemas.Error{Uncompensated: []string{"b"}}},
			graph.Marks{
				States: states{
					"a": {Visited: true, Note: "3 visits · undone"},
					"b": {Visited: true, Note: "undo failed"},
					"c": {Visited: true, Current: true, Failed: true, Note: "failed here"},
				},
				Edges: map[graph.Edge]int{{"a", 2, "a"}: 2, {"a", 1, "b"}: 1, {"b", 1, "c"}: 1},
			},
		},
	} {
		if got, err := graph.Trace(&c.run, history); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, c.want)
		}
	}
}

// large makes a machine whose states each lead to the ones that next gives.
func large(states int, next func(i, n int) []int) *machine.Machine {
	m := &machine.Machine{Name: "large"}
	for i := range states {
		m.States = append(m.States, &compiled.State{Name: fmt.Sprint("s", i)})
	}
	for i, s := range m.States {
		for id, to := range next(i, states) {
			if to >= 0 && to < states {
				s.Transitions = append(s.Transitions, &compiled.Edge{ID: id + 1, To: m.States[to]})
			}
		}
	}
	m.Initial = m.States[0]
	return m
}

var shapes = map[string]func(i, n int) []int{
	"chain":  func(i, _ int) []int { return []int{i + 1} },
	"tree":   func(i, _ int) []int { return []int{2*i + 1, 2*i + 2} },
	"ladder": func(i, _ int) []int { return []int{i + 1, i + 2, i - 1, i} },
	"fan": func(i, n int) (next []int) {
		for to := 1; i == 0 && to < n-1; to++ {
			next = append(next, to)
		}
		return append(next, n-1)
	},
}

func TestLargestMachines(t *testing.T) {
	t.Parallel()
	for name, next := range shapes {
		svg, err := graph.SVG(large(schemas.MaxStates, next), graph.Marks{})
		if n := strings.Count(svg, "data-state="); err != nil || n != schemas.MaxStates {
			t.Errorf("the %s has %d states: %v", name, n, err)
		}
	}
	comb := large(schemas.MaxStates, func(i, n int) []int { return []int{i + 1, n - 1} })
	if _, err := graph.SVG(comb, graph.Marks{}); err == nil || !strings.Contains(err.Error(), "more than 200000") {
		t.Errorf("a machine with 10,000 long edges gave %v", err)
	}
	if n := strings.Count(graph.Mermaid(comb, graph.Marks{}), "-->"); n != 2*schemas.MaxStates {
		t.Errorf("its Mermaid has %d edges", n)
	}
}

func BenchmarkSVG(b *testing.B) {
	for name, next := range shapes {
		for _, states := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(name, "/", states), func(b *testing.B) {
				m := large(states, next)
				for b.Loop() {
					if _, err := graph.SVG(m, graph.Marks{}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
