package expr

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

var expansions = map[string]string{
	"":                                 "",
	"plain }} { {":                     "plain }} { {",
	"Hi {{context.name}}, é{{ 1+1 }}!": "Hi Ada, é2!",
	"{{\r\n\tcontext.name\r\n}}":       "Ada",
	"{{ input }}":                      "in {{ context.secret }}",
	"{{ '{' }}{{ '{ input }}' }}":      "{{ input }}",
	`{"n":{{ context.count }}}`:        `{"n":3}`,
	"{{ {'a': {'b': 1}} }}":            `{"a":{"b":1}}`,
	"{{{'a': {'b': 1}}}}":              `{"a":{"b":1}}`,
	`{{ "}}" + '\'}}' + "\\" }}`:       `}}'}}\`,
	`{{ r'\' }}{{ R"\" + '}}' }}`:      `\\}}`,
	`{{ '''a'}}''' + """"}}""" }}`:     `a'}}"}}`,
	`{{ r'''\''' }}{{ br'\' }}{{''}}`:  `\\`,
	"{{ 1 // it's { one }} x":          "1 x",
	"{{ 'http://x' }}":                 "http://x",

	"{{ context.price }} {{ 1e6 }} {{ 0.1 + 0.2 }} {{ context.id }} {{ context.id + 0 }} {{ 7u }}": "80 1000000 0.30000000000000004 9007199254740993 9007199254740993 7",
	"{{ context.ok }} {{ context.tags }} {{ context.prices }} {{ ['<&>', 2.0, null] }}{{ null }}":  `false ["b","a",1] {"ale":4.5,"pie":7,"tea":2} ["<&>",2,null]`,

	"[{{ context.note }}{{ context.tone }}{{ context.tries }}{{ context.cost }}{{ context.done }}]":       "[]",
	"[{{ context.none }}{{ context.empty }}{{ context.extra }}{{ context.scan }}{{ (context['cost']) }}]": "[]",

	"{{ context.file }} {{ context.file.size }} {{ true ? context.file : context.image }}": "hello 5 hello",
	"{{ [context.file] }}":                              `[{"ref":"text","size":5}]`,
	"{{ now }} {{ now - run.startedAt }} {{ run.id }}":  "2031-03-04T05:07:37Z 90s r1",
	"{{ error }} {{ {1: type(1), true: b'x'} }}":        `{"kind":"timeout","message":"too slow","state":"draft"} {"1":"int","true":"x"}`,
	"{{ visits }} {{ context.`my-field` }}":             `{"2nd":0,"check-order":1,"draft":2,"loop":0} dashed`,
	"{{ '%s costs %.2f'.format([context.name, 1.5]) }}": "Ada costs 1.50",
}

func expand(t testing.TB, s Scope, source string) (string, error) {
	t.Helper()
	template, problems := testEnv().Template(source, allExtras)
	if problems != nil {
		t.Fatalf("%.100s: %v", source, problems)
	}
	return template.Text(s)
}

func TestTemplates(t *testing.T) {
	for source, want := range expansions {
		if got, err := expand(t, newScope(), source); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", source, got, err, want)
		}
	}
}

func TestTemplateErrors(t *testing.T) {
	for source, want := range map[string]string{
		"a {{ 1 }} {{ context.cost + 1.0 }}": "cannot evaluate context.cost + 1.0: context.cost is absent",
		"{{ context.image }}":                "not UTF-8",
		`{{ b'\xff' }}`:                      "UTF-8",
		`{{ '%s'.format([b'\xff']) }}`:       "UTF-8",
		"{{ [1.0 / 0.0] }}":                  "not a finite number",
		"{{ 18446744073709551615u }}":        "overflow",
		"{{ {1: 1, '1': 2} }}":               "twice",
	} {
		if _, err := expand(t, newScope(), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestTemplateProblems(t *testing.T) {
	for source, want := range map[string]string{
		"é {{ input }":                    "[{3 this {{ is not closed: add }}",
		"{{ 'a }} b":                      "[{0 this {{ is not closed, because a quote",
		"{{}}":                            "[{2 the expression is empty}]",
		"{{ inpt }} {{ context.naem }}{{": "[{3 there is no variable \"inpt\": did you mean input?} {14 context has no field \"naem\": did you mean context.name?} {29 this {{",
	} {
		if template, problems := testEnv().Template(source, 0); template != nil || !strings.HasPrefix(fmt.Sprint(problems), want) {
			t.Errorf("%s: got %v", source, problems)
		}
	}
}

func TestTextIsWholeUpToTheLimit(t *testing.T) {
	s := newScope()
	s.fields["big"] = strings.Repeat("x", schemas.MaxValueBytes/2)
	s.fields["scan"] = schemas.Blob{Ref: "huge", Size: schemas.MaxBlobBytes}
	for _, source := range []string{"{{ context.big }}{{ context.big }}", "{{ context.big + context.big }}"} {
		if text, err := expand(t, s, source); len(text) != schemas.MaxValueBytes || err != nil {
			t.Errorf("%s: %d bytes, %v", source, len(text), err)
		}
	}
	for _, source := range []string{"{{ context.big }}{{ context.big }}.", "{{ [context.big, context.big, 1] }}", "{{ context.scan }}"} {
		if _, err := expand(t, s, source); !errors.Is(err, schemas.ErrValueTooLarge) {
			t.Errorf("%s: %v", source, err)
		}
	}
	tree, _ := testEnv().Tree([]any{"{{ context.big }}", "{{ context.big }}", "a {{ context.big }}"}, 0)
	if _, err := tree.Value(s); !errors.Is(err, schemas.ErrValueTooLarge) {
		t.Errorf("a tree: %v", err)
	}
}

func TestSole(t *testing.T) {
	for source, want := range map[string]string{
		"{{input}}": "input", "{{ output }}": "output", "{{ context.file }}": "context.file", "{{ context['my-field'] }}": "context.my-field",
		"{{ data }}": "", " {{ input }}": "", "{{ input }}\n": "", "{{ context.file.size }}": "", "{{ has(context.file) }}": "", "input": "",
	} {
		template, _ := testEnv().Template(source, 0)
		tree, _ := testEnv().Tree(source, 0)
		if template.Sole() != want || tree.Sole() != want || template.String() != source {
			t.Errorf("%q: %q and %q, want %q", source, template.Sole(), tree.Sole(), want)
		}
		if _, literal := template.Literal(); literal != (source == "input") {
			t.Errorf("%q: literal is %v", source, literal)
		}
	}
}

func TestTrees(t *testing.T) {
	type object = map[string]any
	for _, c := range []struct {
		source, want any
		typ          schemas.Type
	}{
		{nil, nil, ""},
		{int64(1), int64(1), schemas.TypeInt},
		{object{"a": []any{"b"}}, object{"a": []any{"b"}}, schemas.TypeMap},
		{"{{ context.id }}", int64(1<<53 + 1), schemas.TypeInt},
		{"{{ context.price * 2.0 }}", 160.0, schemas.TypeNumber},
		{"{{ context.count }} ", "3 ", schemas.TypeString},
		{"{{ context.mood }}", "happy", schemas.TypeString},
		{"{{ !context.ok }}", true, schemas.TypeBool},
		{"{{ context.cost }}", nil, schemas.TypeNumber},
		{"{{ context.none }}", nil, schemas.TypeList},
		{"{{ data.total }}", int64(12), ""},
		{"{{ run.startedAt }}", "2031-03-04T05:06:07Z", schemas.TypeString},
		{"{{ context.image }}", schemas.Blob{Ref: "binary", Size: 2}, schemas.TypeBlob},
		{[]any{"{{ context.file }}", "<{{ context.file }}>", "{{ context.cost }}", "{{ context.long }}"},
			[]any{object{"ref": "text", "size": int64(5)}, "<hello>", nil, []any{int64(0)}}, schemas.TypeList},
		{object{"{{ context.name }}": object{"at": []any{"{{ index }}", 1.5}}, "k": "{{ input }}"},
			object{"Ada": object{"at": []any{int64(4), 1.5}}, "k": "in {{ context.secret }}"}, schemas.TypeMap},
	} {
		tree, problems := testEnv().Tree(c.source, Item)
		if problems != nil {
			t.Fatal(problems)
		}
		s := newScope()
		s.fields["long"] = &countingList{n: 1}
		if got, err := tree.Value(s); !reflect.DeepEqual(got, c.want) || err != nil {
			t.Errorf("%v = %#v, %v", c.source, got, err)
		}
		if typ, known := tree.Type(); typ != c.typ || known != (c.typ != "") {
			t.Errorf("%v has type %q, %v", c.source, typ, known)
		}
		if _, literal := tree.Literal(); literal == strings.Contains(fmt.Sprint(c.source), "{{") {
			t.Errorf("%v: literal is %v", c.source, literal)
		}
	}
}

func TestTreeReadsAndProblems(t *testing.T) {
	tree, _ := testEnv().Tree(map[string]any{"{{ context.name }}": []any{"{{ visits.loop }} {{ context.count }}"}}, 0)
	if got := fmt.Sprint(tree.Reads()); got != "{[count name] [loop] false map[] []}" {
		t.Errorf("reads %s", got)
	}
	_, problems := testEnv().Tree(map[string]any{"a": []any{true, map[string]any{"b": "{{ item }}"}}, "c": "{{"}, 0)
	if len(problems) != 2 || !strings.HasSuffix(problems[0].Message, "(in a[1].b)") {
		t.Errorf("got %v", problems)
	}
}

func TestAValueCannotGrowDeeperThanItsLimit(t *testing.T) {
	s := newScope()
	for range schemas.MaxValueDepth - 1 {
		s.vars["data"] = []any{s.vars["data"]}
	}
	if _, err := value(t, s, "true ? data : 1"); err != nil {
		t.Error(err)
	}
	if _, err := value(t, s, "[data]"); err == nil || !strings.Contains(err.Error(), "levels deep") {
		t.Errorf("got %v", err)
	}
}

func FuzzTemplate(f *testing.F) {
	for source := range expansions {
		f.Add(source)
	}
	for _, source := range standardCases() {
		f.Add("{{ " + source + " }}")
	}
	for _, m := range mistakes {
		f.Add("{{ " + codec.Cut(strings.Replace(m[0], "§", "", 1), 200) + " }}")
	}
	f.Fuzz(func(t *testing.T, source string) {
		template, problems := testEnv().Template(source, allExtras)
		if (template == nil) == (problems == nil) {
			t.Fatalf("got %v and %v", template, problems)
		}
		for _, p := range problems {
			if p.Offset < 0 || p.Offset > len(source) || p.Message == "" || strings.ContainsAny(p.Message, "\r\n") ||
				!utf8.ValidString(p.Message) || strings.HasPrefix(p.Message, "CEL cannot compile") {
				t.Errorf("got %+v", p)
			}
		}
		if template == nil {
			return
		}
		text, err := template.Text(newScope())
		again, errAgain := template.Text(newScope())
		if text != again || fmt.Sprint(err) != fmt.Sprint(errAgain) {
			t.Errorf("%q, %v, and then %q, %v", text, err, again, errAgain)
		}
		if utf8.ValidString(source) && !utf8.ValidString(text) || err != nil && strings.Contains(err.Error(), ": internal error") {
			t.Errorf("got %q, %v", text, err)
		}
	})
}

func TestAMappingThatIsSentHasABlobsContent(t *testing.T) {
	s := newScope()
	send := func(value any) (string, error) {
		tree, _ := testEnv().Tree(value, 0)
		return tree.JSON().Text(s)
	}
	content, _ := expand(t, s, "{{ context.file }}")
	got, err := send(map[string]any{"a": []any{"{{ context.file }}", "{{ context.file.size }}", "{{ context.scan }}"}})
	if want := `{"a":["` + content + `",5,null]}`; got != want || len(content) != 5 {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
	if _, err := send([]any{"{{ context.image }}"}); err == nil || !strings.Contains(err.Error(), "not UTF-8") {
		t.Errorf("bytes that are no text give %v", err)
	}
}
