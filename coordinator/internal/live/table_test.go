package live

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func TestTheTableAgreesWithAPlainMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table, model := New(), map[string]stored.Head{}
	statuses := []schemas.Status{schemas.StatusRunning, schemas.StatusWaiting, schemas.StatusFailed}
	for seq := range uint64(5000) {
		n := random.IntN(300)
		run := fmt.Sprint("r", n)
		if seq == 1000 {
			table.Finish()
		}
		if random.IntN(4) == 0 {
			table.Remove(run)
			delete(model, run)
			continue
		}
		model[run] = stored.Head{
			Machine: fmt.Sprint("m", n%3), Status: statuses[random.IntN(3)], Started: schemas.Time(n/2 + random.IntN(2)),
			Due: schemas.Time(random.IntN(50)), Summons: random.IntN(3),
			State: fmt.Sprint("s", random.IntN(4)), Flags: stored.Asks * stored.Flags(random.IntN(2)),
		}
		table.Update(run, seq+1, model[run])
		table.Update(run, seq, stored.Head{Machine: "stale"})
	}

	var want []schemas.Summary
	var due []string
	summons := 0
	for run, h := range model {
		if summons += h.Summons; h.Machine == "m1" && h.Status == schemas.StatusWaiting {
			want = append(want, schemas.Summary{ID: run, Machine: h.Machine, Status: h.Status, State: h.State, Started: h.Started})
		}
		if h.Due != 0 && h.Due <= 25 {
			due = append(due, run)
		}
	}
	slices.SortFunc(want, func(a, b schemas.Summary) int {
		return cmp.Or(cmp.Compare(b.Started, a.Started), cmp.Compare(b.ID, a.ID))
	})
	filter := Place{Machine: "m1", Status: schemas.StatusWaiting}
	var got []schemas.Summary
	for page := table.List(filter, nil, 7); len(page) > 0; page = table.List(filter, &page[len(page)-1], 7) {
		got = append(got, page...)
	}
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("the list is %v, want %v", got, want)
	}
	for _, count := range table.Census(Place{Asking: true}) {
		runs := 0
		for _, h := range model {
			if h.Machine == count.Machine && h.State == count.State && h.Status == count.Status && h.Flags&stored.Asks != 0 {
				runs++
			}
		}
		if runs != count.Runs || !count.Asking {
			t.Errorf("the census has %+v, want %d runs that ask", count, runs)
		}
	}
	total := 0
	for _, count := range table.Census(Place{}) {
		total += count.Runs
	}
	if total != len(model) {
		t.Errorf("the census has %d runs, want %d", total, len(model))
	}
	if table.Summons() != summons {
		t.Errorf("%d summons, want %d", table.Summons(), summons)
	}
	woken, next := table.TakeDue(25, len(model))
	if !slices.IsSortedFunc(woken, func(a, b string) int { return cmp.Compare(model[a].Due, model[b].Due) }) || next <= 25 {
		t.Errorf("timers fired as %v, with the next at %d", woken, next)
	}
	slices.Sort(woken)
	if slices.Sort(due); !slices.Equal(woken, due) {
		t.Errorf("woke %v, want %v", woken, due)
	}
}
