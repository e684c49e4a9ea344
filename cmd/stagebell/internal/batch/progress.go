package batch

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

const (
	sayEvery = time.Minute // of one reason for a stall
	// parkedShown is how many parked rows are named, since in some batches every row parks.
	parkedShown = 3
)

// Tally counts the rows that have a result.
type Tally struct {
	Rows, Done int
	// Failed includes the cancelled. Earlier is as in [Result].
	Failed, Invalid, Waiting, Earlier int
	Usage                             schemas.Usage
}

// Progress shows a batch on standard error. It is safe for concurrent use.
type Progress struct {
	*terminal.Bar
	name string

	mu    sync.Mutex
	tally Tally
	said  map[string]time.Time
}

// NewProgress shows a file's rows until it is closed.
func NewProgress(out *os.File, name string, rows int, describe func(Tally) string) *Progress {
	p := &Progress{name: name, tally: Tally{Rows: rows}, said: map[string]time.Time{}}
	p.Bar = terminal.NewBar(out, func() terminal.Standing {
		t := p.count()
		return terminal.Standing{Done: t.Done, Total: t.Rows, Skipped: t.Earlier + t.Invalid, Text: describe(t)}
	})
	return p
}

// Close takes the bar away, and returns the last count.
func (p *Progress) Close() Tally {
	p.Bar.Close()
	return p.count()
}

func (p *Progress) count() Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tally
}

// Ended counts a result, and reports one that has not completed by its line or file.
func (p *Progress) Ended(r *Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &p.tally
	t.Done++
	if r.Earlier {
		t.Earlier++
	}
	if r.Run != nil {
		t.Usage = t.Usage.Plus(r.Run.Usage)
	}
	text := r.Problem()
	switch r.Status() {
	case schemas.StatusCompleted:
		return
	case StatusInvalid:
		t.Invalid++
	case schemas.StatusWaiting:
		t.Waiting++
		if t.Waiting > parkedShown {
			return
		}
	default:
		t.Failed++
		text = fmt.Sprintf("run %s: %s", r.Run.ID, text)
	}
	p.Say(fmt.Sprintf("%s: %s: %s", p.name, where(r.Line, r.file), codec.Cut(text, 500)))
}

// Stalled says why rows do not move, unless it has just done so.
func (p *Progress) Stalled(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.said[reason]) >= sayEvery {
		p.said[reason] = time.Now()
		p.Say("waiting: " + reason)
	}
}
