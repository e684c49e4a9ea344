package admission

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

func fill(r *rota, n int, priority schemas.Priority, share uint64, root string) (calls []*call) {
	for i := range n {
		c := &call{run: &caller{id: root}, n: i}
		r.add(c, group{rank(priority), share, root})
		calls = append(calls, c)
	}
	return calls
}

func TestTurnsGoByPriorityThenShareThenTree(t *testing.T) {
	var r rota
	fill(&r, 1000, schemas.PriorityLow, 1, "low")
	fill(&r, 1000, "", 1, "normal")
	fill(&r, 1000, schemas.PriorityHigh, 1, "wide")
	fill(&r, 1000, schemas.PriorityHigh, 2, "left")
	fill(&r, 1000, schemas.PriorityHigh, 2, "right")
	got := map[string]int{}
	for range 401 {
		c := r.take()
		if c.n != got[c.run.id] {
			t.Fatalf("call %d of %s goes after %d others", c.n, c.run.id, got[c.run.id])
		}
		got[c.run.id]++
	}
	if want := map[string]int{"low": 20, "normal": 20, "wide": 181, "left": 90, "right": 90}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestANewcomerGoesAheadOfWhoeverHasJustHadATurn(t *testing.T) {
	var r rota
	fill(&r, 9, "", 1, "old")
	got := []string{r.take().run.id}
	fill(&r, 1, "", 2, "first")
	fill(&r, 1, "", 3, "second")
	got = append(got, r.take().run.id)
	fill(&r, 1, "", 4, "third")
	got = append(got, r.take().run.id, r.take().run.id, r.take().run.id)
	if want := "[old first second old third]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestARotaGivesOutEachCallThatIsNotRemovedOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 4))
	var r rota
	waiting := map[*call]bool{}
	var all []*call
	for i := 0; i < 20_000 || len(waiting) > 0; i++ {
		switch choice := random.IntN(3); {
		case choice == 0 && i < 20_000:
			priority := []schemas.Priority{"low", "", "high"}[random.IntN(3)]
			for _, c := range fill(&r, 1+random.IntN(2), priority, random.Uint64N(5), fmt.Sprint(random.IntN(9))) {
				waiting[c], all = true, append(all, c)
			}
		case len(waiting) == 0:
		case choice == 1:
			if c := all[len(all)-1-random.IntN(min(len(all), 50))]; waiting[c] {
				r.remove(c)
				delete(waiting, c)
			}
		default:
			c := r.take()
			if !waiting[c] {
				t.Fatal("a call has a turn that does not wait")
			}
			delete(waiting, c)
		}
	}
	if r.calls != 0 || len(r.groups) != 0 {
		t.Errorf("%d calls and %d groups are left", r.calls, len(r.groups))
	}
}

func TestAStallEarnsNoBurst(t *testing.T) {
	const interval = 200 * time.Millisecond
	var r rate
	now := time.Unix(1e9, 0)
	asks := map[string]time.Time{}
	for i := range 30 {
		asks[fmt.Sprint(i)] = now
	}
	var last time.Time
	for step := 0; len(asks) > 0; step++ {
		now = now.Add(10 * time.Millisecond)
		if step%70 == 69 {
			now = now.Add(1800 * time.Millisecond)
		}
		for holder, at := range asks {
			if at.After(now) {
				continue
			}
			wait := r.claim(holder, interval, now)
			if asks[holder] = now.Add(wait); wait > 0 {
				continue
			}
			if gap := now.Sub(last); gap < interval-2*catchUp {
				t.Fatalf("a call begins %s after the last", gap)
			}
			last = now
			delete(asks, holder)
		}
		r.sweep(now)
	}
}

func TestTokensCountForOnePeriod(t *testing.T) {
	var s spending
	now := time.Unix(1e9, 0)
	s.add(60, time.Minute, now)
	s.add(40, time.Minute, now.Add(10*time.Second))
	if wait := s.wait(100, time.Minute, now.Add(20*time.Second)); wait != 0 {
		t.Errorf("at the limit, a call waits %s", wait)
	}
	s.add(1, time.Minute, now.Add(20*time.Second))
	for after, want := range []time.Duration{30 * time.Second, 0} {
		if wait := s.wait(100, time.Minute, now.Add(time.Duration(after+1)*30*time.Second)); wait != want {
			t.Errorf("got %s, want %s", wait, want)
		}
	}
}
