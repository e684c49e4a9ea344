package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	lineEvery = 10 * time.Second // where there is no terminal
	barCells  = 20
)

// Standing is how far a job has come.
type Standing struct {
	Done, Total int
	// Skipped is how many of Done took no time, and so say nothing of the rest.
	Skipped int
	Text    string
}

// Bar shows a long job: as a bar at a terminal, or else as a line now and then. It is safe for concurrent use.
type Bar struct {
	out      *os.File
	standing func() Standing
	animate  bool
	began    time.Time
	stop     chan struct{}

	mu      sync.Mutex
	drawn   bool
	midLine bool // a result is partly on the screen
	closed  bool
}

// NewBar asks how the job stands, from a goroutine of its own, until it is closed.
func NewBar(out *os.File, standing func() Standing) *Bar {
	b := &Bar{out: out, standing: standing, animate: Is(out) && movesCursor(), began: time.Now(), stop: make(chan struct{})}
	every := lineEvery
	if b.animate {
		every = frameEvery
	}
	go redraw(every, b.stop, b.Show)
	return b
}

// Close takes the bar away.
func (b *Bar) Close() {
	close(b.stop)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	b.closed = true
}

// Say leaves a line above the bar.
func (b *Bar) Say(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	fmt.Fprintln(b.out, Line(text))
}

// Above returns a writer to the same terminal that keeps clear of the bar.
func (b *Bar) Above(w io.Writer) io.Writer { return above{b, w} }

type above struct {
	b *Bar
	w io.Writer
}

func (a above) Write(data []byte) (int, error) {
	a.b.mu.Lock()
	defer a.b.mu.Unlock()
	a.b.erase()
	a.b.midLine = len(data) > 0 && data[len(data)-1] != '\n'
	return a.w.Write(data)
}

func (b *Bar) erase() {
	if b.drawn {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
	b.drawn = false
}

// Show draws the bar, or prints its line, now.
func (b *Bar) Show() {
	s := b.standing()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || b.midLine {
		return
	}
	if ran := s.Done - s.Skipped; ran > 0 && s.Done < s.Total {
		s.Text += ", about " + Duration(time.Since(b.began)/time.Duration(ran)*time.Duration(s.Total-s.Done)) + " left"
	}
	if !b.animate {
		fmt.Fprintln(b.out, Line(s.Text))
		return
	}
	full := min(barCells*s.Done/max(s.Total, 1), barCells)
	bar := []rune(strings.Repeat("█", full) + strings.Repeat("░", barCells-full) + " " + s.Text)
	width, _ := size(b.out)
	// A line that wrapped could not be erased again.
	fmt.Fprint(b.out, "\r", string(bar[:min(len(bar), width-1)]), "\x1b[K")
	b.drawn = true
}
