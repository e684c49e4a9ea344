package coordinator

import (
	"container/list"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stagebell/stagebell/coordinator/reducer"
)

// letter is something for one run to deal with. A run deals with its letters in order.
type letter struct {
	message reducer.Message
	// gate, if set, sees the record first, and may answer in the message's place: an error is the refusal.
	gate func(a *actor) error
	// first makes the letter begin a revision, so that its gate sees all earlier letters committed.
	first bool
	// reload drops the cached record. Resend and confirm carry out effects again: all of them, or the
	// summons that the queue has not been asked about.
	reload, resend, confirm bool
	// done, if set, is called once the revision is committed and its effects are out, with the refusal if
	// any. It must not block. If the term ends first, it is never called.
	done func(a *actor, refusal error)
	// aside, if set, is called whenever the revision proves costly, and may have a long wait. It must not block.
	aside func()
}

const (
	maxFold = 512 // letters in one revision
	// The cache of records at rest is bounded by their packed size, and a guess at what each adds to it.
	cacheBytes    = 16 << 20
	cacheOverhead = 1 << 10
	maxIdle       = 2048 // goroutines kept for their grown stacks
)

// runs holds an actor for each run that has letters, and for the most recent that have none.
type runs struct {
	mu     sync.Mutex
	actors map[string]*actor
	cached list.List // of actors with no letters, oldest first
	bytes  int

	ready chan *actor
	idle  atomic.Int32
}

func (r *runs) init() { r.actors, r.ready = map[string]*actor{}, make(chan *actor) }

// post hands a run a letter. It never blocks: whoever takes letters in from outside bounds them.
// Only a run with letters has a goroutine, so a slow one holds up no other, and a parked one costs nothing.
func (l *leader) post(run string, item letter) {
	r := &l.runs
	r.mu.Lock()
	a := r.actors[run]
	wake := a == nil || a.place != nil
	if a == nil {
		a = &actor{leader: l, id: run}
		r.actors[run] = a
	} else if wake {
		r.uncache(a)
	}
	a.mail = append(a.mail, item)
	r.mu.Unlock()
	if wake {
		select {
		case r.ready <- a:
		default:
			l.tasks.Go(func() { l.work(a) })
		}
	}
}

func (l *leader) work(a *actor) {
	r := &l.runs
	for {
		for letters := r.take(a); letters != nil; letters = r.take(a) {
			if !a.serve(letters) {
				return
			}
		}
		if r.idle.Add(1) > maxIdle {
			r.idle.Add(-1)
			return
		}
		select {
		case a = <-r.ready:
			r.idle.Add(-1)
		case <-l.ctx.Done():
			return
		}
	}
}

// take returns the letters for an actor's next revision. If there are none, the actor is put to rest.
func (r *runs) take(a *actor) []letter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := min(len(a.mail), maxFold); n > 0 {
		if a.record == nil {
			n = 1 // it may be a start, which decides what machine the rest are for
		} else if next := slices.IndexFunc(a.mail[1:n], func(item letter) bool { return item.first }); next >= 0 {
			n = next + 1
		}
		letters := a.mail[:n:n]
		if a.mail = a.mail[n:]; len(a.mail) == 0 {
			a.mail = nil
		}
		return letters
	}
	if a.record == nil || a.record.Status.Ended() {
		delete(r.actors, a.id)
		return nil
	}
	a.place, r.bytes = r.cached.PushBack(a), r.bytes+a.bytes+cacheOverhead
	for r.bytes > cacheBytes {
		oldest := r.cached.Front().Value.(*actor)
		r.uncache(oldest)
		delete(r.actors, oldest.id)
	}
	return nil
}

func (r *runs) uncache(a *actor) {
	r.cached.Remove(a.place)
	a.place, r.bytes = nil, r.bytes-a.bytes-cacheOverhead
}

// holds reports whether a run's record may be in memory.
func (r *runs) holds(run string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.actors[run] != nil
}
