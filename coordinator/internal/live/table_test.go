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
	table, model, seqs := New(), map[string]stored.Head{}, map[string]uint64{}
	statuses := []schemas.Status{schemas.StatusRunning, schemas.StatusWaiting, schemas.StatusFailed}
	for seq := range uint64(5000) {
		n := random.IntN(300)
		run := fmt.Sprint("r", n)
		if seq == 1000 {
			table.Finish()
		}
		if random.IntN(4) == 0 {
			table.Gone(run, 0)
			delete(model, run)
			continue
		}
		model[run] = stored.Head{
			Machine: fmt.Sprint("m", n%3), Status: statuses[random.IntN(3)], Started: schemas.Time(n/2 + random.IntN(2)),
			Due: schemas.Time(random.IntN(50)), Summons: random.IntN(3),
		}
		seqs[run] = seq + 1
		table.Update(run, seq+1, seq+1, model[run])
		table.Update(run, seq, seq, stored.Head{Machine: "stale"})
	}

	const front = 4800
	table.Join()
	table.Forget(front)
	var standing []Standing
	var due []string
	summons := 0
	for run, h := range model {
		forgotten := h.Status.Ended() && seqs[run] <= front
		if table.Look(run).Lacks != forgotten {
			t.Errorf("%s, which is %s at %d, is forgotten: %t", run, h.Status, seqs[run], !forgotten)
		}
		if !forgotten {
			summons += h.Summons
		}
		if !h.Status.Ended() && seqs[run] <= front {
			standing = append(standing, Standing{Seq: seqs[run], Run: run})
		}
		if !h.Status.Ended() && h.Due != 0 && h.Due <= 25 {
			due = append(due, run)
		}
	}
	got, _ := table.Front(front)
	bySeq := func(a, b Standing) int { return cmp.Compare(a.Seq, b.Seq) }
	slices.SortFunc(standing, bySeq)
	slices.SortFunc(got, bySeq)
	if len(got) == 0 || !slices.Equal(got, standing) {
		t.Errorf("%v stand in the front, want %v", got, standing)
	}
	if table.Summons() != summons {
		t.Errorf("%d summons, want %d", table.Summons(), summons)
	}
	woken, next := table.TakeDue(25, len(model))
	if !slices.IsSortedFunc(woken, func(a, b string) int { return cmp.Compare(model[a].Due, model[b].Due) }) || next <= 25 {
		t.Errorf("timers fired as %v, with the next at %d", woken, next)
	}
	slices.Sort(woken)
	slices.Sort(due)
	if !slices.Equal(woken, due) {
		t.Errorf("woke %v, want %v", woken, due)
	}
}

func TestALineageIsNotKnownBeyondARevisionWithNoHead(t *testing.T) {
	table, middle := New(), stored.Head{Status: schemas.StatusRunning, Started: 1, Parent: "root", Root: "root"}
	table.Finish()
	table.Update("root", 1, 1, stored.Head{Status: schemas.StatusRunning, Started: 1, Flags: stored.Ending})
	table.Update("middle", 2, 2, middle)
	table.Update("leaf", 3, 3, stored.Head{Status: schemas.StatusRunning, Started: 1, Parent: "middle", Root: "root"})
	table.Update("middle", 4, 4, stored.Head{})
	if ancestors, whole := table.Lineage("leaf"); whole || !slices.Equal(ancestors, []string{"middle"}) {
		t.Errorf("before it is read, the ancestors are %v, and whole: %t", ancestors, whole)
	}
	table.Update("middle", 4, 4, middle)
	if ancestors, whole := table.Lineage("leaf"); !whole || len(ancestors) != 2 || !table.Doomed("leaf", 0) {
		t.Errorf("once it is read, the ancestors are %v, and whole: %t", ancestors, whole)
	}
}
