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

// path is one way through the runs in the order of their starts: SQL from "from" on, and its arguments.
type path struct {
	text    string
	args    []any
	started string // the column that gives the order
}

func (p path) and(condition string, args ...any) path {
	p.text, p.args = p.text+" and "+condition, slices.Concat(p.args, args)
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
		paths = append(paths, path{"runs indexed by " + index + withStand + "where " + condition, args, "runs.started"})
	}
	standsNarrow, inStands := others > 0 && len(ids) <= fewStands, math.MaxInt
	if standsNarrow {
		inStands = 0
		for _, s := range stands {
			inStands += s.runs
		}
	}
	switch rarest := d.rarest(q, fields, inStands); {
	case q.Thread != "":
		by("runs_by_thread", "thread = ?", q.Thread)
	case rarest >= 0:
		for _, value := range q.Fields[fields[rarest]] {
			text := "fields cross join runs using (born)" + withStand + "where name = ? and value = ?"
			paths = append(paths, path{text, []any{fields[rarest], value}, "fields.started"})
		}
		fields = slices.Delete(fields, rarest, rarest+1)
	case standsNarrow:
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
		paths[i] = q.narrow(p, fields)
	}
	return paths
}

// rarest returns which of some fields of a query leaves about the fewest runs, or -1 if there is none or a rival way has
// fewer. A key such as a customer's may have any number of ended runs, so it counts only as far as it must.
func (d *db) rarest(q *Query, fields []string, rival int) int {
	const first, last, growth = 16, 1 << 16, 16
	if len(fields) == 0 || len(fields) == 1 && rival > last {
		return len(fields) - 1
	}
	for bound := first; bound <= last; bound *= growth {
		for i, name := range fields {
			runs := 0
			for _, value := range q.Fields[name] {
				runs += int(d.number("select count(*) from (select 1 from fields where name = ? and value = ? limit ?)", name, value, bound))
			}
			if runs < min(bound, rival) {
				return i
			}
		}
		if rival <= bound {
			return -1
		}
		if q.Paged && bound >= sampled {
			return d.seemsRarest(q, fields, rival, last)
		}
	}
	return 0
}

// sampled is how many runs at each end a guess goes by.
const sampled = 256

// seemsRarest guesses how many runs have each value from how closely its first and last follow each other. A rival with
// more than most is not risked on a guess.
func (d *db) seemsRarest(q *Query, fields []string, rival, most int) int {
	best, least := -1, float64(rival)
	if rival > most {
		least = math.Inf(1)
	}
	for i, name := range fields {
		var runs float64
		for _, value := range q.Fields[name] {
			born := func(order string, offset int) float64 {
				return float64(d.number("select born from fields where name = ? and value = ? order by started "+order+", born "+order+" limit 1 offset ?", name, value, offset))
			}
			if early := born("asc", sampled-1); early != 0 {
				first, last := born("asc", 0), born("desc", 0)
				runs += sampled * (last - first) / max(min(early-first, last-born("desc", sampled-1)), 1)
			}
		}
		if runs < least {
			best, least = i, runs
		}
	}
	return best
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
			and f.started = runs.started and f.born = runs.born)`, name, schemas.JSON(q.Fields[name]))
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
			db.once(selectRun+p.text+" order by "+p.started+order+", runs.id"+order+" limit ?", func(row *sqlite.Stmt) {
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
				db.once("select stand, count(*) from "+p.text+" group by +stand", func(row *sqlite.Stmt) {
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
