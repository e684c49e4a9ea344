package expr

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func testEnv() *Env {
	d := Declarations{States: []string{"draft", "check-order", "loop", "2nd"}}
	for _, f := range strings.Fields(`name:string note:string my-field:string in:string secret:string big:string
		count:int id:int tries:int price:number cost:number ok:bool done:bool tags:list none:list long:list
		prices:map empty:map doc:json extra:json file:blob image:blob scan:blob`) {
		name, typ, _ := strings.Cut(f, ":")
		d.Fields = append(d.Fields, schemas.Field{Name: name, Type: schemas.Type(typ)})
	}
	for _, name := range []string{"mood", "tone"} {
		d.Fields = append(d.Fields, schemas.Field{Name: name, Type: schemas.TypeEnum, Values: []string{"happy", "sad", "calm"}})
	}
	return NewEnv(d)
}

type testScope struct {
	fields, vars map[string]any
	asked        []string
	quiet        bool
}

var started = time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC)

func newScope() *testScope {
	return &testScope{
		fields: map[string]any{
			"name": "Ada", "my-field": "dashed", "in": "inside", "secret": "hunter2", "count": int64(3), "id": int64(1<<53 + 1),
			"price": 80.0, "ok": false, "mood": "happy", "tags": []any{"b", "a", int64(1)},
			"prices": map[string]any{"tea": int64(2), "ale": 4.5, "pie": int64(7)},
			"doc":    map[string]any{"user": map[string]any{"id": int64(7)}, "gone": nil},
			"file":   schemas.Blob{Ref: "text", Size: 5}, "image": schemas.Blob{Ref: "binary", Size: 2},
		},
		vars: map[string]any{
			"input": "in {{ context.secret }}", "output": "21", "data": map[string]any{"total": int64(12), "who": "u-1"},
			"item": map[string]any{"n": int64(1)}, "index": int64(4), "iteration": int64(2), "text": "some text",
			"error":  map[string]any{"kind": "timeout", "message": "too slow", "state": "draft"},
			"run.id": "r1", "run.startedAt": started, "now": started.Add(90 * time.Second).In(time.FixedZone("", 3600)),
		},
	}
}

func (s *testScope) get(from map[string]any, name string) (any, error) {
	if !s.quiet {
		s.asked = append(s.asked, name)
	}
	switch v := from[name].(type) {
	case error:
		return nil, v
	case func():
		v()
	}
	return from[name], nil
}

func (s *testScope) Has(field string) bool          { return s.fields[field] != nil }
func (s *testScope) Field(name string) (any, error) { return s.get(s.fields, name) }
func (s *testScope) Var(name string) (any, error)   { return s.get(s.vars, name) }
func (s *testScope) Private(field string) bool      { return field == "secret" }

func (s *testScope) Visits(state string) int64 {
	return map[string]int64{"draft": 2, "check-order": 1}[state]
}

func (s *testScope) Content(b schemas.Blob) (string, error) {
	return map[string]string{"text": "hello", "binary": "\xff\x00"}[b.Ref], nil
}

const allExtras = Item | Iteration | Text

func condition(t testing.TB, source string) *Expr {
	t.Helper()
	x, problems := testEnv().Condition(source, allExtras)
	if problems != nil {
		t.Fatalf("%s: %v", source, problems)
	}
	return x
}

func value(t testing.TB, s Scope, source string) (any, error) {
	t.Helper()
	tree, problems := testEnv().Tree("{{ "+source+" }}", allExtras)
	if problems != nil {
		t.Fatalf("%s: %v", codec.Cut(source, 200), problems)
	}
	return tree.Value(s)
}

func TestConditionsThatHold(t *testing.T) {
	for source := range strings.Lines(strings.TrimSpace(`
		context.name == 'Ada' && context['name'] == "Ada"
		context.note == '' && context.tone == '' && context.none == [] && context.empty == {}
		has(context.ok) && !context.ok && !has(context.done) && 'count' in context && !('tries' in context)
		!has(context.cost) || context.cost > 1.0
		context.cost > 1.0 || true
		context.price <= 80 && context.count < 3.5 && 2 < context.price
		context.id == 9007199254740993 && context.id != 9007199254740992
		context.mood in ['happy', 'calm']
		context.doc.user.id == 7 && context.doc.gone == null && !has(context.doc.other)
		context.file.size == 5 && context.file.ref == 'text' && context.file != context.image
		[context.file, context.image].map(b, b.size) == [5, 2]
		visits.draft == 2 && visits.loop == 0 && visits['check-order'] == 1 && visits['2nd'] == 0
		has(visits.draft) && !has(visits.loop) && visits[error.state] == 2 && size(visits) == 4
		context['my-field'] == 'dashed' && context['in'] == 'inside'
		context.count-1 == 2 && visits.draft-context.count == -1
		error.kind == 'timeout' && error.message.contains('slow') && has(error.state) && error['state'] == 'draft'
		run.id == 'r1' && now - run.startedAt == duration('90s') && now.getHours() == 5
		now.getHours('Asia/Tokyo') == 14
		int(output) > 20 && input.startsWith('in') && data.total == 12.0
		item.n == 1 && index == 4 && iteration == 2 && text.matches('^some')
		[1, 2].all(input, input > 0) && [{'name': 1}].all(context, context.name == 1)
		context.prices.map(k, k) == ['ale', 'pie', 'tea'] && {'b': 1, 'a': 2}.map(k, k) == ['a', 'b']
		string(1000000.0) == '1000000' && string(context.price) == '80'
		split(data.who, 's') == split('u-1', 's') && split(data.total, 's') == split('12', 's')
		json('{"a": [10, 9007199254740993, null]}').a == [10, 9007199254740993, null] && json('10') / 4 == 2.5 && json(' "x" ') == 'x'
		form('a=b+c%C3%A9&n=1&n=2&e') == {'a': 'b cé', 'n': ['1', '2'], 'e': ''} && json(form('payload=%7B%22k%22%3A1%7D').payload).k == 1
		output.matches(output) && !input.matches(output)
		true // it's a comment`) + "\nhas(context.`my-field`) && visits.`check-order` == 1 && context.`in` != ''") {
		if holds, err := condition(t, source).Bool(newScope()); !holds || err != nil {
			t.Errorf("%s = %v, %v", strings.TrimSpace(source), holds, err)
		}
	}
}

func TestEvaluationErrors(t *testing.T) {
	for source, want := range map[string]string{
		"context.cost > 1":                     "cannot evaluate context.cost > 1: context.cost is absent: test it with has(context.cost)",
		"context.done":                         "context.done is absent",
		"context.tries == 0":                   "context.tries is absent",
		"context.extra == null":                "context.extra is absent",
		"context.scan.size == 0":               "context.scan is absent",
		"data.amount > 1":                      `data has no key "amount"`,
		"data.total.x":                         "data.total is an int",
		"context.tags[3] == 1":                 "context.tags is a list of size 3, and has no item 3",
		"data.total":                           "it gives an int, not true or false",
		"data.total && true":                   "&& does not work on an int and a bool",
		"data.total ? true : false":            "a condition gives an int",
		"data.who * 1.5 > 1":                   "* does not work on a string and a number: convert the string with",
		"data.total.all(x, true)":              "but data.total is an int",
		"int(context.name) > 1":                `int() cannot read "Ada"`,
		"json(context.name) == 1":              `json() cannot read "Ada": invalid character`,
		"has(form('a=%zz').a)":                 "form() cannot read",
		"has(form('a=%ff').a)":                 "not UTF-8",
		"json('{} {}') == 1":                   "more after",
		"json(context.secret) == 1":            "cannot read (private): (private)",
		"json(data.total) == 1":                "does not work on an int",
		"1 / (context.count - 3) > 1":          "division by zero",
		"context.id * context.id > 1":          "overflow",
		"input.matches(input + '(')":           "missing closing )",
		"now.getHours('Local') > 1":            "differs from host to host",
		"context.tags.join() == ''":            "holds an int",
		"{'a': 1, 'a': 2}.a == 1":              `the key "a" twice`,
		"size({[1]: 1}) == 1":                  "not a list",
		"int(context.big) > 1":                 `cannot read "xxx`,
		"data[context.big]":                    `no key "xxx`,
		"timestamp(context.big) > now":         "timestamp() cannot read",
		"now.getHours(context.big) > 1":        "getHours()",
		"int(context.secret) > 1":              "cannot read (private)",
		"data[context.secret + 'x']":           "no key (private)",
		"input.matches(context.secret + '(')":  "(private)",
		"now.getHours(context.secret) > 1":     "(private)",
		"context.count\n\t> context.tries\r\n": "cannot evaluate context.count > context.tries: ",
	} {
		s := newScope()
		s.fields["big"] = strings.Repeat("x", 1<<20)
		_, err := condition(t, source).Bool(s)
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 400 || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %.500v, want %q", source, err, want)
		}
	}
}

func TestScopeErrorsAreNeverIgnored(t *testing.T) {
	errNeed := errors.New("not loaded")
	s := newScope()
	s.fields["name"] = errNeed
	for _, source := range []string{"context.name == '' || true", "context.name == '' && false", "[1, 2].exists(i, i == 2 || context.name == '')"} {
		if _, err := condition(t, source).Bool(s); !errors.Is(err, errNeed) {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestPanicIsAnError(t *testing.T) {
	s := newScope()
	s.vars["data"] = func() { panic("boom") }
	x := condition(t, "[1].all(i, i + data.total > 0)")
	if _, err := x.Bool(s); err == nil || !strings.Contains(err.Error(), "boom") {
		t.Errorf("got %v", err)
	}
	if holds, err := x.Bool(newScope()); !holds || err != nil {
		t.Errorf("afterwards: %v, %v", holds, err)
	}
}

func TestScopeIsAskedOnceAndOnlyForWhatIsRead(t *testing.T) {
	s := newScope()
	_, err := condition(t, "has(context.doc) && [1, 2].all(i, context.count >= i) || context.name == input").Bool(s)
	if err != nil || !reflect.DeepEqual(s.asked, []string{"count"}) {
		t.Errorf("asked for %v, %v", s.asked, err)
	}
}

type countingList struct{ n, loads int }

func (l *countingList) Len() int              { return l.n }
func (l *countingList) At(i int) (any, error) { return int64(i), nil }

func (l *countingList) All() ([]any, error) {
	l.loads++
	items := make([]any, l.n)
	for i := range items {
		items[i] = int64(i)
	}
	return items, nil
}

func TestLazyLists(t *testing.T) {
	for source, loads := range map[string]int{
		"size(context.long) == 500 && context.long.size() == 500 && has(context.long)": 0,
		"context.long[size(context.long) - 1] == 499 && data[3] == size(data) - 497":   0,
		"context.long[500] == 0 || context.long[-1] == 0 || true":                      0,
		"[1, 2, 3].all(i, i in context.long) && context.long[7] == 7":                  1,
	} {
		s, list := newScope(), &countingList{n: 500}
		s.fields["long"], s.vars["data"] = list, list
		if holds, err := condition(t, source).Bool(s); !holds || err != nil || list.loads != loads {
			t.Errorf("%s = %v, %v after %d loads", source, holds, err, list.loads)
		}
	}
}

func TestList(t *testing.T) {
	for source, want := range map[string]string{
		"context.tags":                    `["b","a",1]`,
		"context.none":                    `[]`,
		"context.long":                    `[0,1]`,
		"context.tags.filter(t, false)":   `[]`,
		"lists.range(2).map(i, {'i': i})": `[{"i":0},{"i":1}]`,
		"data":                            "cannot evaluate data: it gives a map, not a list",
	} {
		x, problems := testEnv().List(source, 0)
		if problems != nil {
			t.Fatal(problems)
		}
		s := newScope()
		s.fields["long"] = &countingList{n: 2}
		items, err := x.List(s)
		got := schemas.JSON(items)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s = %s, want %s", source, got, want)
		}
	}
}

func TestExplain(t *testing.T) {
	for source, want := range map[string]string{
		"context.count == 100":                       " (context.count is 3)",
		"context.count > 5 && context.name == ''":    " (context.count is 3)",
		"context.cost > 1 || context.mood == 'sad'":  ` (context.cost is absent, context.mood is "happy")`,
		"has(context.cost) || visits.draft > 2":      " (has(context.cost) is false, visits.draft is 2)",
		"context.secret == ''":                       " (context.secret is private)",
		"size(context.long) < context.file.size":     " (context.long is a list of 500 items, context.file is a blob of 5 bytes)",
		"now < run.startedAt":                        " (now is 2031-03-04T05:07:37Z, run.startedAt is 2031-03-04T05:06:07Z)",
		"data.total > 20":                            ` (data is {"total":12,"who":"u-1"})`,
		"context.big == ''":                          ` (context.big is "` + strings.Repeat("é", 39) + "…)",
		"context.long.exists(i, i < 0) || 1 / 0 > 1": " (context.long is [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29…)",
		"1 > 2": "",
	} {
		s := newScope()
		s.fields["long"], s.fields["big"] = &countingList{n: 500}, strings.Repeat("é", 1000)
		if got := condition(t, source).Explain(s); got != source+want {
			t.Errorf("got  %s\nwant %s", got, source+want)
		}
	}
}

func TestReads(t *testing.T) {
	for source, want := range map[string]string{
		"context.count > visits.loop + visits['2nd'] || has(context.cost)": "{[cost count] [2nd loop] false map[] []}",
		"visits[output] > 1": "{[] [] true map[] []}",
		"'sad' == context.mood || context.mood in ['calm', 'sad']": "{[mood] [] false map[mood:[calm sad]] []}",
		"context.mood != 'sad' && context.tone == 'sad'":           "{[mood tone] [] false map[tone:[sad]] [mood]}",
		"!(context.mood == 'sad')":                                 "{[mood] [] false map[mood:[sad]] [mood]}",
		"context.mood in ['sad', output]":                          "{[mood] [] false map[mood:[sad]] [mood]}",
		"context.mood in context.tags":                             "{[mood tags] [] false map[] [mood]}",
		"has(context.mood) && context.tone.startsWith('s')":        "{[mood tone] [] false map[] [mood tone]}",
		"context.mood == context.tone":                             "{[mood tone] [] false map[] [mood tone]}",
		"[{'mood': 'x'}].all(context, context.mood == 'x')":        "{[] [] false map[] []}",
	} {
		if got := fmt.Sprint(condition(t, source).Reads()); got != want {
			t.Errorf("%s reads %s, want %s", source, got, want)
		}
	}
}

// The values come from an independent program: SHA-256 of the salt's length in 8 big-endian bytes, the salt
// and the key; then the first 53 bits over 2^53. They must never change.
func TestSplitIsPinned(t *testing.T) {
	for source, want := range map[string]float64{
		"split('ada', 'trial')": 0.43360071733658356,
		"split('ada', 'other')": 0.868492287598667,
		"split('', '')":         0.6848974799809221,
		"split('b', 'ca')":      0.449003409239524,
		"split('ab', 'c')":      0.2998249966007569,
		"split('é😀', 'trial')":  0.5342132215251183,
		"split(42, 'trial')":    0.1335169409832161,
		"split('42', 'trial')":  0.1335169409832161,
		"split(-7, 'trial')":    0.27477179538602536,
	} {
		if got, err := value(t, newScope(), source); got != want || err != nil {
			t.Errorf("%s = %v, %v; want %v", source, got, err, want)
		}
	}
}

func TestSplitIsEvenAndSaltsAreIndependent(t *testing.T) {
	for test, want := range map[string]int64{"split(i, 'x') < 0.2": 4000, "split(i, 'x') < 0.5 && split(i, 'y') < 0.5": 5000} {
		got, err := value(t, newScope(), "size(lists.range(20000).filter(i, "+test+"))")
		if n, _ := got.(int64); err != nil || n < want-250 || n > want+250 {
			t.Errorf("%s holds for %v of 20000, %v", test, got, err)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	env := testEnv()
	var wg sync.WaitGroup
	for n := range 8 {
		wg.Go(func() {
			x, _ := env.Condition("lists.range(context.count).filter(i, string(i).matches('^[0-9]$')).size() == context.count", 0)
			s := newScope()
			s.fields["count"] = int64(n)
			for range 200 {
				if holds, err := x.Bool(s); !holds || err != nil {
					t.Errorf("%d: %v, %v", n, holds, err)
				}
			}
		})
	}
	wg.Wait()
}
