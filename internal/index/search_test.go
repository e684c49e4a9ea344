package index

import (
	"strings"
	"testing"

	"zombiezen.com/go/sqlite"
)

func TestASearchBeginsWhereFewestRunsAre(t *testing.T) {
	conn, err := sqlite.OpenConn(":memory:")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	d := &db{conn: conn}
	d.script(schema)
	for born := 1; born <= 12000; born++ { // the first hundred are at stand 2
		d.run(`insert into fields values ('region', ?1 % 2, ?2, ?1, ?1), ('customer', ?1 % 20, ?2, ?1, ?1), ('day', ?1 / 100, ?2, ?1, ?1),
			('number', ?1, ?2, ?1, ?1)`, born, 2-min((born-1)/100, 1))
	}
	both := map[int64]counted{1: {}, 2: {}}
	for _, c := range []struct {
		fields string
		stands map[int64]counted
		paged  bool
		want   int
	}{
		{"region day number", both, false, 2},
		{"region day", both, false, 1},
		{"region customer", both, false, 1},
		{"region customer", both, true, 1},
		{"day customer", both, true, 0},
		{"region customer", map[int64]counted{2: {}}, true, 1},
	} {
		var ways [][]path
		for name := range strings.FieldsSeq(c.fields) {
			ways = append(ways, d.byField(name, []string{"1"}, c.stands))
		}
		if got := d.rarest(ways, c.paged); got != c.want || len(ways[0]) != len(c.stands) || d.err != nil {
			t.Errorf("%+v: got %d of %v, %v", c, got, ways, d.err)
		}
	}
}

func TestSumsAreReadWithoutAScan(t *testing.T) {
	conn, err := sqlite.OpenConn(":memory:")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	d := &db{conn: conn}
	d.script(schema)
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
