package command

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/stageworker"
)

// A program that ends soon after its start is started again after a wait, which doubles between these bounds.
const firstRestart, lastRestart = 50 * time.Millisecond, 2 * time.Second

// server is an agent with format jsonl. It has one program at a time, from its first call until its worker ends.
type server struct {
	agent

	mu      sync.Mutex
	current *session
	wait    time.Duration // before the current one was started
}

func (s *server) handle(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
	var files blobFiles
	defer files.remove()
	in, err := newRequest(call, &files)
	if err != nil {
		return stageworker.Result{}, err
	}
	in.Key = call.Key
	for {
		answer, err := s.session(ctx, call.Agent).ask(ctx, in, call.Stream)
		if errors.Is(err, errNotSent) {
			continue
		}
		if err != nil {
			return stageworker.Result{}, err
		}
		return s.conclude(call, answer, &files)
	}
}

// session returns the program that is running or about to.
func (s *server) session(ctx context.Context, name string) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.current
	switch {
	case last == nil:
		host.AtEnd(ctx, s.stop)
	case last.over.Err() == nil:
		return last
	case last.answered.Load():
		s.wait = 0
	default:
		s.wait = min(max(2*s.wait, firstRestart), lastRestart)
	}
	next, wait := newSession(s.agent, printer{name, host.LogOf(ctx), host.EchoOf(ctx)}), s.wait
	s.current = next
	go func() {
		_ = task.Sleep(next.running, wait) // run then finds that it is stopped
		next.run()
	}()
	return next
}

func (s *server) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.stop()
	}
	s.current, s.wait = nil, 0
}
