package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/schemas"
)

// doubt is the failure of a call that may have had its effect. The ledger has it undone, as it does all but a refusal.
const doubt = "perhaps"

// outcomes has agents fail as services and long-running programs do: with a code, with a wait before the next
// attempt, with no word on whether the work was done, and by dying with a call.
var outcomes = feature{
	reaches: []string{"outcome unknown", "wait asked for", "code kept", "program died", "program died too often"},
	begin: func(m *mesh) {
		fatal, deaths := map[*attempt]bool{}, map[*attempt]int{}
		m.onJob(func(j *job) {
			_, t := m.ledger.find(j.Run, j.Token)
			switch {
			case fatal[t] || m.fault(m.storm.worker/2, "program died"):
				fatal[t], j.failure = fatal[t] || m.chance(45), host.LostError{Cause: errors.New("it has died")}
			case j.failure != nil && m.chance(40):
				e := &schemas.Error{Message: pick(m.dice, refusal, doubt), Code: j.id, RetryMS: int64(pick(m.dice, 0, 2500))}
				e.Unknown, j.failure = e.Message == doubt, e
			}
		})
		m.onEvent(func(r revision, e *schemas.Event) {
			t := r.attempts[e.Call]
			if t == nil || t.child != "" {
				return
			}
			if e.Type == schemas.EventLost && e.Reason != "" {
				deaths[t]++
				must(deaths[t] <= len(t.jobs), once, "one death of a program is counted twice")
			}
			if e.Error == nil {
				return
			}
			if e.Error.Kind == schemas.KindWorkerLost && deaths[t] >= maxLosses-1 {
				m.reach("program died too often")
			}
			if i := slices.IndexFunc(t.jobs, func(j *job) bool { return e.Trace != nil && j.id == e.Trace.Version }); i >= 0 {
				r.checkOutcome(e, t.jobs[i])
			}
		})
	},
}

func (r revision) checkOutcome(e *schemas.Event, j *job) {
	must(!errors.As(j.failure, new(host.LostError)) || e.Error.Kind != schemas.KindFailed || e.Error.Message != j.failure.Error(),
		once, "a program's death uses up an attempt")
	given, ok := errors.AsType[*schemas.Error](j.failure)
	if !ok || e.Error.Message != given.Message { // it was stopped first
		return
	}
	r.reach("code kept")
	must(e.Error.Code == given.Code, durable, "the code %s has become %q", given.Code, e.Error.Code)
	if given.Unknown {
		r.reach("outcome unknown")
	}
	if wait := time.Duration(given.RetryMS) * time.Millisecond; wait > 0 && e.Type == schemas.EventRetrying {
		r.reach("wait asked for")
		must(e.Due >= e.Time.Add(wait), once, "an attempt is due before its callee has asked")
	}
}
