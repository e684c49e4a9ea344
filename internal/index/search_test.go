package index

import (
	"math"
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
	for born := range 5000 {
		d.run("insert into fields values ('account', 'acme', 0, ?1), ('day', ?2, 0, ?1), ('number', ?1, 0, ?1)", born, born/100)
	}
	q := &Query{Fields: map[string][]string{"account": {"acme"}, "day": {"3"}, "number": {"300"}}}
	for _, c := range []struct {
		fields      []string
		rival, want int
	}{
		{[]string{"account", "day", "number"}, math.MaxInt, 2},
		{[]string{"account", "day"}, math.MaxInt, 1},
		{[]string{"account", "day"}, 50, -1},
		{[]string{"account"}, 4000, -1},
		{[]string{"account"}, 6000, 0},
		{nil, 1, -1},
	} {
		if got := d.rarest(q, c.fields, c.rival); got != c.want || d.err != nil {
			t.Errorf("%+v: got %d, %v", c, got, d.err)
		}
	}
}

func TestAPageGuessesWhereToBeginWithoutCounting(t *testing.T) {
	conn, err := sqlite.OpenConn(":memory:")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	d := &db{conn: conn}
	d.script(schema)
	for born := 1; born <= 12000; born++ {
		d.run("insert into fields values ('region', ?2 % 2, ?1, ?1), ('customer', ?2 % 20, ?1, ?1)", born, born)
	}
	q := &Query{Fields: map[string][]string{"region": {"1"}, "customer": {"1"}}, Paged: true}
	for _, c := range []struct {
		fields      []string
		rival, want int
	}{
		{[]string{"region", "customer"}, math.MaxInt, 1},
		{[]string{"region", "customer"}, 400, -1},
		{[]string{"region"}, 5000, -1},
		{[]string{"region"}, 7000, 0},
	} {
		if got := d.rarest(q, c.fields, c.rival); got != c.want || d.err != nil {
			t.Errorf("%+v: got %d, %v", c, got, d.err)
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
