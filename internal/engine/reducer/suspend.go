package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// A suspended call rests, as one does between two attempts, until its needs are met. A question is kept in the call.
// Another call is one of the run's, and always to a child, so all that holds for children holds for it.

// suspend takes a result that names needs.
func (r *Fold) suspend(i int, w *protocol.Write) {
	c := &r.Calls[i]
	next := stored.Suspension{N: c.N, Since: r.now, First: c.N - c.Attempt + 1}
	if last := c.Suspension; last != nil {
		next.Count, next.First, next.TookMS, next.Done = last.Count, last.First, last.TookMS, last.Done
	}
	next.Count, next.TookMS = next.Count+1, next.TookMS+min(max(w.TookMS, 0), r.timeout(c).Milliseconds())
	calls, err := r.takeNeeds(c, &next, w.Needs)
	if err == nil {
		next.Saved, err = r.takeSaved(w)
	}
	if err != nil {
		c.Unknown = true
		refusal := errorOf(schemas.KindInvalidOutput, "%s cannot suspend: %v", c.Callee, err)
		refusal.Final = true
		r.attemptFailed(i, refusal)
		return
	}
	event := schemas.Event{Type: schemas.EventWaiting, Visit: r.Path.Count}
	for _, need := range next.Needs {
		if need.Asked != nil {
			event.Fields, r.asked = append(event.Fields, need.Field), true
		}
	}
	r.noteCall(c, event)
	r.keepStreamed(w)
	c.N, c.Suspension, c.Parked = 0, &next, !next.Met()
	c.Holder, c.Released, c.Lost, c.Reported, c.Usage = "", false, 0, nil, nil
	for _, needed := range calls {
		r.open(needed)
	}
}

// takeNeeds fills in a suspension's needs, and returns the calls to open. An error is the worker's fault. What its
// model may have got wrong, or could get round, is a need's outcome.
func (r *Run) takeNeeds(c *stored.Call, s *stored.Suspension, needs []schemas.Need) (calls []stored.Call, _ error) {
	switch {
	case len(needs) > schemas.MaxNeeds:
		return nil, fmt.Errorf("it names %d needs at once, more than the limit of %d", len(needs), schemas.MaxNeeds)
	case s.Count > schemas.MaxSuspensions:
		return nil, fmt.Errorf("it has done so %d times, which is the limit", schemas.MaxSuspensions)
	}
	inline := inlineFor(len(needs) * max(len(r.Calls), r.concurrency()))
	for i := range needs {
		need, kept := &needs[i], stored.Need{ID: needs[i].ID}
		if err := checkNeed(need, s.Needs); err != nil {
			return nil, err
		}
		var err error
		if need.Call == "" {
			err = r.takeQuestion(c, need, &kept, inline)
		} else {
			var call stored.Call
			if call, err = r.neededCall(c, need, inline); err == nil {
				call.For.Budget = need.Budget
				calls = append(calls, call)
			}
		}
		if unmet, is := errors.AsType[*schemas.Error](err); is {
			kept.Outcome = &schemas.Outcome{Error: unmet}
		} else if err != nil {
			return nil, fmt.Errorf("need %s: %w", need.ID, err)
		}
		s.Needs = append(s.Needs, kept)
	}
	return calls, nil
}

// takeSaved holds the data of a result that suspends.
func (r *Run) takeSaved(w *protocol.Write) (*schemas.Value, error) {
	if holdsLog(w) {
		return nil, errLog
	}
	if w.Data == nil {
		return nil, nil
	}
	plain, err := r.plain(*w.Data)
	if err != nil || w.Data.Ref != nil {
		return w.Data, err
	}
	saved, err := r.values.hold(plain, inlineFor(len(r.Calls)))
	return &saved, err
}

var errLog = errors.New("a write holds values or references, never logs")

func checkNeed(need *schemas.Need, earlier []stored.Need) error {
	switch {
	case need.ID == "" || clean(need.ID, schemas.MaxNameLength) != need.ID:
		return fmt.Errorf("each need has an id, which is text of at most %d bytes", schemas.MaxNameLength)
	case slices.ContainsFunc(earlier, func(n stored.Need) bool { return n.ID == need.ID }):
		return fmt.Errorf("two needs have the id %s", need.ID)
	case need.Input.Log != nil || need.Arguments.Log != nil:
		return errLog
	case need.Call != "" && need.Tool+need.Ask != "", need.Call+need.Tool+need.Ask == "":
		return fmt.Errorf("need %s must be one of a question, an approval and a call: give it ask, tool or call", need.ID)
	}
	return nil
}

// arguments loads those of a need. None are an empty map.
func (r *Run) arguments(v schemas.Value) (map[string]any, error) {
	plain, err := r.plain(v)
	arguments, isMap := plain.(map[string]any)
	switch {
	case err != nil:
		return nil, fmt.Errorf("its arguments: %w", err)
	case plain == nil:
		return map[string]any{}, nil
	case !isMap:
		return nil, fmt.Errorf("its arguments are a map, not %s", codec.Cut(codec.JSON(plain), 80))
	}
	return arguments, nil
}

// meet gives a need its outcome. With the last, the call has rested enough.
func (r *Fold) meet(c *stored.Call, id string, outcome *schemas.Outcome) {
	s := c.Suspension
	s.Needs[slices.IndexFunc(s.Needs, func(n stored.Need) bool { return n.ID == id })] = stored.Need{ID: id, Outcome: outcome}
	c.Parked, r.changed = !s.Met(), true
}

// resumes reports whether a call that is about to go out goes on with its attempt.
func resumes(c *stored.Call) bool { return c.Suspension != nil && c.Suspension.N != 0 }

// resumption puts in a summon what has come of its call's suspensions.
func resumption(s *schemas.Summon, c *stored.Call) {
	last := c.Suspension
	if last == nil {
		return
	}
	s.Resumed, s.Saved, s.Outcomes = last.Count, last.Saved, make(map[string]schemas.Outcome, len(last.Needs))
	for _, need := range last.Needs {
		s.Outcomes[need.ID] = *cmp.Or(need.Outcome, &schemas.Outcome{})
	}
	if s.TimeoutMS > 0 {
		s.TimeoutMS = max(s.TimeoutMS-last.TookMS, 1)
	}
}

// waitsAsAgent reports whether a name is a preset whose model may suspend. To its user it is one agent, so its
// timeout stands still as an agent's does.
func (r *Run) waitsAsAgent(name string) bool {
	model := r.callee(name + spec.ModelSuffix)
	return model != nil && slices.ContainsFunc(model.Tools, func(t compiled.Tool) bool { return t.NeedsApproval != "" || t.Callee != "" })
}

// standStill turns a deadline into the microseconds that are left of it, or back.
func (r *Fold) standStill(still bool, due *schemas.Time, left *int64) {
	if still && *due != 0 {
		*due, *left, r.changed = 0, max(due.Sub(r.now).Microseconds(), 1), true
	} else if !still && *left != 0 {
		*due, *left, r.changed = r.now.Add(time.Duration(*left)*time.Microsecond), 0, true
	}
}
