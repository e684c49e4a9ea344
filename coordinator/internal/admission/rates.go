package admission

import (
	"maps"
	"time"
)

const (
	// catchUp is how late a turn may be taken and still count as on time. Later ones are lost, so a stall earns no burst.
	catchUp = 50 * time.Millisecond
	// bookAhead is the furthest that a turn is given out, and the longest that a claimant is left to wait: the
	// limit may change meanwhile.
	bookAhead = 500 * time.Millisecond
)

// spacing keeps moments an interval apart.
type spacing struct{ last time.Time }

// wait is how long it is until the next moment.
func (s *spacing) wait(interval time.Duration, now time.Time) time.Duration {
	return max(s.last.Add(interval).Sub(now), 0)
}

func (s *spacing) take(interval time.Duration, now time.Time) {
	s.last = s.last.Add(interval)
	if now.Sub(s.last) > catchUp {
		s.last = now
	}
}

// rate spaces out the beginnings of one agent's calls. Its summons are spaced too, but they can gather in the
// queue, so its workers claim each.
type rate struct {
	booked, begun spacing
	turns         map[string]turn // by holder
}

type turn struct {
	at    time.Time
	taken bool
}

// claim returns how long a claimant must wait to ask again, or 0 if its turn has come.
func (r *rate) claim(holder string, interval time.Duration, now time.Time) time.Duration {
	t, known := r.turns[holder]
	if !known {
		if r.booked.wait(interval, now) > bookAhead {
			return bookAhead / 2
		}
		r.booked.take(interval, now)
		t.at = r.booked.last
	}
	wait := max(t.at.Sub(now), 0)
	if wait == 0 && !t.taken { // the turns that were booked may all have passed in a stall
		wait = min(r.begun.wait(interval, now.Add(catchUp)), bookAhead)
		if t.at, t.taken = now, wait == 0; t.taken {
			r.begun.take(interval, now)
		}
	}
	if r.turns == nil {
		r.turns = map[string]turn{}
	}
	r.turns[holder] = t
	return wait
}

// sweep forgets turns that are long past. Until then, a claim that is sent again takes no second turn.
func (r *rate) sweep(now time.Time) {
	maps.DeleteFunc(r.turns, func(_ string, t turn) bool { return now.Sub(t.at) > 4*bookAhead })
}

// spending is the tokens that have been reported for one agent lately, oldest first.
type spending struct {
	reports []report
	total   int64
}

type report struct {
	first, last time.Time
	tokens      int64
}

func (s *spending) add(tokens int64, period time.Duration, now time.Time) {
	const most = 100 // reports in a period; those that are closer together count from the last of them
	if n := len(s.reports); n == 0 || now.Sub(s.reports[n-1].first) > period/most {
		s.reports = append(s.reports, report{first: now})
	}
	newest := &s.reports[len(s.reports)-1]
	newest.last, newest.tokens, s.total = now, newest.tokens+tokens, s.total+tokens
}

// wait is 0 unless the last period's tokens exceed a limit, and then how long it is until some no longer count.
func (s *spending) wait(limit int64, period time.Duration, now time.Time) time.Duration {
	for len(s.reports) > 0 && now.Sub(s.reports[0].last) >= period {
		s.total, s.reports = s.total-s.reports[0].tokens, s.reports[1:]
	}
	if limit == 0 || s.total <= limit {
		return 0
	}
	return s.reports[0].last.Add(period).Sub(now)
}
