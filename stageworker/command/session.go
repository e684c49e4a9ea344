package command

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/internal/process"
)

const (
	// cancelGrace is how long a cancelled call waits for the program's last word on it, so that no undo overtakes it.
	cancelGrace = 500 * time.Millisecond
	// exitGrace is how long a program has to exit once its input has ended.
	exitGrace = 2 * time.Second
	// A program is taken to hang once so many calls, one after another, have timed out with no line for any call.
	maxSilences = 3
)

var (
	errNotSent = errors.New("the program had ended before it was sent the call")
	errHung    = fmt.Errorf("was ended, since it answered nothing while %d calls in a row timed out", maxSilences)
)

// session is one life of a jsonl program.
type session struct {
	agent
	printer
	// prefix begins the id of each call, so that no id of the program's own passes for one.
	prefix   string
	lines    chan string   // for its standard input
	closing  chan struct{} // ends that
	running  context.Context
	kill     context.CancelCauseFunc
	over     context.Context // ends once all that it printed has been heard; the cause is for its open calls
	end      context.CancelCauseFunc
	answered atomic.Bool

	unread  string        // of the line that is going in
	partial boundedBuffer // of the line that is coming out
	strays  *secret.Lines // takes the lines that are passed over; nil before the first

	mu       sync.Mutex
	last     uint64 // of the ids
	open     map[string]listener
	silences int
	heard    time.Time // the last line for a call, or silence that was counted
}

// listener is a call that the program has.
type listener struct {
	stream func(text string)
	done   chan outcome // has room for one
}

type outcome struct {
	answer answer
	err    error
}

// printer passes on what a program prints besides its results.
type printer struct {
	name string // of the agent
	log  zerolog.Logger
	echo io.Writer
}

func (p printer) linesOf(stream string) func(line string) {
	return func(line string) {
		p.log.Info().Str("line", line).Msg(stream)
		fmt.Fprintf(p.echo, "%s: %s\n", p.name, line)
	}
}

func newSession(a agent, p printer) *session {
	s := &session{
		agent: a, printer: p, prefix: strings.ToLower(rand.Text()[:8]) + "-",
		lines: make(chan string), closing: make(chan struct{}), open: map[string]listener{},
	}
	s.running, s.kill = context.WithCancelCause(context.Background())
	s.over, s.end = context.WithCancelCause(context.Background())
	return s
}

func (s *session) run() {
	defer s.kill(nil)
	// Python would otherwise keep its lines to itself until it had a few kilobytes of them.
	env := append([]string{"PYTHONUNBUFFERED=1"}, s.env...)
	log := s.linesOf("standard error")
	err := process.Program{Args: s.args, Dir: s.dir, Env: env, Secrets: s.secrets, Stdin: s, Stdout: s, Log: log, Server: true}.Run(s.running)
	if err == nil {
		err = cmp.Or(s.hear(s.partial), fmt.Errorf("%s %w: with format jsonl it must read lines until its input ends", s.args[0], host.ErrExited))
	}
	if errors.As(err, new(*exec.ExitError)) || errors.Is(err, host.ErrExited) || errors.Is(err, errHung) {
		err = host.LostError{Cause: err}
	}
	s.end(err)
}

func (s *session) stop() {
	close(s.closing)
	defer time.AfterFunc(exitGrace, func() { s.kill(nil) }).Stop()
	<-s.over.Done()
}

// ask gives the program a call, and waits for its answer.
func (s *session) ask(ctx context.Context, in request, stream func(string)) (answer, error) {
	l, began := listener{stream, make(chan outcome, 1)}, time.Now()
	s.mu.Lock()
	s.last++
	in.ID = s.prefix + strconv.FormatUint(s.last, 10)
	s.open[in.ID] = l
	s.mu.Unlock()
	defer s.forget(in.ID)

	select {
	case s.lines <- schemas.JSON(in) + "\n":
	case <-s.over.Done():
		if s.answered.Load() {
			return answer{}, errNotSent
		}
		return answer{}, context.Cause(s.over) // the next would fare no better
	case <-ctx.Done():
		s.noteSilence(ctx, began)
		return answer{}, context.Cause(ctx)
	}
	select {
	case o := <-l.done:
		return o.answer, o.err
	case <-s.over.Done():
		if len(l.done) > 0 {
			o := <-l.done
			return o.answer, o.err
		}
		return answer{}, context.Cause(s.over)
	case <-ctx.Done():
		s.cancel(in.ID, l)
		s.noteSilence(ctx, began)
		return answer{}, context.Cause(ctx)
	}
}

func (s *session) cancel(id string, l listener) {
	go func() {
		select {
		case s.lines <- `{"id":"` + id + `","cancel":true}` + "\n":
		case <-s.over.Done():
		}
	}()
	select {
	case <-l.done:
	case <-s.over.Done():
	case <-time.After(cancelGrace):
	}
}

// noteSilence ends a program that hangs. One that takes its calls in turn would otherwise never answer again.
func (s *session) noteSilence(ctx context.Context, began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) || s.heard.After(began) {
		return
	}
	s.silences, s.heard = s.silences+1, time.Now()
	if s.silences == maxSilences {
		s.kill(fmt.Errorf("%s %w", s.args[0], errHung))
	}
}

// forget closes a call, and reports whether it was open.
func (s *session) forget(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, open := s.open[id]
	delete(s.open, id)
	return open
}

// Read is the program's standard input. It takes a line only when the last has gone.
func (s *session) Read(p []byte) (int, error) {
	if s.unread == "" {
		select {
		case s.unread = <-s.lines:
		case <-s.closing:
			return 0, io.EOF
		case <-s.over.Done():
			return 0, io.EOF
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Write is the program's standard output. An error ends the program, and fails its calls.
func (s *session) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if _, err := s.partial.Write(piece); err != nil {
			return 0, err
		}
		if piece[len(piece)-1] == '\n' {
			line := s.partial
			s.partial = nil
			if err := s.hear(line); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}
