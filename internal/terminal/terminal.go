// Package terminal shows a run to a person, asks them for its fields, and keeps users' text from
// driving their terminal.
package terminal

import (
	"cmp"
	"os"
	"time"

	"golang.org/x/term"
)

const frameEvery = 100 * time.Millisecond

// Is reports whether a file is a terminal.
func Is(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// movesCursor is false for a terminal that can only add lines.
func movesCursor() bool { return os.Getenv("TERM") != "dumb" }

func size(f *os.File) (width, height int) {
	width, height, _ = term.GetSize(int(f.Fd()))
	return cmp.Or(width, 80), cmp.Or(height, 24)
}

// redraw calls draw at each interval until stop is closed.
func redraw(every time.Duration, stop <-chan struct{}, draw func()) {
	for ticks := time.Tick(every); ; {
		select {
		case <-stop:
			return
		case <-ticks:
			draw()
		}
	}
}
