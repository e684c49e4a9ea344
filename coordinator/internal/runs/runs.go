// Package runs is the one place where a record changes. Each run that has inputs has an actor, which takes
// the engine's steps: it commits each, waits for the watch, carries out its effects, and hands out its verdicts.
package runs

import (
	"container/list"
	"slices"
	"sync"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/outbox"
	"github.com/stagebell/stagebell/coordinator/internal/queues"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
)

// Parts is what runs are moved with.
type Parts struct {
	Term      *election.Term
	Clock     *clock.Clock
	Store     *store.Store
	Log       *store.Log
	Catalog   *catalog.Catalog
	Engine    *engine.Engine
	Table     *live.Table
	Costly    *admission.Costly
	Admission *admission.Admission
	Queues    *queues.Queues
	Outbox    *outbox.Outbox
	// Began is the last revision that the bucket had when the term did.
	Began uint64
	// Committed hears of each revision once it is on disk.
	Committed func(*observe.Change)
	// Stored is shown its record, and must not keep it.
	Stored func(*stored.Record)
}

// Mail is an input with those who wait for it. None of them may block.
type Mail struct {
	engine.Input
	// Done, if set, gets the verdict once the effects are out. If the term ends first, it is never called.
	Done func(engine.Verdict)
	// Slow, if set, is called whenever the step proves costly, and may have a long wait.
	Slow func()
	// Stalled is set by a sender who will try again. It is called whenever the run must wait for room in the store,
	// or for the index. The mail is then dropped, and Done never called, unless it is in a commit under way.
	Stalled func(cause error, dropped bool)
	// CopyThrough, in place of an input, has the run's newest revision written again if it is no later than that. It needs Done.
	CopyThrough uint64
}

const (
	// The cache of records at rest is bounded by their packed size, and a guess at what each adds to it.
	cacheBytes    = 16 << 20
	cacheOverhead = 1 << 10
	// cachedInLine bounds the runs in it that are in a line. The newest of those are the last to move, so they push out none.
	cachedInLine = 1000
)

// Runs holds an actor for each run that has mail, and for some of the most recent that have none.
type Runs struct {
	parts Parts

	mu     sync.Mutex
	actors map[string]*actor
	cached list.List // of actors with no mail, oldest first
	bytes  int
	inLine int
	ends   map[string][]chan *stored.Record
}

// New returns a term's runs.
func New(parts Parts) *Runs {
	return &Runs{parts: parts, actors: map[string]*actor{}, ends: map[string][]chan *stored.Record{}}
}

// Post hands a run some mail, which it takes in order. It never blocks: admission bounds what is posted.
// Only a run with mail has a task, so a slow one holds up no other, and a parked one costs nothing.
func (r *Runs) Post(run string, m Mail) {
	r.mu.Lock()
	a := r.actors[run]
	if a != nil && a.stalled != nil && m.Stalled != nil {
		cause := a.stalled
		r.mu.Unlock()
		m.Stalled(cause, true)
		return
	}
	wake := a == nil || a.place != nil
	if a == nil {
		a = &actor{runs: r, parts: &r.parts, run: engine.Run{ID: run}}
		r.actors[run] = a
	} else if wake {
		r.uncache(a)
	}
	a.mail = append(a.mail, m)
	r.mu.Unlock()
	if wake {
		r.parts.Term.Go(func() { r.work(a) })
	}
}

// Send is an [engine.Send].
func (r *Runs) Send(run string, in engine.Input, done func(engine.Verdict)) {
	r.Post(run, Mail{Input: in, Done: done})
}

func (r *Runs) work(a *actor) {
	for mail := r.take(a); mail != nil && a.serve(mail); {
		mail = r.take(a)
	}
}

// putBack makes some mail the next to be taken.
func (r *Runs) putBack(a *actor, mail []Mail) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a.mail, a.stalled = slices.Concat(mail, a.mail), nil // so that the next stall looks at it
}

// take returns the mail for an actor's next step. If there is none, the actor is put to rest.
func (r *Runs) take(a *actor) []Mail {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := a.run.Take(len(a.mail), func(i int) engine.Input { return a.mail[i].Input })
	if i := slices.IndexFunc(a.mail[:n], func(m Mail) bool { return m.CopyThrough != 0 }); i >= 0 {
		n = i
	}
	if len(a.mail) > 0 {
		n = max(n, 1)
		mail := a.mail[:n:n]
		a.mail = a.mail[n:]
		if len(a.mail) == 0 {
			a.mail = nil
		}
		return mail
	}
	if a.run.Record == nil || a.run.Record.Status.Ended() || a.inLine() && r.inLine == cachedInLine {
		delete(r.actors, a.run.ID)
		return nil
	}
	a.place, r.bytes = r.cached.PushBack(a), r.bytes+a.weight()
	if a.inLine() {
		r.inLine++
	}
	for r.bytes > cacheBytes {
		oldest := r.cached.Front().Value.(*actor)
		r.uncache(oldest)
		delete(r.actors, oldest.run.ID)
	}
	return nil
}

func (r *Runs) uncache(a *actor) {
	r.cached.Remove(a.place)
	a.place, r.bytes = nil, r.bytes-a.weight()
	if a.inLine() {
		r.inLine--
	}
}

// Busy reports whether any run has mail.
func (r *Runs) Busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.actors) > r.cached.Len()
}

// Takes is for [engine.Engine]. A run that has mail may have a revision that callers can read and the table lacks.
func (r *Runs) Takes(run string) stored.Names {
	r.mu.Lock()
	a := r.actors[run]
	moving := a != nil && a.place == nil
	r.mu.Unlock()
	if moving {
		return 0
	}
	return r.parts.Table.Takes(run)
}

// Minds reports whether a run's record may be in memory, or its end is waited for.
func (r *Runs) Minds(run string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.actors[run] != nil || r.ends[run] != nil
}

// End gives a run's record after its next step that leaves it ended, unless stop is called first.
// Nobody changes that record.
func (r *Runs) End(run string) (_ <-chan *stored.Record, stop func()) {
	end := make(chan *stored.Record, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ends[run] = append(r.ends[run], end)
	return end, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if rest := slices.DeleteFunc(r.ends[run], func(c chan *stored.Record) bool { return c == end }); len(rest) > 0 {
			r.ends[run] = rest
		} else {
			delete(r.ends, run)
		}
	}
}

func (r *Runs) tellEnd(record *stored.Record) (told bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ends := r.ends[record.ID]
	for _, end := range ends {
		end <- record
	}
	delete(r.ends, record.ID)
	return ends != nil
}
