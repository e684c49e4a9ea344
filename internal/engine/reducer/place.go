package reducer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// A run with a key does nothing until it is granted its place. Once it has lent that, it still takes answers and
// follows its edges, so that deadlines mean what they say; only its calls wait.
//
// A tree lends from the leaves up, and is granted from the root down. So no run of it has a call out with an
// agent unless the root holds the key.

// Grant lets a run go on, if it still waits in that phase.
type Grant struct{ Phase int }

func (m Grant) apply(r *Fold) Verdict {
	if k := r.Key; k == nil || k.Phase != m.Phase || k.Stand != stored.Queued && k.Stand != stored.Returned {
		return Verdict{}
	}
	if r.queued() {
		r.setDeadline(r.now)
		if r.Path.Count == 0 {
			r.State = ""
		} else {
			r.Visit.Entered = r.now
		}
	}
	r.takePlace()
	return Verdict{}
}

// Replace cancels a run whose key a later one wants, unless it has joined the line anew since.
type Replace struct{ Arrival stored.Arrival }

func (m Replace) apply(r *Fold) Verdict {
	if k := r.Key; k == nil || k.Arrival != m.Arrival || k.Stand == stored.Outside {
		return Verdict{}
	}
	if r.live() || r.Held {
		r.Key.Replaced = true
	}
	return Cancel{}.apply(r)
}

func (r *Run) queued() bool { return r.Key != nil && r.Key.Stand == stored.Queued }

func (r *Run) mayCall() bool { return r.Key == nil || r.Key.Stand == stored.Holds }

func (r *Fold) stand(stand stored.Stand) {
	if r.Key == nil {
		r.Key = new(stored.Key)
	}
	if r.Key.Stand != stand {
		r.Key.Stand, r.Key.Phase, r.changed = stand, r.Key.Phase+1, true
	}
}

func (r *Fold) takePlace() {
	r.stand(stored.Holds)
	r.Status = schemas.StatusRunning
	if r.Parent == nil && r.Key.Digest == 0 {
		r.Key = nil
	}
}

// findShareAndKey works out those of a new root, and its priority.
func (r *Fold) findShareAndKey(m Message) (err error) {
	policy := &r.machine.Policy
	switch m := m.(type) {
	case Start:
		r.Turn.Priority = cmp.Or(m.Priority, policy.Priority)
		if m.Batch != "" {
			r.Turn.Share = stored.Digest("batch", m.Batch)
		}
	case Fork:
		r.Turn = stored.Turn{Share: m.From.Turn.Share, Priority: m.From.Turn.Priority}
	}
	if policy.Share != nil {
		r.Turn.Share, err = r.digestOf("policy.share", policy.Share)
	}
	return cmp.Or(err, r.findKey())
}

func (r *Fold) findKey() (err error) {
	c := r.machine.Policy.Concurrency
	if c == nil {
		return nil
	}
	digest := stored.Digest("all", "")
	if c.Key != nil {
		digest, err = r.digestOf("policy.concurrency.key", c.Key)
	}
	if err == nil {
		r.Key, r.Turn.Keyed, r.Turn.Lends = &stored.Key{Ticket: stored.Ticket{Digest: digest}}, true, c.Lend
	}
	return err
}

func (r *Run) digestOf(setting string, t *expr.Template) (uint64, error) {
	text, err := t.Text(scope{Run: r})
	if text = strings.TrimSpace(text); err != nil {
		return 0, fmt.Errorf("%s: %w", setting, err)
	} else if text == "" {
		return 0, fmt.Errorf("%s, which is %s, is blank for this run: give it what that reads", setting, t)
	}
	return stored.Digest("text", text), nil
}

// adoptKey gives a run that has been migrated the key of its new revision. Its further calls wait for a place.
func (r *Fold) adoptKey() {
	if r.Parent != nil || r.Turn.Keyed || r.machine.Policy.Concurrency == nil || !r.goesOn() {
		return
	}
	paused := r.Key
	if err := r.findKey(); err != nil {
		r.values.fault = Refusal{err}
		return
	}
	r.Key.Arrival.Time = r.Started
	if paused != nil && paused.Stand == stored.Queued {
		r.Key.Arrival, r.Key.Stand = paused.Arrival, stored.Queued
	} else if !r.Status.Ended() {
		r.stand(stored.Returned)
	}
}

// joinLine puts a run that is new, or has been taken on again, at the end of its line.
func (r *Fold) joinLine() {
	keyed := r.Key != nil && r.Key.Digest != 0
	switch paused := r.env.Paused != nil && r.env.Paused(r.Machine); {
	case keyed && r.Key.Stand == stored.Holds:
	case r.Parent != nil && r.Parent.Turn.Keyed && !r.live(): // its root may have been taken on to undo, and wait for its key
		r.stand(stored.Returned)
	case keyed, paused:
		r.stand(stored.Queued)
		if r.live() { // one that is only to undo keeps its age, and so replaces nobody
			r.Key.Arrival, r.Key.Replaced, r.Deadline = stored.Arrival{}, false, 0
		}
		r.State = cmp.Or(r.State, r.machine.Initial.Name)
	case r.Key != nil:
		r.takePlace()
	}
}

// waitsToBegin reports whether a run must stay as it is. One that is ending need not, though its undos wait.
func (r *Fold) waitsToBegin() bool {
	switch {
	case !r.queued():
	case r.live():
		r.Status = schemas.StatusQueued
		return true
	case r.Key.Digest != 0:
		r.stand(stored.Returned)
	default:
		r.takePlace()
	}
	return false
}

// settleKey has a run that is at rest give its place up, lend it, or ask for it again.
func (r *Fold) settleKey() {
	if k := r.Key; k != nil && len(k.Below) > 0 {
		open := make([]int, 0, len(r.Calls)+len(r.Stopping))
		for c := range r.attempts {
			open = append(open, c.N)
		}
		slices.Sort(open)
		k.Below = slices.DeleteFunc(k.Below, func(b stored.Below) bool {
			_, found := slices.BinarySearch(open, b.N)
			return !found
		})
	}
	switch {
	case r.Status.Ended():
		if r.Key != nil && (!r.Held || r.Key.Stand != stored.Holds || r.Parent != nil) {
			r.stand(stored.Outside)
		}
	case r.mayLend():
		r.stand(stored.Lent)
	case !r.mayCall():
		r.stand(stored.Returned)
	}
}

func (r *Run) lends() bool { return r.Turn.Lends || r.Parent != nil && r.Parent.Turn.Lends }

func (r *Run) mayLend() bool {
	if !r.lends() || !r.live() || len(r.Stopping) > 0 {
		return false
	}
	others := 0
	for i := range r.Calls {
		if !r.Calls[i].Suspended() {
			others++
		}
	}
	if others == 0 {
		return r.Listens()
	}
	return r.Key != nil && len(r.Key.Below) == others &&
		!slices.ContainsFunc(r.Key.Below, func(b stored.Below) bool { return b.Stand != stored.Lent })
}

// attempts yields the calls that are open or stopping.
func (r *Run) attempts(yield func(*stored.Call) bool) {
	for _, calls := range [...][]stored.Call{r.Calls, r.Stopping} {
		for i := range calls {
			if !yield(&calls[i]) {
				return
			}
		}
	}
}

// attempt returns the one of those with a number, or nil.
func (r *Run) attempt(n int) *stored.Call {
	for c := range r.attempts {
		if c.N == n {
			return c
		}
	}
	return nil
}

// hearStand notes where a child stands, if its tree has a key.
func (r *Fold) hearStand(m Report) {
	heard := stored.Below{N: AttemptOf(m.Token), Phase: m.Phase, Stand: m.Stand}
	if c := r.attempt(heard.N); heard.Phase == 0 || c == nil || r.Token(c) != m.Token || !stored.TurnOf(r.Record).Keyed {
		return
	}
	if r.Key == nil {
		r.stand(stored.Holds)
	}
	switch i := slices.IndexFunc(r.Key.Below, func(b stored.Below) bool { return b.N == heard.N }); {
	case i < 0:
		r.Key.Below, r.changed = append(r.Key.Below, heard), true
	case r.Key.Below[i].Phase < heard.Phase:
		r.Key.Below[i], r.changed = heard, true
	}
}

// grants passes a place on to the children that need it again.
func (r *Run) grants() (posts []Post) {
	if r.Key == nil || !r.mayCall() {
		return nil
	}
	for _, b := range r.Key.Below {
		if b.Stand == stored.Returned {
			posts = append(posts, Post{r.childID(r.attempt(b.N)), Grant{b.Phase}})
		}
	}
	return posts
}

func phaseOf(record *stored.Record) (int, stored.Stand) {
	if k := record.Key; k != nil {
		return k.Phase, k.Stand
	}
	return 0, stored.Holds
}
