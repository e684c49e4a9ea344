package index

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// tally adds up runs by some key.
type tally struct {
	by     string
	zone   *time.Location
	totals map[string]*schemas.Total
}

// Usage adds up what the runs of a query have used, with their descendants, in no order. Each run counts once,
// with its own part, and only if it started within the query's times. Its ancestor need not have, so the totals of
// adjoining periods add up. By a field, a run that lacks it adds its usage to the nearest ancestor that has it.
func (x *Index) Usage(ctx context.Context, q Query, by string, zone *time.Location) ([]schemas.Total, error) {
	t := tally{by, zone, map[string]*schemas.Total{}}
	err := x.search(ctx, func(db *db) {
		stands, others := db.allowed(&q)
		rest := []Query{q}
		if !t.byField() && (others == 0 || !db.hasChildren()) {
			rest = db.fromTotals(q, func(key totalKey, runs int, usage schemas.Usage) {
				if s, allowed := stands[key.stand]; allowed && (key.agent != "") == (by == schemas.ByAgent) {
					t.add(t.key(s.Machine, key.agent, key.quarter*quarter), runs, usage)
				}
			})
		}
		for _, q := range rest {
			t.scan(db, &q)
		}
	})
	all := make([]schemas.Total, 0, len(t.totals))
	for _, total := range t.totals {
		all = append(all, *total)
	}
	return all, err
}

func (t *tally) byField() bool {
	return t.by != schemas.ByMachine && t.by != schemas.ByAgent && t.by != schemas.ByDay
}

func (t *tally) key(machine, agent string, started schemas.Time) string {
	switch t.by {
	case schemas.ByMachine:
		return machine
	case schemas.ByAgent:
		return agent
	}
	return started.Std().In(t.zone).Format(time.DateOnly)
}

func (t *tally) add(key string, runs int, usage schemas.Usage) {
	total := t.totals[key]
	if total == nil {
		total = &schemas.Total{Key: key}
		t.totals[key] = total
	}
	total.Runs, total.Usage = total.Runs+runs, total.Usage.Plus(usage)
}

// scan takes the runs that are alone in their trees as they come, and then each other tree as a whole.
func (t *tally) scan(db *db, q *Query) {
	picked := map[string]map[string]bool{} // by root
	for _, p := range db.paths(q) {
		query := strings.Replace(selectRun, " from ", ", exists (select 1 from runs c where c.root = runs.id) from ", 1) + p.text()
		db.once(query, func(row *sqlite.Stmt) {
			r := db.readRun(row)
			if hasChildren := row.ColumnBool(row.ColumnCount() - 1); !r.Child && !hasChildren {
				t.count(r, r)
				return
			}
			pick(picked, r)
		}, p.args...)
	}
	db.pickElders(*q, picked)
	for root, ids := range picked {
		tree := map[string]*Run{}
		for _, r := range append(db.runs("root = +?", root), db.runs("runs.id = +?", root)...) {
			tree[r.ID] = r
		}
		for _, r := range tree {
			inTime := r.Started >= q.Since && (q.Until == 0 || r.Started < q.Until)
			if inTime && nearest(tree, r, func(a *Run) bool { return ids[a.ID] }) != nil {
				t.count(r, nearest(tree, r, func(a *Run) bool { return a.Indexed[t.by] != nil || !a.Child }))
			}
		}
	}
}

// pickElders adds the runs that are too old for a query, but pass the rest of it, in the trees that have grown within its times.
func (d *db) pickElders(q Query, picked map[string]map[string]bool) {
	if q.Since == 0 || !d.hasChildren() {
		return
	}
	var roots []string
	d.each(`select distinct child.root from runs child indexed by runs_by_start cross join runs on runs.id = child.root
		where child.started >= ?1 and child.started < ?2 and runs.started < ?1`, func(row *sqlite.Stmt) {
		roots = append(roots, row.ColumnText(0))
	}, q.Since, cmp.Or(q.Until, math.MaxInt64))
	q.Since, q.Until = 0, q.Since
	for _, root := range roots {
		tree := q.narrow(path{where: "(runs.id = ? or root = ?)", args: []any{root, root}, started: "+runs.started"}, slices.Sorted(maps.Keys(q.Fields)))
		for _, r := range d.runs(tree.where, tree.args...) {
			if q.allows(r.Stand) && cmp.Or(q.Thread, r.Thread) == r.Thread {
				pick(picked, r)
			}
		}
	}
}

func (d *db) hasChildren() bool {
	return d.number("select 1 from runs where root is not null limit 1") != 0
}

func pick(picked map[string]map[string]bool, r *Run) {
	if picked[r.Tree()] == nil {
		picked[r.Tree()] = map[string]bool{}
	}
	picked[r.Tree()][r.ID] = true
}

// nearest returns the first of a run and its ancestors that passes a test, or nil.
func nearest(tree map[string]*Run, r *Run, passes func(*Run) bool) *Run {
	for depth := 0; r != nil && depth <= schemas.MaxNesting; r, depth = tree[r.Parent], depth+1 {
		if passes(r) {
			return r
		}
	}
	return nil
}

// count adds a run. Owner is the one whose field it goes by.
func (t *tally) count(r, owner *Run) {
	switch {
	case t.by == schemas.ByAgent:
		for agent, usage := range r.Spent {
			t.add(agent, 1, usage)
		}
	case !t.byField():
		t.add(t.key(r.Machine, "", r.Started), 1, r.own())
	case owner == nil || owner == r:
		t.add(codec.Text(r.Indexed[t.by]), 1, r.own())
	default:
		t.add(codec.Text(owner.Indexed[t.by]), 0, r.own())
	}
}
