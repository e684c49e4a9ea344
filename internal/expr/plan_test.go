package expr

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"pgregory.net/rapid"
)

func standardCases() []string {
	return strings.Split(strings.ReplaceAll(strings.TrimSpace(`
		1 + 2 * 3 - 7 / 2 % 2; -(1.5 / 2.0); 1u + 2u; 9223372036854775807 + 1; 1 / 0; 1 < 1.5; 'a' < 'b'; dyn(1) == 1.0
		1 / 0 > 1 || true; 1 / 0 > 1 && false; 1 / 0 > 1 || false; true && 1 / 0 > 1; dyn(1) || true; false ? 1 / 0 : 2
		[1, 2] + [3]; [1, [2]] == [1, [2]]; {'a': [1]} != {'a': [2]}; [1, 2][dyn(1.0)]; {1: 'a'}[dyn(1u)]; 2 in [1, dyn(2.0)]
		'total' in data; has(data.total); has(data.total.x); data.none; data['who']; size({}); {}['a']; null == data
		[0, 1].exists(x, 1 / x == 1); [0, 1].all(x, 1 / x == 2); [0, 1].all(x, 1 / x == 1); [1, 2].exists_one(x, x > 1)
		[1, 0].map(x, 1 / x); [1, 2, 3].map(x, x > 1, x * 2); [].map(x, x); [1, 2].map(x, [3].map(y, [x].map(x, x + y)))
		[1].map(x, [x, 2].filter(y, y > x)).map(y, y + y); [[1, 2], [3]].flatten(); [1, [2, [3, [4]]]].flatten(2); [[1]].flatten(-1)
		[1, 2.0, 2, 1u, 'a', 'a', [1], [1.0], null, null].distinct(); [9007199254740993, 9007199254740992].distinct()
		[3, 1, 2].sort(); ['bb', 'a'].sortBy(s, size(s)); [2, 1].map(x, x).sortBy(x, -x).sortBy(x, x); [1, 'a'].sort()
		[1, 2, 3].slice(1, 2); [1].slice(1, 5); [1, 2].reverse(); lists.range(3); lists.range(-1)
		'héllo'.charAt(1); 'héllo'.indexOf('l'); 'héllo'.lastIndexOf('l', 2); 'Aa'.lowerAscii() + 'Aa'.upperAscii()
		'aaa'.replace('a', 'bb', 2); 'ab'.replace('', '-'); 'a,b,c'.split(',', 2); 'ab'.split(''); 'héllo'.substring(1, 3)
		' a '.trim(); 'ab'.reverse(); ['a', 'b'].join('-'); [].join(); strings.quote('a"b'); '%d %s %x'.format([1, {'b': [1.5], 'a': 2}, 'hi'])
		'abc'.matches('b'); matches('abc', '^b'); 'abc'.contains('bc'); 'abc'.startsWith('b'); 'abc'.endsWith('c'); size('é') + size(b'é')
		math.greatest(1, 2.5, 2); math.least([3, 1]); math.abs(-2); math.round(1.5); math.bitShiftLeft(1, 4); math.sqrt(9); math.sign(data.total)
		int('12') + int(1.9); double('1.5'); bool('true'); string(1.5) + string(2); int('x'); type(1) == int; type(data) == map; b'a' + b'b'
		timestamp('2030-01-31T09:00:00Z') + duration('1h'); timestamp(0).getFullYear(); duration('90m').getHours(); dyn(1).getHours()
		dyn(timestamp(0)).getDayOfWeek('+02:00'); type(duration('1s')) == google.protobuf.Duration`), "\n", ";"), ";")
}

// agrees compares with CEL's own interpreter: both give the same value, or both fail. With mixes, CEL may fail
// alone, for it refuses doubles beside ints.
func agrees(stock *cel.Env, source string, mixes bool) error {
	checked, issues := stock.Compile(source)
	if issues.Err() != nil {
		return issues.Err()
	}
	s := newScope()
	v, _, wantErr := must(stock.Program(checked)).Eval(s.vars)
	var want any
	if wantErr == nil {
		want, wantErr = func() (_ any, err error) {
			ev := begin(s)
			defer ev.end(&err)
			return ev.plain(v, 0), nil
		}()
	}
	tree, problems := testEnv().Tree("{{ "+source+" }}", 0)
	if problems != nil {
		return fmt.Errorf("%s: %v", source, problems)
	}
	got, err := tree.Value(s)
	if mixes && wantErr != nil && err == nil {
		return nil
	}
	if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) || strings.Contains(fmt.Sprint(err, wantErr), "internal error") {
		return fmt.Errorf("%s = %#v, %w; CEL gives %#v, %w", source, got, err, want, wantErr)
	}
	return nil
}

func stockCEL() *cel.Env {
	return must(cel.NewEnv(ext.Strings(), ext.Lists(), ext.Math(), cel.CrossTypeNumericComparisons(true), cel.Variable("data", cel.DynType)))
}

func TestAgreesWithCEL(t *testing.T) {
	stock := stockCEL()
	for _, source := range standardCases() {
		if err := agrees(stock, source, false); err != nil {
			t.Error(err)
		}
	}
}

// Every operand is dyn, so each form meets every type at run time.
func TestAgreesWithCELOnRandomExpressions(t *testing.T) {
	leaves := strings.Fields(`0 1 2 -1 1u 1.0 2.5 'a' 'total' '' true false null [] [1,2] [0,'a'] [[1],[1]] [true,false] ['a','b'] int(data.total) data.none`)
	forms := strings.Split(`_ + _;_ - _;_ * _;_ / _;_ % _;-_;!_;_ < _;_ >= _;_ == _;_ != _;_ in _;_ && _;_ || _;_ ? _ : _;_[_];[_, _];`+
		`size(_);int(_);has(_.total);_.all(x, _);_.exists(x, x == _);_.exists_one(x, x);_.map(x, x + _);_.filter(x, _);`+
		`_.distinct();_.flatten();_.flatten(_);_.sort();_.reverse();_.slice(_, _);_.contains(_);_.matches(_);_.indexOf(_);`+
		`_.replace(_, _);_.split(_);_.join(_);_.substring(_);math.greatest(_, _);lists.range(_)`, ";")
	var draw func(t *rapid.T, depth int) string
	draw = func(t *rapid.T, depth int) string {
		if rapid.IntRange(0, depth).Draw(t, "depth") == 0 {
			return rapid.SampledFrom(leaves).Draw(t, "leaf")
		}
		parts := strings.Split(strings.ReplaceAll(rapid.SampledFrom(forms).Draw(t, "form"), "s_o", "s~o"), "_")
		source := parts[0]
		for _, part := range parts[1:] {
			source += "dyn(" + draw(t, depth-1) + ")" + part
		}
		return strings.ReplaceAll(source, "~", "_")
	}
	stock := stockCEL()
	sources := rapid.Custom(func(t *rapid.T) string { return draw(t, 3) })
	for seed := range 3000 {
		source := sources.Example(seed)
		if err := agrees(stock, source, strings.Contains(source, "1.0") || strings.Contains(source, "2.5")); err != nil {
			t.Error(err)
		}
	}
}
