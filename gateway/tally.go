package gateway

import "github.com/stagebell/stagebell/schemas"

// tally is a number of runs, by status.
type tally struct{ All, Queued, Running, Waiting, Completed, Failed, Cancelled int }

func tallyOf(counts []schemas.Count) (t tally) {
	for _, c := range counts {
		t.add(c)
	}
	return t
}

func (t *tally) add(c schemas.Count) {
	t.All += c.Runs
	switch c.Status {
	case schemas.StatusQueued:
		t.Queued += c.Runs
	case schemas.StatusRunning:
		t.Running += c.Runs
	case schemas.StatusWaiting:
		t.Waiting += c.Runs
	case schemas.StatusCompleted:
		t.Completed += c.Runs
	case schemas.StatusFailed:
		t.Failed += c.Runs
	case schemas.StatusCancelled:
		t.Cancelled += c.Runs
	}
}

// Open counts the runs that have not ended.
func (t tally) Open() int { return t.Queued + t.Running + t.Waiting }

// Ended counts the others.
func (t tally) Ended() int { return t.All - t.Open() }

type statusCount struct {
	Status string
	Runs   int
}

// ByStatus is in the order in which pages show statuses.
func (t tally) ByStatus() []statusCount {
	return []statusCount{
		{"queued", t.Queued}, {"running", t.Running}, {"waiting", t.Waiting}, {"failed", t.Failed}, {"completed", t.Completed}, {"cancelled", t.Cancelled},
	}
}
