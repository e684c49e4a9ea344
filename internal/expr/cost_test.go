package expr

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

// largeScope has 100,000 numbers in long, strings in tags, results in data and keys in prices; 8 MiB of
// text in big, and 64 KiB in note.
func largeScope() *testScope {
	s, prices := newScope(), map[string]any{}
	var numbers, texts, results []any
	for i := range int64(schemas.MaxItems) {
		text := "item " + strconv.FormatInt(i*7919%schemas.MaxItems, 10)
		numbers, texts, prices[text] = append(numbers, i), append(texts, text), i
		results = append(results, map[string]any{"name": "work", "index": i, "output": text, "data": nil})
	}
	s.fields["long"], s.fields["tags"], s.fields["prices"], s.vars["data"] = numbers, texts, prices, results
	s.fields["big"], s.fields["note"] = strings.Repeat("a", 8<<20), strings.Repeat("a", 64<<10)
	return s
}

var largeJobs = map[string]int64{
	"size(context.long.filter(i, i % 2 == 0).map(i, i * 2))":                        50_000,
	"size(data.filter(r, !has(r.error) && r.output.endsWith('7')).map(r, r.index))": 10_000,
	"size(data.map(r, {'n': r.index, 'text': r.output.upperAscii()}))":              100_000,
	"size(data.sortBy(r, r.output))":                                                100_000,
	"size(context.tags.sort().join(',').split(',').distinct())":                     100_000,
	"size(context.tags.filter(t, t.matches('^item [0-9]$')))":                       10,
	"size(context.prices.filter(k, context.prices[k] < 5))":                         5,
	"size(lists.range(100000).filter(i, split(i, 's') < 1))":                        100_000,
	"size(lists.range(1000).map(i, lists.range(500).filter(j, j == i)).flatten())":  500,
	"size(context.long.map(i, i / 2).sort())":                                       100_000,
	"size(context.long.filter(i, timestamp('2027-01-31') < now))":                   100_000,
	"data == data ? math.greatest(context.long) : 0":                                99_999,
	"context.big.matches('^a+b?') && !context.big.matches('needle') ? 1 : 0":        1,
	"size(context.big.upperAscii().replace('AAAA', 'b'))":                           2 << 20,
}

var runaways = []string{
	"context.long.all(a, context.long.all(b, a + b >= 0))",
	"context.long.all(a, context.long.all(b, true)) || true",
	"context.long.exists(a, context.long.exists(b, b.x))",
	"context.long.exists(a, context.long.exists(b, b + 'x' == ''))",
	"context.long.map(a, context.long.map(b, b))",
	"context.long.map(a, context.long.map(b, [b]))",
	"context.long.map(a, context.long.map(b, {b: b}))",
	"context.long.map(a, context.long.map(b, context.prices))",
	"context.long.map(a, context.long.map(b, string(b)))",
	"context.long.map(a, data)",
	"context.long.all(a, a in context.long)",
	"context.long.all(a, data == data)",
	"context.long.all(a, context.prices.exists(k, true))",
	"context.long.all(a, size(context.tags.sort()) > 0)",
	"context.long.all(a, math.greatest(context.long) > 0)",
	"context.long.map(a, context.long.reverse())",
	"context.long.map(a, context.long.slice(0, 99999))",
	"context.long.map(a, context.long).flatten()",
	"context.long.all(a, now.getHours('Europe/Paris') >= 0)",
	"context.long.all(a, visits[error.state] > 0 && size(context.big) > 0)",
	"lists.range(1000000000)",
	"lists.range(9223372036854775807)",
	"context.long.map(a, lists.range(1000000))",
	"data.distinct()",
	"context.long.map(a, [a]).distinct()",
	"[[1]]" + strings.Repeat(".map(l, l + l)", 60),
	"[[1]]" + strings.Repeat(".map(l, [l, l])", 60),
	"[[1]]" + strings.Repeat(".map(l, [l, l])", 60) + ".map(l, l == l)",
	"[[1]]" + strings.Repeat(".map(l, [l, l])", 60) + ".flatten(100)",
	"'%s'.format([[1]]" + strings.Repeat(".map(l, [l, l])", 60) + ")",
	"['ab']" + strings.Repeat(".map(s, s + s)", 60),
	"['ab']" + strings.Repeat(".map(s, '%s%x'.format([s, s]))", 60),
	"['ab']" + strings.Repeat(".map(s, [s, s].join())", 60),
	`['"']` + strings.Repeat(".map(s, strings.quote(s))", 60),
	"context.note.replace('', context.note)",
	"context.note.replace('a', context.big)",
	"context.tags.join(context.note)",
	"context.long.map(a, context.big)",
	"context.long.map(a, context.big).join()",
	"context.long.map(a, context.big).sort()",
	"context.long.map(a, context.big + 'x')",
	"context.long.map(a, context.big.upperAscii())",
	"context.long.map(a, bytes(context.big))",
	"context.long.map(a, context.big.split(''))",
	"context.long.exists(a, {context.big: 1}[context.big] == 2)",
	"context.long.exists(a, context.big.contains('aaaaaaaab'))",
	"context.long.exists(a, int(context.big) > 0)",
	"context.long.exists(a, timestamp(context.big) > now)",
	"context.long.all(a, context.long.all(b, timestamp('Sun Jan 31 2027 14:05:00 GMT+0100 (CET)') < now))",
	"context.long.all(a, timestamp('2027-01-31 14:05 Europe/Paris') < now)",
	"context.long.all(a, context.long.all(b, 'a'.charAt(dyn(0.0)) == 'a'))",
	"context.long.all(a, size(context.long.sort()) > 0)",
	"lists.range(dyn(1e12))",
	"context.long.map(a, json('[{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}]'))",
	"context.long.exists(a, json(context.big) == 1)",
	"context.long.map(a, form('a&b&c&d&e&f&g&h&i&j&k&l&m&n&o&p&q&r&s&t&u&v&w&x&y&z'))",
	"context.big.indexOf(context.note + 'b')",
	"context.big.matches('(a?){500}b')",
	"context.long.exists(a, context.big.matches('[bc]'))",
	"context.long.exists(a, 'a'.matches('b{1000}' + string(a)))",
	`context.long.exists(a, 'a'.matches(r'(?i)[B-\x{1e942}]' + string(a)))`,
}

func TestLargeJobsPass(t *testing.T) {
	s := largeScope()
	for source, want := range largeJobs {
		if got, err := value(t, s, source); got != want || err != nil {
			t.Errorf("%s = %v, %v", source, got, err)
		}
	}
	if got, err := value(t, s, "data.filter(r, true)"); err != nil || len(got.([]any)) != schemas.MaxItems {
		t.Errorf("a whole fan-out as a result: %v", err)
	}
}

// Each case gets an eighth of the bound, to keep this quick. BenchmarkBound runs them with all of it.
func TestRunawaysStop(t *testing.T) {
	s := largeScope()
	for _, source := range runaways {
		tree, problems := testEnv().Tree("{{ "+source+" }}", 0)
		if problems != nil {
			t.Fatal(problems)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := func() (err error) {
			ev := begin(s)
			defer ev.end(&err)
			ev.spend(maxWork - maxWork/8)
			ev.build(tree, 0, false)
			return nil
		}()
		runtime.ReadMemStats(&after)
		if !errors.Is(err, errTooMuchWork) && !errors.Is(err, schemas.ErrValueTooLarge) {
			t.Errorf("%.80s: got %v", source, err)
		}
		// This counts garbage too, so it is well above what is held at any time.
		if made := (after.TotalAlloc - before.TotalAlloc) >> 20; made > 1024/8 {
			t.Errorf("%.80s: allocated %d MiB", source, made)
		}
	}
}

func TestTheBoundIsForAWholeTemplate(t *testing.T) {
	s, part := largeScope(), "{{ context.big.contains('b') }}"
	if _, err := expand(t, s, strings.Repeat(part, 10)); err != nil {
		t.Error(err)
	}
	if _, err := expand(t, s, strings.Repeat(part, 1000)); !errors.Is(err, errTooMuchWork) {
		t.Errorf("got %v", err)
	}
}

func TestWorkDoesNotDependOnMapOrder(t *testing.T) {
	s := newScope()
	s.vars["data"] = map[string]any{"tea": int64(2), "ale": 4.5, "pie": int64(8)}
	x := condition(t, "context.prices == data || data.exists(k, k == 'pie')")
	spent := map[int64]bool{}
	for range 100 {
		ev := begin(s)
		ev.evaluate(x)
		spent[ev.work] = true
	}
	if len(spent) != 1 {
		t.Errorf("spent %v", spent)
	}
}
