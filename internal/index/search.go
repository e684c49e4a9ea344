package index

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	tables  string // with the runs and their stands
	where   string
	args    []any
	started string // the column that gives the order
	// A path by a field has the runs with one value of it, at one stand.
	field, value string
	stand        int64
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
		rarest := d.rarest(ways)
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
				paths = append(paths, fieldPath(name, value, stand))
			}
		}
	}
	return paths
}

func fieldPath(name, value string, stand int64) path {
	return path{
		tables: "fields cross join runs using (born)" + withStand, where: "name = ? and value = ? and at = ?", args: []any{name, value, stand},
		started: "fields.started", field: name, value: value, stand: stand,
	}
}

// rarest returns which field's paths have about the fewest runs.
func (d *db) rarest(ways [][]path) int {
	if len(ways) == 1 {
		return 0
	}
	guesses := make([]float64, len(ways))
	for i, paths := range ways {
		for _, p := range paths {
			guesses[i] += d.guess(p)
		}
	}
	return slices.Index(guesses, slices.Min(guesses))
}

// guess counts the runs on a path by a field. A key such as a customer's may have any number of ended runs, so past
// a few it goes by how closely the first and the last follow each other.
func (d *db) guess(p path) float64 {
	const sampled = 256
	born := func(order string, offset int) float64 {
		query := "select born from fields where " + p.where + " order by started " + order + ", born " + order + " limit 1 offset ?"
		return float64(d.number(query, append(p.args, offset)...))
	}
	early := born("asc", sampled-1)
	if early == 0 {
		return float64(d.number("select count(*) from fields where "+p.where, p.args...))
	}
	first, last := born("asc", 0), born("desc", 0)
	return max(sampled*(last-first)/max(min(early-first, last-born("desc", sampled-1)), 1), sampled)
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
	run := "runs.stand, runs.started, runs.born"
	if p.field != "" { // so that no run is read that lacks another of the fields
		run = "fields.at, fields.started, fields.born"
	}
	for _, name := range fields {
		var either []string
		var args []any
		for _, value := range q.Fields[name] {
			either = append(either, "exists (select 1 from fields f where (f.name, f.value, f.at, f.started, f.born) = (?, ?, "+run+"))")
			args = append(args, name, value)
		}
		p = p.and("("+strings.Join(either, " or ")+")", args...)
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

// caseless goes through upper case, since some letters have two lower ones.
func caseless(text string) string {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return strings.ToLower(strings.ToUpper(text))
		}
	}
	return strings.ToLower(text)
}
