package index

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/schemas"
)

func emptyIndex(t *testing.T) *db {
	t.Helper()
	conn, err := sqlite.OpenConn(":memory:")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	d := &db{conn: conn}
	d.script(schema)
	return d
}

func TestASearchBeginsWhereFewestRunsAre(t *testing.T) {
	d := emptyIndex(t)
	for born := 1; born <= 12000; born++ { // the first hundred are at stand 2
		d.run(`insert into fields values ('region', ?1 % 2, ?2, ?1, ?1), ('customer', ?1 % 20, ?2, ?1, ?1), ('day', ?1 / 100, ?2, ?1, ?1),
			('number', ?1, ?2, ?1, ?1)`, born, 2-min((born-1)/100, 1))
	}
	both := map[int64]counted{1: {}, 2: {}}
	for _, c := range []struct {
		fields string
		stands map[int64]counted
		want   int
	}{
		{"region day number", both, 2},
		{"region day", both, 1},
		{"region customer", both, 1},
		{"day customer", both, 0},
		{"region customer", map[int64]counted{2: {}}, 1},
	} {
		var ways [][]path
		for name := range strings.FieldsSeq(c.fields) {
			ways = append(ways, d.byField(name, []string{"1"}, c.stands))
		}
		if got := d.rarest(ways); got != c.want || len(ways[0]) != len(c.stands) || d.err != nil {
			t.Errorf("%+v: got %d of %v, %v", c, got, ways, d.err)
		}
	}
}

func TestRunsAreCountedBySeveralFields(t *testing.T) {
	d := emptyIndex(t)
	const runs = 6000
	moduli := map[string]int{"two": 2, "three": 3, "seven": 7, "many": 500}
	for name, modulus := range moduli {
		for born := 1; born <= runs; born++ {
			d.run("insert into fields values (?, ?, 1, ?3, ?3)", name, strconv.Itoa(born%modulus), born)
		}
	}
	for _, fields := range []map[string][]string{
		{"seven": {"1"}}, {"seven": {"1"}, "three": {"2"}}, {"seven": {"1"}, "three": {"2"}, "two": {"0"}}, // in step
		{"many": {"9"}, "two": {"1"}}, {"many": {"9"}, "two": {"0"}}, {"seven": {"1"}, "three": {"0", "2"}}, // looked up
	} {
		for _, since := range []schemas.Time{0, 4000} {
			want := 0
			for born := max(int(since), 1); born <= runs; born++ {
				passes := true
				for name, values := range fields {
					passes = passes && slices.Contains(values, strconv.Itoa(born%moduli[name]))
				}
				if passes {
					want++
				}
			}
			q := &Query{Filter: schemas.Filter{Since: since}, Fields: fields}
			names := slices.SortedFunc(maps.Keys(fields), func(a, b string) int { return moduli[b] - moduli[a] })
			p := q.narrow(fieldPath(names[0], fields[names[0]][0], 1), names[1:])
			if got := d.countByFields(q, p); got != want || d.err != nil {
				t.Errorf("%v since %d: got %d, %v, want %d", fields, since, got, d.err, want)
			}
		}
	}
}

func TestSumsAreReadWithoutAScan(t *testing.T) {
	d := emptyIndex(t)
	for query, want := range map[string]string{
		sumsByStep: "(period=? AND field=?)", sumsByMachine: "(period=? AND field=?)", sumsByValue: "sums_by_cost (period=? AND field=? AND machine=?)",
	} {
		var plan []string
		d.once("explain query plan "+query, func(row *sqlite.Stmt) { plan = append(plan, row.ColumnText(3)) }, "2026-03", "customer", "order")
		if d.err != nil || !strings.HasSuffix(plan[0], want) || query == sumsByValue && len(plan) > 1 { // a second step would sort every value
			t.Errorf("%s\nhas the plan %q, %v", query, plan, d.err)
		}
	}
}
