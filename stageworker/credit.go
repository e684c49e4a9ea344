package stageworker

import "time"

const (
	roundLength = time.Second
	// slowRound is for a worker that is sent its summons straight, and expects little of the queue.
	slowRound = 4 * roundLength
	// roundGrace is how long after a round's end the server's word of it may take to come.
	roundGrace = 500 * time.Millisecond
	// pullPause follows a pull that the server refused.
	pullPause = 200 * time.Millisecond
	// lull is how long no summon must have come for the queue to count as idle.
	lull = 20 * time.Millisecond
)

// credit counts the summons that have been asked for and have not come.
//
// A summon does not say which pull it answers, so a lost pull would leave the count too high for ever.
// Pulls therefore go in rounds: all of a round expire together, and what is still out after that is lost.
type credit struct {
	out    int
	most   int // in one pull, if the server has named a limit
	round  uint64
	ends   time.Time
	paused time.Time // until
	// When the last summon came, and whether more were queued behind it.
	lastCame time.Time
	backlog  bool
}

// take returns how many of the free slots to pull for now, and when that pull must expire.
func (c *credit) take(free, slots int, round time.Duration, clock func() time.Time) (batch int, expires time.Duration) {
	batch = free - c.out
	// While any credit is out, either the queue is empty or a summon is on its way and will prompt
	// the next pull. So freed slots can gather without work waiting for them.
	if batch <= 0 || c.out > 0 && batch <= slots/2 {
		return 0, 0
	}
	now := clock()
	if now.Before(c.paused) {
		return 0, 0
	}
	if c.out == 0 {
		c.round, c.ends = c.round+1, now.Add(round)
	}
	expires = c.ends.Sub(now)
	if expires < tick {
		return 0, 0
	}
	if c.most > 0 {
		batch = min(batch, c.most)
	}
	c.out += batch
	return batch, expires
}

func (c *credit) came(at time.Time, backlog bool) {
	c.out, c.lastCame, c.backlog = max(c.out-1, 0), at, backlog
}

func (c *credit) expired(n int) { c.out, c.backlog = max(c.out-n, 0), false }

// flowing reports whether a summon may well be on its way.
func (c *credit) flowing(now time.Time) bool {
	return c.out > 0 && (c.backlog || now.Sub(c.lastCame) < lull)
}

// forget writes off the round, and with it any word of it that is yet to come.
func (c *credit) forget() { c.out, c.round = 0, c.round+1 }

func (c *credit) overdue(now time.Time) bool { return c.out > 0 && now.Sub(c.ends) > roundGrace }
