package coordinator

import (
	"sync"

	"github.com/stagebell/stagebell/coordinator/reducer"
)

// pace is how many runs the leader moves at once of its own accord: for timers, recovery and
// confirmations. It is enough to fill a batch, and leaves room for callers.
const pace = 256

// maxAside is how many more may wait for a turn at costly work, without holding up the rest.
const maxAside = 4096

// recovery is the queue of runs to read again, bring to rest and dispatch in full.
type recovery struct {
	mu             sync.Mutex
	urgent, others []string
	queued         map[string]bool // true if urgent
	more           chan struct{}
	slots, aside   chan struct{}
}

func (r *recovery) init() {
	r.queued, r.more, r.slots = map[string]bool{}, make(chan struct{}, 1), make(chan struct{}, pace)
	r.aside = make(chan struct{}, maxAside)
}

func (r *recovery) add(urgent bool, runs ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, run := range runs {
		if wasUrgent, queued := r.queued[run]; urgent && !wasUrgent {
			r.urgent, r.queued[run] = append(r.urgent, run), true
		} else if !queued {
			r.others, r.queued[run] = append(r.others, run), false
		}
	}
	signal(r.more)
}

func (r *recovery) next() (run string, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, queue := range []*[]string{&r.urgent, &r.others} {
		for len(*queue) > 0 {
			run, *queue = (*queue)[0], (*queue)[1:]
			if _, queued := r.queued[run]; queued {
				delete(r.queued, run)
				return run, true
			}
		}
	}
	return "", false
}

func (r *recovery) idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.queued)+len(r.slots)+len(r.aside) == 0
}

func (l *leader) recoverRuns() {
	for l.ctx.Err() == nil {
		if run, ok := l.recovery.next(); ok {
			l.postPaced(run, letter{message: reducer.Tick{}, reload: true, resend: true})
			continue
		}
		select {
		case <-l.recovery.more:
		case <-l.ctx.Done():
		}
	}
}

// postPaced is post for the leader's own letters. It waits while too many of them are under way.
func (l *leader) postPaced(run string, item letter) {
	select {
	case l.recovery.slots <- struct{}{}:
		held := l.recovery.slots
		item.done = func(*actor, error) { <-held }
		item.aside = func() {
			select {
			case l.recovery.aside <- struct{}{}:
				<-held
				held = l.recovery.aside
			default:
			}
		}
		l.post(run, item)
	case <-l.ctx.Done():
	}
}

// signal wakes whoever waits on a channel with room for one, and never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
