package reducer

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func (r *Run) machineOf(name string) *compiled.Machine {
	if callee := r.callee(name); callee != nil {
		return callee.Machine
	}
	return nil
}

// openChecked opens a call, unless that would make too deep a child, or its tools lack a value.
func (r *Fold) openChecked(c stored.Call) *schemas.Error {
	if r.Parent != nil && r.Parent.Depth >= schemas.MaxNesting && r.machineOf(c.Callee) != nil {
		return tooDeep(c.Callee)
	}
	if err := r.hide(&c); err != nil {
		failure := asError(schemas.KindExpression, err)
		failure.Private = errors.As(err, new(*schemas.Error))
		return failure
	}
	if err := r.checkAttached(&c); err != nil {
		return err
	}
	r.open(c)
	return nil
}

func tooDeep(callee string) *schemas.Error {
	return errorOf(schemas.KindFailed, "a child run of %s would be more than %d deep, which is the limit", callee, schemas.MaxNesting)
}

func (r *Fold) open(c stored.Call) {
	c.Child = c.For != nil || r.machineOf(c.Callee) != nil
	if old, same := r.haltedChild(&c); same && !r.replacesChild(&c) {
		c.Run, c.Reported = old.Run, old.Reported
	}
	r.takeHeld(&c)
	if r.replacesChild(&c) { // after a migration, or a retry with new values
		r.Calls, r.changed = append(r.Calls, c), true
		return
	}
	r.Calls = append(r.Calls, c)
	r.send(&r.Calls[len(r.Calls)-1])
}

// haltedChild returns the child that a retry may take on for a call.
func (r *Fold) haltedChild(c *stored.Call) (old stored.Call, found bool) {
	if c.For != nil {
		return r.haltedNeed(c)
	}
	if c.Child && len(r.halted) > 0 {
		old, found = r.halted[r.startKey(c)]
	}
	return old, found
}

// send makes the next attempt at a call. It leaves when the revision is committed.
func (r *Fold) send(c *stored.Call) {
	if !r.mayCall() { // it rests until the run has its place
		c.N, r.changed = 0, true
		return
	}
	r.Attempts++
	c.N, c.Sent = r.Attempts, r.now
	event := schemas.Event{Type: schemas.EventDelegate, Resumed: resumes(c)}
	if event.Resumed {
		c.Suspension.N = 0
	} else {
		c.Attempt++
	}
	if c.Child {
		event.ChildRun = r.childID(c)
		if timeout := r.timeout(c); timeout > 0 {
			c.Due = r.now.Add(max(timeout, time.Microsecond))
		}
	}
	r.noteCall(c, event)
}

// resume sends what a run at rest has to send: word to its stopping children, and the calls that have rested.
func (r *Fold) resume() {
	r.tellChildren()
	for i := range r.Calls {
		if c := &r.Calls[i]; c.N == 0 && c.Due == 0 && !c.Suspended() && r.mayCall() && !r.replacesChild(c) {
			r.send(c)
		}
	}
}

// replacesChild reports whether a call takes the place of a child that has yet to end. It must wait, or
// the child's undoing could overtake its work.
func (r *Run) replacesChild(c *stored.Call) bool {
	if len(r.Stopping) == 0 {
		return false
	}
	key := r.key(c)
	return slices.ContainsFunc(r.Stopping, func(old stored.Call) bool { return old.Child && old.Key == key })
}

// noteCall adds an event about a call to the history.
func (r *Fold) noteCall(c *stored.Call, e schemas.Event) {
	e.Agent, e.Attempt, e.Usage = c.Callee, c.Attempt, c.Usage
	if e.Type != schemas.EventDelegate && e.Type != schemas.EventStopped {
		e.Trace, r.trace = r.trace, nil
	}
	if c.N != 0 {
		e.Call = r.Token(c)
	}
	switch c.Role {
	case stored.RoleWork:
		placeCall(&e, r.state(), c)
	case stored.RoleUndo:
		e.Undoes = c.State
	case stored.RoleNeed:
		e.Child = c.For.Tool
		if e.Error != nil { // it may quote a hidden argument
			e.Error = new(*e.Error)
			e.Error.Private = true
		}
	}
	r.note(e)
}

// AttemptOf returns the number in a token, or 0.
func AttemptOf(token string) int {
	n, _ := strconv.Atoi(token[strings.LastIndexByte(token, '-')+1:])
	return n
}

// find returns the place of the attempt with this token, or -1.
func (r *Run) find(calls []stored.Call, token string) int {
	n := AttemptOf(token)
	i := slices.IndexFunc(calls, func(c stored.Call) bool { return c.N == n })
	if n == 0 || i < 0 || r.Token(&calls[i]) != token {
		return -1
	}
	return i
}

// OpenCall returns the attempt with this token, if it is out.
func OpenCall(record *stored.Record, token string) *stored.Call {
	if i := (&Run{Record: record}).find(record.Calls, token); i >= 0 {
		return &record.Calls[i]
	}
	return nil
}

// close removes a call, and returns it.
func (r *Fold) close(i int) stored.Call {
	c := r.Calls[i]
	r.Calls, r.changed = slices.Delete(r.Calls, i, i+1), true
	return c
}

// key is a call's idempotency key. Nothing goes into it that differs between two attempts, or between
// two children that are attempts at one call.
func (r *Run) key(c *stored.Call) string {
	if c.Key != "" {
		return c.Key
	}
	caller, branch := r.ID, strconv.Itoa(c.Index)
	if r.Parent != nil {
		caller = r.Parent.Key
	} else if r.Life != "" {
		caller += "/" + r.Life
	}
	if c.Role != stored.RoleWork {
		branch = string(c.Role) + " " + c.Callee
	} else if c.Item != "" {
		branch += " " + c.Item
	}
	return digest([]byte(caller + " " + r.visitKey() + " " + branch))
}

// visitKey sets the visit's calls apart from those of the run's other visits.
func (r *Run) visitKey() string {
	if r.Visit.Keyed != "" {
		return r.Visit.Keyed
	}
	return r.State + " " + strconv.Itoa(r.visits(r.State))
}

func (r *Run) childID(c *stored.Call) string {
	if c.Run != "" {
		return c.Run
	}
	return digest([]byte(r.ID + " " + r.Token(c)))
}

func (r *Run) inputOf(c *stored.Call) schemas.Value {
	switch c.Role {
	case stored.RoleWork:
		return *cmp.Or(c.Input, r.Visit.Input, r.Output, &r.Input)
	case stored.RoleTurn:
		return *cmp.Or(c.Input, r.Visit.Input, c.Objective, &r.Input)
	}
	return *cmp.Or(c.Input, r.Output, &r.Input)
}

// ownTerms returns the timeout and the retry of a needed call. Those of an agent hold in the child, for its call there.
func (r *Run) ownTerms(c *stored.Call) (time.Duration, *compiled.Retry) {
	if callee := r.callee(c.Callee); callee != nil && callee.Machine != nil {
		return callee.Timeout, callee.Retry
	}
	return 0, nil
}

func (r *Run) timeout(c *stored.Call) time.Duration {
	if c.For != nil {
		timeout, _ := r.ownTerms(c)
		return timeout
	}
	if s := r.state(); c.Role != stored.RoleUndo && s.Timeout != nil {
		return *s.Timeout
	}
	if own := r.compensation(c).Timeout; own != nil {
		return *own
	}
	if callee := r.callee(c.Callee); callee != nil {
		return callee.Timeout
	}
	return 0
}

func (r *Run) retry(c *stored.Call) *compiled.Retry {
	if c.For != nil {
		_, retry := r.ownTerms(c)
		return retry
	}
	if own := r.compensation(c).Retry; own != nil {
		return own
	}
	if s := r.machine.State(cmp.Or(c.State, r.State)); s != nil && s.Retry != nil {
		return s.Retry
	}
	if callee := r.callee(c.Callee); callee != nil {
		return callee.Retry
	}
	return nil
}

// attemptFailed rests a call for its next attempt or, if there is none, closes it.
func (r *Fold) attemptFailed(i int, err *schemas.Error) {
	c := &r.Calls[i]
	if r.writesPrivate(c) || err.Kind == schemas.KindInvalidOutput && r.machine.Functions[c.Callee] {
		err = new(*err)
		err.Private = true
	}
	if c.For != nil && c.Run != "" { // another retry may take it on again
		r.settleHalted(c)
	}
	if retry := r.retry(c); retry != nil && c.Attempt < retry.Attempts && !err.Final {
		due := r.now.Add(max(backoff(retry, c.Attempt, r.key(c)), time.Duration(err.RetryMS)*time.Millisecond))
		r.noteCall(c, schemas.Event{Type: schemas.EventRetrying, Error: err, Due: due})
		c.Left = 0
		if c.Suspension != nil {
			c.Suspension.TookMS = 0
		}
		if c.For != nil && c.Usage != nil {
			c.For.Spent = c.For.Spent.Plus(*c.Usage)
		}
		c.N, c.Due, c.Holder, c.Released, c.Lost = 0, due, "", false, 0
		c.Reported, c.Usage, c.Parked, c.ChildSeq, c.Run, c.Held = nil, nil, false, 0, "", false
		if due <= r.now {
			c.Due = 0
		}
		return
	}
	closed, cause := r.close(i), err
	if closed.For != nil {
		r.noteCall(&closed, schemas.Event{Type: schemas.EventErrored, Error: err})
		r.settleNeed(&closed, &schemas.Outcome{Error: r.neededError(&closed, err)})
		return
	}
	r.keepHalted(&closed)
	if closed.Role == stored.RoleUndo {
		r.undoFailed(&closed, err)
		return
	}
	if closed.Role == stored.RoleWork {
		if err = r.workFailed(&closed, err); err == nil {
			return
		}
	}
	r.noteCall(&closed, schemas.Event{Type: schemas.EventErrored, Error: cause})
	r.raise(err)
}

// backoff doubles with each attempt. Up to a fifth more, drawn from the call's key, keeps calls that
// failed together from returning together.
func backoff(retry *compiled.Retry, attempt int, key string) time.Duration {
	wait := retry.Backoff
	for i := 1; i < attempt && wait > 0 && wait < retry.MaxBackoff; i++ {
		wait += min(wait, retry.MaxBackoff-wait)
	}
	draw, _ := strconv.ParseInt(digest([]byte(key + strconv.Itoa(attempt)))[:4], 36, 64)
	return wait + min(wait/1000*time.Duration(draw%200), retry.MaxBackoff-wait)
}

// stop cancels the attempt that is out. The run keeps track of it if it is a child, which must end
// before its parent does, or if it may have to be undone.
func (r *Fold) stop(c *stored.Call) {
	c.Unknown = c.Unknown || c.Suspension != nil // it has worked, whether or not it is out
	if c.N == 0 {
		if c.Held { // it was waiting to take that child on
			r.Attempts++
			held := r.stopping(c)
			held.N = r.Attempts
			r.dismiss(held, stored.FateOpen)
		}
		return
	}
	event := schemas.Event{Type: schemas.EventStopped}
	stopping := r.stopping(c)
	if c.N > r.sent || !c.Child && r.env.Recall != nil && r.env.Recall(c.N) { // it never left
		if c.Held {
			r.dismiss(stopping, stored.FateOpen)
		}
		r.noteCall(c, event)
		return
	}
	c.Unknown = true
	if c.Child {
		event.ChildRun = r.childID(c)
		r.dismiss(stopping, stored.FateOpen)
	} else if c.Role == stored.RoleWork && r.state().Compensate != nil {
		stopping.Due = r.now.Add(r.env.Lease)
		gone := func(old stored.Call) bool { return old.Due != 0 && old.Due <= r.now }
		r.Stopping = append(slices.DeleteFunc(r.Stopping, gone), stopping)
	}
	r.noteCall(c, event)
}

// heardFromStopping counts what a cancelled call has spent, and forgets the call once it has stopped.
func (r *Fold) heardFromStopping(i int, total schemas.Usage, stopped bool) {
	r.spend(&r.Stopping[i], total)
	if stopped {
		r.settleHalted(&r.Stopping[i])
		r.Stopping, r.changed = slices.Delete(r.Stopping, i, i+1), true
	}
	r.overBudget()
}

// cancelCalls closes the calls that match, or with no test, all. A needed call goes with its caller, which it follows.
func (r *Fold) cancelCalls(match func(*stored.Call) bool) {
	var callers []int
	r.Calls = slices.DeleteFunc(r.Calls, func(c stored.Call) bool {
		if match != nil && (c.For == nil && !match(&c) || c.For != nil && !slices.Contains(callers, c.For.N)) {
			return false
		}
		if resumes(&c) {
			callers = append(callers, c.Suspension.N)
		}
		r.changed = true
		if r.state() != nil {
			r.stop(&c)
			if c.Role == stored.RoleWork {
				r.abandon(&c)
			}
		}
		return true
	})
}
