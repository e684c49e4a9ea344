package reducer

import (
	"cmp"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// ownTerms returns the timeout and the retry of a needed call. It has none if it goes to an agent, since the child
// that calls the agent applies them.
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
		if c.For != nil {
			c.For.Spent = neededUsage(c)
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
