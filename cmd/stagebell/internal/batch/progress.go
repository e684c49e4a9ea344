package batch

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

const (
	frameEvery = 100 * time.Millisecond
	lineEvery  = 10 * time.Second // where there is no terminal
	sayEvery   = time.Minute      // of one reason for a stall
	barCells   = 20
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

// Progress shows a batch on standard error: a bar at a terminal, or else a line now and then.
// It is safe for concurrent use.
type Progress struct {
	out      *os.File
	name     string
	describe func(Tally) string
	animate  bool
	began    time.Time
	stop     chan struct{}

	mu      sync.Mutex
	tally   Tally
	said    map[string]time.Time
	drawn   bool
	midLine bool // a result is partly on the screen
	closed  bool
}

// NewProgress shows a file's rows until it is closed.
func NewProgress(out *os.File, name string, rows int, describe func(Tally) string) *Progress {
	p := &Progress{
		out: out, name: name, describe: describe, animate: terminal.Is(out) && os.Getenv("TERM") != "dumb",
		began: time.Now(), stop: make(chan struct{}), tally: Tally{Rows: rows}, said: map[string]time.Time{},
	}
	every := lineEvery
	if p.animate {
		every = frameEvery
	}
	go func() {
		for ticks := time.Tick(every); ; {
			select {
			case <-p.stop:
				return
			case <-ticks:
				p.show()
			}
		}
	}()
	return p
}

// Close takes the bar away, and returns the last count.
func (p *Progress) Close() Tally {
	close(p.stop)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.closed = true
	return p.tally
}

// Ended counts a result, and reports one that has not completed by its line.
func (p *Progress) Ended(r *Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &p.tally
	if t.Done++; r.Earlier {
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
		if t.Waiting++; t.Waiting > parkedShown {
			return
		}
	default:
		t.Failed++
		text = fmt.Sprintf("run %s: %s", r.Run.ID, text)
	}
	p.say(fmt.Sprintf("%s: line %d: %s", p.name, r.Line, codec.Cut(text, 500)))
}

// Stalled says why rows do not move, unless it has just done so.
func (p *Progress) Stalled(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.said[reason]) >= sayEvery {
		p.said[reason] = time.Now()
		p.say("waiting: " + reason)
	}
}

// Above returns a writer to the same terminal that keeps clear of the bar.
func (p *Progress) Above(w io.Writer) io.Writer { return above{p, w} }

type above struct {
	p *Progress
	w io.Writer
}

func (a above) Write(data []byte) (int, error) {
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	a.p.erase()
	a.p.midLine = len(data) > 0 && data[len(data)-1] != '\n'
	return a.w.Write(data)
}

func (p *Progress) say(text string) {
	p.erase()
	fmt.Fprintln(p.out, terminal.Line(text))
}

func (p *Progress) erase() {
	if p.drawn {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	p.drawn = false
}

func (p *Progress) show() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.midLine {
		return
	}
	t := p.tally
	text := p.describe(t)
	if ran := t.Done - t.Earlier - t.Invalid; ran > 0 && t.Done < t.Rows {
		text += ", about " + terminal.Duration(time.Since(p.began)/time.Duration(ran)*time.Duration(t.Rows-t.Done)) + " left"
	}
	if !p.animate {
		p.say(text)
		return
	}
	full := barCells * t.Done / max(t.Rows, 1)
	bar := []rune(strings.Repeat("█", full) + strings.Repeat("░", barCells-full) + " " + text)
	width, _, _ := term.GetSize(int(p.out.Fd()))
	// A line that wrapped could not be erased again.
	fmt.Fprint(p.out, "\r", string(bar[:min(len(bar), cmp.Or(width, 80)-1)]), "\x1b[K")
	p.drawn = true
}
