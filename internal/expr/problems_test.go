package expr

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// mistakes holds a source, with § where the problem is, and a part of the message.
var mistakes = [][2]string{
	{"§context.naem == ''", `context has no field "naem": did you mean context.name?`},
	{"'é😀' == ''\n|| §context.pryce > 1", "did you mean context.price?"},
	{"has(§context.cuont)", "did you mean context.count?"},
	{"§context['myfield'] == ''", "did you mean context.`my-field`?"},
	{"§context.zzzzzz", "it has name, note, "},
	{"§visits.darft > 1", `visits has no state "darft": did you mean visits.draft?`},
	{"§visits.check-order > 1", "write visits.`check-order` or visits['check-order']"},
	{"§visits.check-ordr > 1", "did you mean visits.`check-order`?"},
	{"§visits.2nd > 1", "write visits.`2nd`"},
	{"has(§context.my-field)", "write context.`my-field`"},
	{"§context.in == ''", "write context.`in`"},
	{"§error.knid == ''", "did you mean error.kind?"},
	{"§run.started_at < now", "did you mean run.startedAt?"},
	{"context.file§.sizes > 1", "it has ref, size, name and mediaType"},
	{"§outpt == ''", "did you mean output?"},
	{"§count > 1", "did you mean context.count?"},
	{"§ctx.count > 1", "did you mean context.count?"},
	{"context.ok == §True", "did you mean true?"},
	{"context.mood == §happy", "quote it: 'happy'"},
	{"§zzzzzz", "there are context, data, error, input, now, output, run, visits"},
	{"§context[output] == 1", "one field at a time"},
	{"§item == 1", "item exists only in the call of a forEach state"},
	{"§index == 1", "index exists only in the call of a forEach state"},
	{"§iteration == 1", "iteration exists only in the call, the until and the ways out of a loop"},
	{"§text == ''", "text exists only in a guardrail's check"},

	{"context.mood == §'hapy'", `context.mood is never "hapy": did you mean "happy"?`},
	{"§'SAD' != context.mood", `did you mean "sad"?`},
	{"context['mood'] in ['sad', §'furious']", "it is one of happy, sad, calm"},
	{"error.kind == §'timout'", `did you mean "timeout"?`},
	{"error.kind in [§'crash']", "it is one of failed, timeout"},

	{"context.price §== '50'", "== does not work on a number and a string"},
	{"context.price §in ['5']", "in does not work on a number and a string"},
	{"output §? context.price : 0", "a bool is needed before ?"},
	{"math.round§(context.count) > 1", "convert with double(…)"},
	{"output.charAt§(context.price) == ''", "convert with int(…)"},
	{"output §> 20", "convert the string with int(…)"},
	{"'n' §+ context.count == ''", "convert with string(…)"},
	{"context.ok §== 'true'", "without quotes"},
	{"context.count §!= null", "has(context.name) tells"},
	{"'a' §in output", "text.contains(part)"},
	{"context.tags.contains§('a')", "item in list"},
	{"size§(context.file) > 1", "only its .ref, .size, .name and .mediaType"},
	{"split§(1.5, 'a') > 1", "a string or an int"},
	{"context.tags§.length > 1", "write size(…)"},
	{"context.ok && §output", "a bool is needed here, but this is a string"},
	{"output §? true : false", "a bool is needed before ?"},
	{"§output.all(c, true)", "only a list or a map"},
	{"§context.name", "this gives a string: compare it with something, or test it with has(context.name)"},

	{"len§(output) > 1", "did you mean size?"},
	{"output.startswith§('a')", "did you mean startsWith?"},
	{"math.max§(1, 2) > 1", "did you mean math.greatest?"},
	{"lists.rnage§(1) == []", "did you mean lists.range?"},
	{"output.matches(§'(')", "missing closing )"},
	{"output.matches(§'" + strings.Repeat("a{1000}", 30) + "')", "too large"},
	{"now - run.startedAt > duration(§'7 days')", "no duration: write one such as"},
	{"now > timestamp(§'01/02/2027')", "either way round"},
	{"now > timestamp(§'tomorrow')", "no timestamp"},
	{"google.protobuf.BoolValue§{value: true}", "write a map"},

	{"§{{ context.ok }}", "drop the {{ }}"},
	{"1 < §{{ context.count }}", "drop the {{ }}"},
	{"§'{{ context.name }}' == 'Ada'", "drop the quotes and the braces"},
	{"§ ", "empty"},
	{"context.count §= 1", "write =="},
	{"context.count ==§= 1", "write =="},
	{"context.ok §and context.done", "write &&"},
	{"§not context.ok", "write !"},
	{"context.ok §& context.done", "write &&"},
	{"context.name == §“Ada”", "straight quotes"},
	{"context.name == §'Ada", "not closed"},
	{`output.matches(§'\d')`, `r'\d+'`},
	{"(context.count > 1§", "ends too soon"},
	{"context.count >§", "ends too soon"},
	{"context.count §7", `unexpected "7"`},
	{"has(§output)", "has() takes a field"},
	{"§output == '\xff'", "not UTF-8"},
	{"§" + strings.Repeat("(", 5000) + "true" + strings.Repeat(")", 5000), "limit of 100"},
	{"§" + strings.Repeat("1 == 1 || ", 5000) + "true", "limit of 1000 operations"},
	{"§'" + strings.Repeat("a", maxSourceBytes) + "' == ''", "longer than the limit"},
}

func TestProblems(t *testing.T) {
	for _, m := range mistakes {
		x, problems := testEnv().Condition(strings.Replace(m[0], "§", "", 1), 0)
		if x != nil || len(problems) != 1 || problems[0].Offset != strings.Index(m[0], "§") ||
			!strings.Contains(problems[0].Message, m[1]) || strings.Contains(problems[0].Message, "\n") {
			t.Errorf("%.80s: got %v, want %q", m[0], problems, m[1])
		}
	}
}

func TestProblemsComeAllAtOnceAndInOrder(t *testing.T) {
	env, source := testEnv(), "context.name  == 5 && context.naem == '' && visits.check-order > 1 && context.mood == 'x' && item"
	for range 2 {
		_, problems := env.Condition(source, 0)
		var offsets []int
		for i := range problems {
			offsets = append(offsets, problems[i].Offset)
			problems[i].Offset = -1 // a caller's changes must not reach the cache
		}
		if !slices.Equal(offsets, []int{14, 22, 44, 86, 93}) {
			t.Errorf("at %v: %v", offsets, problems)
		}
	}
}

func TestANameThatIsAlsoASubtractionIsRefused(t *testing.T) {
	env := NewEnv(Declarations{States: []string{"step", "step-1"}})
	if _, problems := env.Condition("visits.step-1 > 0", 0); len(problems) != 1 {
		t.Errorf("got %v", problems)
	}
	if _, problems := env.Condition("visits.step - 1 > 0 && output == 'visits.step-1'", 0); problems != nil {
		t.Errorf("got %v", problems)
	}
}

func TestTheSameSourceIsCheckedForEachUse(t *testing.T) {
	env := testEnv()
	if _, problems := env.List("[item]", Item); problems != nil {
		t.Error(problems)
	}
	if _, problems := env.List("[item]", Iteration); problems == nil {
		t.Error("item exists outside forEach")
	}
	if _, problems := env.Condition("[item]", Item); problems == nil {
		t.Error("a list passes as a condition")
	}
	if _, problems := env.List("context.count", 0); !strings.Contains(fmt.Sprint(problems), "lists.range(n)") {
		t.Errorf("got %v", problems)
	}
}

// Each of these would take the checker longer than any test may run, if its types were kept in full.
func TestTypesDoNotExplode(t *testing.T) {
	for _, link := range []string{".map(x, {x: x})", ".map(x, [[[[[[[[x]]]]]]]])", ".map(x, [{}].map(m, m[x] == x ? m : m)[0])"} {
		if _, problems := testEnv().List("[1]"+strings.Repeat(link, 40), 0); problems != nil {
			t.Errorf("%s: %v", link, problems)
		}
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"review", "revise", "to", "toState", "x", "map"}
	for name, want := range map[string]string{
		"rveiew": "review", "REVIEW": "review", "to_state": "toState", "mpa": "map", "revi": "review",
		"y": "", "": "", "publish": "", strings.Repeat("review", 1000): "",
	} {
		for range 2 {
			if got := Nearest(name, candidates); got != want {
				t.Errorf("Nearest(%.20q) = %q, want %q", name, got, want)
			}
			slices.Reverse(candidates)
		}
	}
}
