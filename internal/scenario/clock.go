package scenario

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// maxRevisions ends a test whose runs never come to rest.
const maxRevisions = 20_000

var errEndless = fmt.Errorf("the run has not come to rest after %d steps: look for a cycle that only a reply with repeat, or a timer, keeps going", maxRevisions)

// committed notes what a revision means for the clock and for the attempts that are out.
func (p *play) committed(record *stored.Record, events []schemas.Event) {
	p.revisions++
	if p.revisions > maxRevisions {
		p.must(p.test, errEndless)
	}
	if record.ID == p.id {
		p.ended = record.Status.Ended()
	}
	delete(p.resting, record.ID)
	for _, c := range record.Calls {
		if due, some := p.resting[record.ID]; c.N == 0 && c.Due != 0 && (!some || c.Due < due) {
			p.resting[record.ID] = c.Due
		}
	}
	for _, e := range events {
		if e.Type == schemas.EventStopped {
			p.stop(record.ID, e.Call)
		}
	}
}

// settle takes the runs as far as they go by themselves. The clock moves through the waits between retries
// and, with slow, also to the replies that take time.
func (p *play) settle(slow bool) {
	for p.until(p.world.Now); !p.halted; {
		times := slices.Collect(maps.Values(p.resting))
		if slow && len(p.pending) > 0 {
			times = append(times, p.pending[0].due)
		}
		if len(times) == 0 {
			return
		}
		p.until(slices.Min(times))
	}
}

// until delivers the replies and fires the timers that are due by end, each on time. Of a reply and a
// timer at the same time, the reply is first. The clock stays at the last of them.
func (p *play) until(end schemas.Time) {
	w := p.world
	move := func() {
		p.offerEarly()
		p.dispatch()
	}
	for move(); !p.halted; move() {
		if len(p.pending) > 0 && p.pending[0].due <= w.Now {
			a := p.pending[0]
			p.pending = p.pending[1:]
			p.deliver(a)
			continue
		}
		switch timer := w.Due(); {
		case p.ended:
			return
		case len(p.pending) > 0 && p.pending[0].due <= end && (timer == 0 || p.pending[0].due <= timer):
			w.Now = p.pending[0].due
		case timer != 0 && timer <= end:
			w.Now = max(w.Now, timer)
			p.must(p.test, w.Wake())
		default:
			return
		}
	}
}
