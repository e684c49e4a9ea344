package index

import (
	"context"
	"time"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Sums are kept ready for each day and month in UTC, so that they take no longer to read as runs are added.
// Each of these layouts begins with the one before.
const (
	monthLayout = "2006-01"
	dayLayout   = time.DateOnly
	hourLayout  = "2006-01-02T15"
)

// IsPeriod reports whether a text names a day or a month.
func IsPeriod(text string) bool {
	for _, layout := range []string{monthLayout, dayLayout} {
		if t, err := time.Parse(layout, text); err == nil && t.Format(layout) == text {
			return true
		}
	}
	return false
}

// sumKey names a row. Its key is a value of its field or, if it has none, an hour or a day of its period.
type sumKey struct{ period, field, machine, key string }

// sum is a change to a row, so any part may be negative.
type sum struct {
	runs, failed, requests, input, output int64
	cost                                  float64
}

func (b *batch) addToSums(r *Run, sign int64) {
	add := func(key sumKey, u schemas.Usage) {
		s := b.sums[key]
		if s.runs += sign; r.Status == schemas.StatusFailed {
			s.failed += sign
		}
		s.requests, s.input, s.output = s.requests+sign*u.Requests, s.input+sign*u.InputTokens, s.output+sign*u.OutputTokens
		s.cost += float64(sign) * u.Cost
		b.sums[key] = s
	}
	hour, own := r.Started.Std().UTC().Format(hourLayout), r.own()
	day, month := hour[:len(dayLayout)], hour[:len(monthLayout)]
	add(sumKey{day, "", r.Machine, hour}, own)
	add(sumKey{month, "", r.Machine, day}, own)
	if r.Usage == nil || r.Nested { // so a run that calls no model writes no row of its own
		return
	}
	for name, v := range r.Indexed {
		add(sumKey{day, name, r.Machine, codec.Text(v)}, *r.Usage)
		add(sumKey{month, name, r.Machine, codec.Text(v)}, *r.Usage)
	}
}

// nested reports whether a run has an ancestor of its own machine.
func (b *batch) nested(r *Run) bool {
	for a, depth := r, 0; a != nil && a.Child && depth <= schemas.MaxNesting; depth++ {
		if a = b.find(a.Parent); a != nil && a.Machine == r.Machine {
			return true
		}
	}
	return false
}

func (b *batch) storeSums() {
	for k, s := range b.sums {
		if s == (sum{}) {
			continue
		}
		left := b.number(`insert into sums values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) on conflict do update set
			runs = runs + excluded.runs, failed = failed + excluded.failed, requests = requests + excluded.requests,
			input = input + excluded.input, output = output + excluded.output, cost = cost + excluded.cost returning runs`,
			k.period, k.field, k.machine, k.key, s.runs, s.failed, s.requests, s.input, s.output, s.cost)
		if left == 0 {
			b.run("delete from sums where period = ? and field = ? and machine = ? and key = ?", k.period, k.field, k.machine, k.key)
		}
	}
}

const sumColumns = "sum(runs), sum(failed), total(requests), total(input), total(output), total(cost)"

// The ways to read sums, given a period, a field and a machine.
const (
	sumsByStep    = "select key, " + sumColumns + " from sums where period = ?1 and field = ?2 and ?3 in ('', machine) group by key"
	sumsByMachine = "select machine, " + sumColumns + " from sums where period = ?1 and field = ?2 and ?3 in ('', machine) group by machine"
	sumsByValue   = `select key, runs, failed, requests, input, output, cost from sums indexed by sums_by_cost
		where period = ?1 and field = ?2 and field != '' and machine = ?3 order by cost desc, input desc limit 20`
)

// Sums returns the totals of the runs that started in a period, of one machine or of all, in no order.
//
// By nothing they are for each hour of a day, or day of a month, and by machine for each of those; a run counts
// with its own part. By a field of one machine they are for the 20 values that have cost most; a run counts with
// its children, and only once it has used anything.
func (x *Index) Sums(ctx context.Context, period, machine, by string) (totals []schemas.Total, err error) {
	query, field := sumsByStep, ""
	if by == schemas.ByMachine {
		query = sumsByMachine
	} else if by != "" {
		query, field = sumsByValue, by
	}
	err = x.search(ctx, func(db *db) {
		db.each(query, func(row *sqlite.Stmt) {
			const coarser = 1e4 // what has been added and taken away again leaves some dust
			cost := max(row.ColumnFloat(6), 0)
			totals = append(totals, schemas.Total{Key: row.ColumnText(0), Runs: row.ColumnInt(1), Failed: row.ColumnInt(2), Usage: schemas.Usage{
				Requests: row.ColumnInt64(3), InputTokens: row.ColumnInt64(4), OutputTokens: row.ColumnInt64(5), Cost: codec.RoundCost(cost, coarser*(cost+10)),
			}})
		}, period, field, machine)
	})
	return totals, err
}
