package index

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/schemas"
)

// Query is a filter whose fields have been read: each may have any of some values.
type Query struct {
	schemas.Filter
	Fields map[string][]string
	// Paged means that it is for one page, which is not worth a long count of where to begin.
	Paged bool
}

func (q *Query) allows(s Stand) bool {
	return cmp.Or(q.Machine, s.Machine) == s.Machine && cmp.Or(q.State, s.State) == s.State && cmp.Or(q.Status, s.Status) == s.Status &&
		(s.Asking || !q.Asking) && (s.Uncompensated || !q.Uncompensated) && (!s.Child || !q.Roots) &&
		(s.Held || !q.Held) && (s.live() || !q.Live)
}

// byStand reports whether where a run stands, and when it started, are all that the query asks.
func (q *Query) byStand() bool {
	return q.Thread == "" && q.Error == "" && q.Search == "" && len(q.Fields) == 0
}

type counted struct {
	Stand
	runs    int
	entered float64 // the sum, in milliseconds
}

// allowed returns the stands that have runs and that a query allows, by id, and how many runs all others have.
func (d *db) allowed(q *Query) (stands map[int64]counted, others int) {
	stands = map[int64]counted{}
	d.each("select id, runs, machine, state, status, asking, child, uncompensated, held, entered from stands where runs > 0", func(row *sqlite.Stmt) {
		s := counted{readStand(row, 2), row.ColumnInt(1), row.ColumnFloat(9)}
		if q.allows(s.Stand) && (q.Error == "" || s.Status != schemas.StatusCompleted) {
			stands[row.ColumnInt64(0)] = s
		} else {
			others += s.runs
		}
	})
	return stands, others
}

// path is one way through the runs in the order of their starts.
type path struct {
	// tables has the runs and their stands. If all are at one stand, alone may have a table that is enough to count them.
	tables, alone string
	stand         int64
	where         string
	args          []any
	started       string // the column that gives the order
}

// text is SQL from "from" on.
func (p path) text() string { return p.tables + "where " + p.where }

func (p path) and(condition string, args ...any) path {
	p.where, p.args = p.where+" and "+condition, slices.Concat(p.args, args)
	return p
}

// paths returns ways that together come to each run of a query once. They begin at whichever index narrows most.
func (d *db) paths(q *Query) (paths []path) {
	const fewStands = 64
	stands, others := d.allowed(q)
	if len(stands) == 0 {
		return nil
	}
	ids, fields := slices.Sorted(maps.Keys(stands)), slices.Sorted(maps.Keys(q.Fields))
	by := func(index, condition string, args ...any) {
		paths = append(paths, path{tables: "runs indexed by " + index + withStand, where: condition, args: args, started: "runs.started"})
	}
	switch {
	case q.Thread != "":
		by("runs_by_thread", "thread = ?", q.Thread)
	case fields != nil:
		ways := make([][]path, len(fields))
		for i, name := range fields {
			ways[i] = d.byField(name, q.Fields[name], stands)
		}
		rarest := d.rarest(ways, q.Paged)
		paths, fields, others = ways[rarest], slices.Delete(fields, rarest, rarest+1), 0
	case others > 0 && len(ids) <= fewStands:
		for _, id := range ids {
			by("runs_by_stand", "stand = ?", id)
		}
		others = 0
	default:
		by("runs_by_start", "true")
	}
	for i, p := range paths {
		if others > 0 {
			p = p.and("+stand in (select value from json_each(?))", schemas.JSON(ids))
		}
		if len(fields) > 0 || q.Error != "" || q.Search != "" {
			p.alone = ""
		}
		paths[i] = q.narrow(p, fields)
	}
	return paths
}

// byField returns a path for each of a field's values, and each of some stands at which a run has it.
func (d *db) byField(name string, values []string, stands map[int64]counted) (paths []path) {
	for _, value := range values {
		next := func(stand int64) int64 {
			return d.number("select at from fields where name = ? and value = ? and at > ? order by at limit 1", name, value, stand)
		}
		for stand := next(0); stand != 0; stand = next(stand) {
			if _, allowed := stands[stand]; allowed {
				paths = append(paths, path{
					tables: "fields cross join runs using (born)" + withStand, alone: "fields", stand: stand,
					where: "name = ? and value = ? and at = ?", args: []any{name, value, stand}, started: "fields.started",
				})
			}
		}
	}
	return paths
}

// rarest returns which field's paths have about the fewest runs. A key such as a customer's may have any number of ended
// runs, so it counts only as far as it must, and for a page hardly at all.
func (d *db) rarest(ways [][]path, paged bool) int {
	const first, last, growth = 16, 1 << 16, 16
	for bound := first; bound <= last && len(ways) > 1; bound *= growth {
		for i, paths := range ways {
			runs := 0
			for _, p := range paths {
				runs += d.countUpTo(p, bound)
			}
			if runs < bound {
				return i
			}
		}
		if paged && bound >= sampled {
			return d.seemsRarest(ways)
		}
	}
	return 0
}

func (d *db) countUpTo(p path, bound int) int {
	return int(d.number("select count(*) from (select 1 from fields where "+p.where+" limit ?)", append(p.args, bound)...))
}

// sampled is how many runs at each end a guess goes by.
const sampled = 256

// seemsRarest guesses how many runs each path has from how closely its first and last follow each other.
func (d *db) seemsRarest(ways [][]path) int {
	guesses := make([]float64, len(ways))
	for i, paths := range ways {
		for _, p := range paths {
			born := func(order string, offset int) float64 {
				query := "select born from fields where " + p.where + " order by started " + order + ", born " + order + " limit 1 offset ?"
				return float64(d.number(query, append(p.args, offset)...))
			}
			if early := born("asc", sampled-1); early != 0 {
				first, last := born("asc", 0), born("desc", 0)
				guesses[i] += sampled * (last - first) / max(min(early-first, last-born("desc", sampled-1)), 1)
			} else {
				guesses[i] += float64(d.countUpTo(p, sampled))
			}
		}
	}
	return slices.Index(guesses, slices.Min(guesses))
}

func (q *Query) narrow(p path, fields []string) path {
	if q.Since != 0 {
		p = p.and(p.started+" >= ?", q.Since)
	}
	if q.Until != 0 {
		p = p.and(p.started+" < ?", q.Until)
	}
	if q.Error != "" {
		p = p.and("instr(error, ?)", caseless(q.Error))
	}
	if text := caseless(q.Search); text != "" {
		p = p.and("("+inputHolds+" or instr(lower(runs.id), ?))", text, text)
	}
	for _, name := range fields {
		p = p.and(`exists (select 1 from fields f where f.name = ? and f.value in (select value from json_each(?))
			and f.at = runs.stand and f.started = runs.started and f.born = runs.born)`, name, schemas.JSON(q.Fields[name]))
	}
	return p
}

// List returns up to limit runs, newest or oldest first. If after is not nil, they follow the one with its start and id.
func (x *Index) List(ctx context.Context, q Query, oldest bool, after *schemas.Summary, limit int) (runs []*Run, err error) {
	for {
		found, err := x.list(ctx, q, oldest, after, limit)
		for _, r := range found {
			if q.passedThen(r) && len(runs) < limit {
				runs = append(runs, r)
			}
			after = &schemas.Summary{ID: r.ID, Started: r.Started}
		}
		if err != nil || len(found) < limit || len(runs) == limit {
			return runs, err
		}
	}
}

func (x *Index) list(ctx context.Context, q Query, oldest bool, after *schemas.Summary, limit int) (runs []*Run, err error) {
	beyond, order, sign := "<", " desc", -1
	if oldest {
		beyond, order, sign = ">", "", 1
	}
	err = x.search(ctx, func(db *db) {
		for _, p := range db.paths(&q) {
			if after != nil {
				p = p.and(fmt.Sprintf("%[1]s %[2]s= ? and (%[1]s %[2]s ? or runs.id %[2]s ?)", p.started, beyond), after.Started, after.Started, after.ID)
			}
			if len(runs) == limit { // no other path need be followed past the last of these
				p = p.and(fmt.Sprintf("? %s= %s", beyond, p.started), runs[limit-1].Started)
			}
			db.once(selectRun+p.text()+" order by "+p.started+order+", runs.id"+order+" limit ?", func(row *sqlite.Stmt) {
				runs = append(runs, db.readRun(row))
			}, append(p.args, limit)...)
			slices.SortFunc(runs, func(a, b *Run) int { return sign * cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID)) })
			runs = runs[:min(len(runs), limit)]
		}
	})
	return runs, err
}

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
				if p.alone != "" {
					if runs := db.number("select count(*) from "+p.alone+" where "+p.where, p.args...); runs > 0 {
						add(stands[p.stand].Stand, int(runs))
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

// caseless goes through upper case, since some letters have two lower ones.
func caseless(text string) string {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return strings.ToLower(strings.ToUpper(text))
		}
	}
	return strings.ToLower(text)
}
