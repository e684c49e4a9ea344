package terminal

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// liveLines is the most running stages that are shown.
const liveLines = 8

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Screen shows a run's stages: a line for each that has finished, and under them those that are
// running, with their times and the text that they stream. It is safe for concurrent use.
type Screen struct {
	out     *os.File
	animate bool // the terminal can move its cursor
	keys    *keyboard
	stop    chan struct{}

	mu       sync.Mutex
	running  map[stageKey]stage
	speaking map[stageKey]speech
	speakers map[string]int // how many calls to each agent have spoken since all were silent
	visits   map[string]int // the newest of each live run
	entered  chan struct{}  // closed and replaced when visits changes
	finished strings.Builder
	drawn    int  // lines of running stages that are on the screen
	paused   bool // for a question, or for good
}

// stageKey is a call or, with no token, a run's wait for a timer.
type stageKey struct{ run, call string }

type stage struct {
	name  string
	since schemas.Time
}

// NewScreen draws on out until it is closed. It reads in only once it has something to ask.
func NewScreen(in, out *os.File) *Screen {
	s := &Screen{
		out: out, animate: movesCursor(), keys: &keyboard{in: in}, stop: make(chan struct{}),
		running: map[stageKey]stage{}, visits: map[string]int{}, entered: make(chan struct{}),
		speaking: map[stageKey]speech{}, speakers: map[string]int{},
	}
	go redraw(frameEvery, s.stop, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.draw(s.runningLines())
	})
	return s
}

// Close leaves only the finished stages on the screen.
func (s *Screen) Close() {
	close(s.stop)
	s.mu.Lock()
	for key := range s.speaking {
		s.endSpeech(key)
	}
	s.mu.Unlock()
	s.pause(false) // or the next would print nothing
	s.pause(true)
}

// See takes the run's next event.
func (s *Screen) See(e schemas.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e.Type {
	case schemas.EventEntered:
		delete(s.running, stageKey{run: e.Run})
		s.visits[e.Run] = e.Visit
		close(s.entered)
		s.entered = make(chan struct{})
	case schemas.EventDelegate:
		s.running[stageKey{e.Run, e.Call}] = stage{stageName(e), e.Time}
	case schemas.EventWaiting:
		if e.Call != "" {
			s.finish(e, "…", "suspended")
		}
		if e.Due != 0 {
			s.running[stageKey{run: e.Run}] = stage{e.State + ": until " + e.Due.Std().Local().Format(time.DateTime), e.Time}
		}
	case schemas.EventWritten, schemas.EventDecided:
		s.finish(e, "✓", "")
	case schemas.EventRetrying:
		s.finish(e, "↻", why(e)+"; again in "+Duration(e.Due.Sub(e.Time)))
	case schemas.EventErrored, schemas.EventRefused:
		s.finish(e, "✗", why(e))
	case schemas.EventStopped:
		s.finish(e, "-", "cancelled")
	case schemas.EventCompleted, schemas.EventFailed, schemas.EventCancelled:
		delete(s.visits, e.Run)
		delete(s.running, stageKey{run: e.Run})
	}
}

func stageName(e schemas.Event) string {
	name := e.Agent
	switch {
	case e.Undoes != "":
		name = "undo " + e.Undoes + ": " + name
	case e.State != e.Child && e.State != e.Agent:
		name = e.State + ": " + name
	}
	if e.Index != nil && *e.Index > 0 && e.State != e.Child { // one of several calls in its state
		name += fmt.Sprintf(" #%d", *e.Index+1)
	}
	return name
}

func why(e schemas.Event) string {
	if e.Error != nil {
		return e.Error.Message
	}
	return e.Reason
}

func (s *Screen) finish(e schemas.Event, mark, note string) {
	key := stageKey{e.Run, e.Call}
	s.endSpeech(key)
	if stage, ok := s.running[key]; ok && e.Call != "" {
		delete(s.running, key)
		s.finished.WriteString(stage.line(mark, e.Time, note) + "\n")
	}
}

func (s stage) line(mark string, now schemas.Time, note string) string {
	return strings.TrimSpace(Line(fmt.Sprintf("%s %7s  %s  %s", mark, Duration(now.Sub(s.since)), s.name, codec.Cut(note, 200))))
}

func (s *Screen) runningLines() []string {
	if !s.animate {
		return nil
	}
	stages := slices.SortedFunc(maps.Keys(s.running), func(i, j stageKey) int {
		a, b := s.running[i], s.running[j]
		return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
	now := time.Now()
	mark := string(spinner[now.UnixNano()/int64(frameEvery)%int64(len(spinner))])
	width, height := size(s.out)
	var lines []string
	for i, key := range stages {
		if i == liveLines || len(lines) >= height-3 {
			return append(lines, fmt.Sprintf("  and %d more", len(stages)-i))
		}
		// A line that wrapped could not be erased again.
		lines = append(lines, codec.Cut(s.running[key].line(mark, schemas.TimeOf(now), ""), max(width-2, 1)))
		if p := s.speaking[key]; p.text != "" {
			lines = append(lines, codec.Cut(p.line(p.text), max(width-2, 1)))
		}
	}
	return lines
}

func (s *Screen) draw(running []string) {
	if s.paused {
		return
	}
	var frame strings.Builder
	if s.drawn > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", s.drawn)
	}
	frame.WriteString(s.finished.String())
	s.finished.Reset()
	for _, line := range running {
		frame.WriteString(line + "\n")
	}
	s.drawn = len(running)
	_, _ = s.out.WriteString(frame.String())
}

// pause prints the finished stages and takes the running ones away, unless it is paused already.
func (s *Screen) pause(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(nil)
	s.paused = paused
}

// Write shows a log line among the finished stages.
func (s *Screen) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished.WriteString(Clean(string(line)))
	return len(line), nil
}
