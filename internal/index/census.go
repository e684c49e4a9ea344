package index

import (
	"cmp"
	"context"
	"math"
	"slices"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/schemas"
)

// Census counts a query's runs by machine, state and status, in no order.
func (x *Index) Census(ctx context.Context, q Query) ([]schemas.Count, error) {
	counts, entered := map[schemas.Count]int{}, map[schemas.Count]float64{}
	add := func(s Stand, runs int) schemas.Count {
		key := schemas.Count{Machine: s.Machine, State: s.State, Status: s.Status, Asking: s.Asking}
		counts[key] += runs
		return key
	}
	err := x.search(ctx, func(db *db) {
		stands, _ := db.allowed(&q)
		if q.byStand() && q.Since == 0 && q.Until == 0 {
			for _, s := range stands {
				entered[add(s.Stand, s.runs)] += s.entered
			}
			return
		}
		for _, rest := range db.fromTotals(q, func(key totalKey, runs int, _ schemas.Usage) {
			if s, allowed := stands[key.stand]; allowed && key.agent == "" {
				add(s.Stand, runs)
			}
		}) {
			for _, p := range db.paths(&rest) {
				if p.field != "" && q.Error == "" && q.Search == "" {
					if runs := db.countByFields(&rest, p); runs > 0 {
						add(stands[p.stand].Stand, runs)
					}
					continue
				}
				db.once("select stand, count(*) from "+p.text()+" group by +stand", func(row *sqlite.Stmt) {
					add(stands[row.ColumnInt64(0)].Stand, row.ColumnInt(1))
				}, p.args...)
			}
		}
	})
	all := make([]schemas.Count, 0, len(counts))
	for count, runs := range counts {
		count.Runs, count.Entered = runs, schemas.Time(entered[count]/float64(runs))*1000
		all = append(all, count)
	}
	return all, err
}

// countByFields counts the runs on a path by a field, of a query that asks for nothing but what the table of fields has.
// To go through another field's runs in step with the path's takes an eighth of the time of looking each up.
func (d *db) countByFields(q *Query, p path) (runs int) {
	const list, stepsInLookup = "select started, born from fields where ", 8
	own := q.narrow(fieldPath(p.field, p.value, p.stand), nil)
	if len(q.Fields) == 1 {
		return int(d.number("select count(*) from fields where "+own.where, own.args...))
	}
	query, args, most := list+own.where, own.args, stepsInLookup*d.guess(own)
	for name, values := range q.Fields {
		if name == p.field {
			continue
		}
		other := q.narrow(fieldPath(name, values[0], p.stand), nil)
		if len(values) > 1 || d.guess(other) > most {
			query, args = list+p.where, p.args
			break
		}
		query, args = query+" intersect "+list+other.where, slices.Concat(args, other.args)
	}
	// Without a limit, SQLite would drop the order, which is what has it go in step.
	d.once("select count(*) from ("+query+" order by 1, 2 limit -1)", func(row *sqlite.Stmt) { runs = row.ColumnInt(0) }, args...)
	return runs
}

// fromTotals gives the totals of every stand for the whole quarters of a query, if it asks no more than they
// know. It returns the queries that are left.
func (d *db) fromTotals(q Query, take func(key totalKey, runs int, usage schemas.Usage)) (rest []Query) {
	from, to := (q.Since+quarter-1)/quarter, cmp.Or(q.Until, math.MaxInt64)/quarter
	if !q.byStand() || from >= to {
		return []Query{q}
	}
	d.each("select quarter, stand, agent, runs, usage from totals where quarter >= ? and quarter < ?", func(row *sqlite.Stmt) {
		var usage schemas.Usage
		d.unpack(row, 4, &usage)
		take(totalKey{schemas.Time(row.ColumnInt64(0)), row.ColumnInt64(1), row.ColumnText(2)}, row.ColumnInt(3), usage)
	}, from, to)
	before, after := q, q
	before.Until = from * quarter
	if q.Since < before.Until {
		rest = append(rest, before)
	}
	after.Since = to * quarter
	if after.Since < q.Until {
		rest = append(rest, after)
	}
	return rest
}
