package engine

import (
	"testing"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

const lease = 10 * time.Second

func by(holder, token string) reducer.Write {
	return reducer.Write{Agent: "a", Write: &protocol.Write{Token: token, Holder: holder, Again: true}}
}

func TestRenew(t *testing.T) {
	leases := NewLeases(lease)
	for _, step := range []struct {
		why, worker, holder string
		at                  time.Duration
		want                bool
	}{
		{"of two claims in one revision, the one that the record names wins", "a", "b", 0, false},
		{"the first to speak keeps a call with no holder", "a", "", 0, true},
		{"and keeps it while it is alive", "b", "", leases.silence() - 1, false},
		{"but not once it is silent", "b", "", leases.silence(), true},
		{"the record's holder beats whoever spoke last", "a", "a", leases.silence(), true},
	} {
		if got := leases.renew("run", by(step.worker, "t-1"), &stored.Call{Holder: step.holder}, time.Time{}.Add(step.at)); got != step.want {
			t.Errorf("%s: got %t", step.why, got)
		}
	}
}

func TestSignOfLifeBeatsAClaimThatWaitedWithIt(t *testing.T) {
	e, at := Engine{Leases: NewLeases(lease)}, Moment{Host: time.Now()}
	record := &stored.Record{ID: "run", Calls: []stored.Call{{N: 1, Callee: "a"}}}
	rival, alive := by("rival", record.Token(&record.Calls[0])), by("first", record.Token(&record.Calls[0]))
	rival.Op, alive.Op = protocol.OpClaim, protocol.OpAlive
	e.Hear(record, at.Host, []Input{{Message: rival}, {Message: alive}})
	if verdict := e.mayClaim(record, at, rival); verdict.Outcome != reducer.Held {
		t.Errorf("got %+v", verdict)
	}
}

func TestClaimThatHasWaitedIsSentAgain(t *testing.T) {
	verdict := NewLeases(lease).mayClaim("run", &stored.Call{}, by("rival", "t-1"), Moment{Waited: lease / 2})
	if verdict.Outcome != reducer.Later {
		t.Errorf("got %+v", verdict)
	}
}

func TestSuspectsBeginApart(t *testing.T) {
	leases, now := NewLeases(lease), time.Now()
	claim := func(token string, losses int, want bool) {
		t.Helper()
		verdict := leases.mayClaim("run", &stored.Call{Lost: losses - 1}, by(token, token), Moment{Host: now})
		if (verdict.Outcome == reducer.Taken) != want || verdict.Alone != (want && losses >= aloneFrom) {
			t.Errorf("%s, with %d losses, got %+v", token, losses, verdict)
		}
	}
	finish := func(token string) { leases.drop("run", by(token, token).Write) }
	claim("first", 2, true)
	claim("first", 2, true)
	claim("second", 2, false)
	claim("lost-once", 1, true)
	finish("first")
	claim("second", 2, true)
	claim("third", 2, true)
	claim("fourth", 2, false)
	claim("poison", 3, false)
	now = now.Add(lease) // their worker has died
	claim("poison", 3, true)
	claim("fourth", 2, false)
	claim("lost-once", 1, false)
	finish("poison")
	claim("fourth", 2, true)
}

func TestASuspectThatLastsIsInNobodysWay(t *testing.T) {
	for _, losses := range []int{suspectFrom, aloneFrom} {
		leases, began := NewLeases(lease), time.Now()
		leases.mayClaim("run", &stored.Call{Lost: losses - 1}, by("long", "long"), Moment{Host: began})
		for age := time.Duration(0); age <= protocol.AloneLeases*lease; age += lease / 2 {
			now := began.Add(age)
			leases.renew("run", by("long", "long"), &stored.Call{Lost: losses}, now)
			verdict := leases.mayClaim("run", &stored.Call{Lost: aloneFrom - 1}, by("next", "next"), Moment{Host: now})
			if (verdict.Outcome == reducer.Taken) != (age == protocol.AloneLeases*lease) {
				t.Errorf("%s after one with %d losses began, the next got %+v", age, losses, verdict)
			}
		}
	}
}

func TestNoLeasesCanBeSwept(*testing.T) { (*Leases)(nil).Sweep(time.Now()) }

func TestATermHearsWorkersOutFromWhenItBeginsToListen(t *testing.T) {
	leases, began := NewLeases(lease), schemas.TimeOf(time.Now())
	leases.Begin(began)
	for age, waits := range map[time.Duration]bool{lease / 3: true, lease / 2: false} {
		verdict := leases.mayClaim("run", &stored.Call{Sent: began - 1}, by("rival", "t-1"), Moment{Now: began.Add(age)})
		if verdict.RetryIn > 0 != waits {
			t.Errorf("after %s the claim got %+v", age, verdict)
		}
	}
}
