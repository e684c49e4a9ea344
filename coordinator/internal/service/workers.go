package service

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// Write is a worker's request about a call of some run. Agent is who the door has found it to be, and Size
// the size of its message.
type Write struct {
	protocol.Write
	Agent, Run string
	Size       int

	told sync.Once // that there is no room
}

// Check refuses a write that no run could take.
func (w *Write) Check() error {
	switch m := w.Memory; {
	case w.V < 1 || w.V > schemas.Version:
		return fmt.Errorf(`the write has "v": %d, and this coordinator reads 1 to %d`, w.V, schemas.Version)
	case max(len(w.Holder), len(w.Worker)) > schemas.MaxNameLength:
		return fmt.Errorf("a holder or a worker has at most %d bytes", schemas.MaxNameLength)
	case w.Op == protocol.OpPut:
		return store.CheckUpload(w.ID, w.Part, w.Bytes)
	case slices.Contains([]protocol.Op{protocol.OpResult, protocol.OpClaim, protocol.OpAlive, protocol.OpRelease, protocol.OpGet}, w.Op):
		return nil
	case w.Op != protocol.OpRecall && w.Op != protocol.OpRemember:
		return fmt.Errorf("there is no op %q", codec.Cut(string(w.Op), 40))
	case m == nil || m.Namespace == "":
		return fmt.Errorf(`a %s needs "memory", with a "namespace"`, w.Op)
	case w.Op == protocol.OpRecall && (m.Last < 1 || m.Last > schemas.MaxMemoryEntries):
		return fmt.Errorf(`"last" is %d: it must be from 1 to %d`, m.Last, schemas.MaxMemoryEntries)
	case max(len(m.Input), len(m.Output), len(m.Tools)) > schemas.MaxMemoryBytes:
		return fmt.Errorf("an input or output to remember is larger than the limit of %d KiB", schemas.MaxMemoryBytes>>10)
	case len(m.Files) > protocol.MaxSummaryBytes:
		return fmt.Errorf(`"files" has at most %d KiB`, protocol.MaxSummaryBytes>>10)
	case len(m.Summary) > protocol.MaxSummaryBytes || len(m.Through) > schemas.MaxNameLength || (m.Summary == "") != (m.Through == ""):
		return fmt.Errorf(`a "summary" has at most %d KiB, and comes with "through", the key of an entry`, protocol.MaxSummaryBytes>>10)
	}
	return nil
}

// Answered gets the reply to a write. With a refusal, the write is one to keep among the refused messages.
type Answered func(reply protocol.Reply, refusal error)

// Write takes a write that has passed its check. It does not block, since writes are many, and a worker's must
// keep their order. The answer follows any commit; if the term ends first, there is none.
func (s *Service) Write(l *Leader, w *Write, answer Answered) {
	ticket, ok := l.Admission.Admit("", w.Size)
	if !ok {
		answer(later(250*time.Millisecond), nil)
		return
	}
	write := reducer.Write{Agent: w.Agent, Write: &w.Write}
	l.Admission.Calls.Hear(w.Run, write)
	send := func(run string, in engine.Input, done func(engine.Verdict)) {
		l.Runs.Post(run, runs.Mail{Input: in, Done: done, Stalled: func(cause error, dropped bool) {
			if dropped {
				ticket.Release()
			}
			w.told.Do(func() { answer(Stalled(cause), nil) })
		}})
	}
	engine.Deliver(send, w.Run, engine.Input{Message: write}, func(verdict engine.Verdict) {
		if verdict.Outcome == reducer.Taken && (verdict.Summon != nil || w.Op == protocol.OpPut || w.Op == protocol.OpGet) {
			granted := verdict // or every verdict would be put on the heap
			l.Term.Go(func() {
				defer ticket.Release()
				answer(s.use(l, w, &granted), nil)
			})
			return
		}
		ticket.Release()
		answer(replyTo(w, verdict))
	})
}

func replyTo(w *Write, verdict engine.Verdict) (_ protocol.Reply, refusal error) {
	switch verdict.Outcome {
	case reducer.Foreign:
		return Invalid(verdict.Reason), verdict.Reason
	case reducer.Held:
		return protocol.Reply{Verdict: protocol.VerdictTaken, RetryMS: int(verdict.RetryIn.Milliseconds())}, nil
	case reducer.Later:
		if verdict.Alone {
			return protocol.Reply{Verdict: protocol.VerdictClear}, nil
		}
		return later(verdict.RetryIn), nil
	case reducer.Refused: // the run cannot be moved for now; the worker keeps what it has
		return later(5 * time.Second), nil
	case reducer.Taken:
		if w.Op != protocol.OpResult {
			return protocol.Reply{Verdict: protocol.VerdictGo, Alone: verdict.Alone}, nil
		}
	}
	return protocol.Reply{Verdict: protocol.VerdictDone}, nil
}

// use serves a write that uses the store. The record says whose values and thread those are, so a worker reaches no others.
func (s *Service) use(l *Leader, w *Write, verdict *engine.Verdict) protocol.Reply {
	tasks := l.Term.Group
	reply := protocol.Reply{Verdict: protocol.VerdictGo}
	var err error
	switch m, call := w.Memory, verdict.Summon; w.Op {
	case protocol.OpPut:
		err = l.Log.Upload(verdict.Tree, w.ID, w.Part, w.Bytes)
	case protocol.OpGet:
		reply.Bytes, err = s.partFor(tasks, w, verdict.Tree)
	case protocol.OpRecall:
		memory := s.Store.WithEarlier(l.Log.Thread(verdict.Tree, call, m.Namespace), call, m.Namespace)
		reply.Entries, reply.More, err = store.Recall(tasks, memory, m, call.Key)
	default:
		err = l.Log.Thread(verdict.Tree, call, m.Namespace).Remember(tasks, m.Entry(call.Key))
	}
	switch {
	case err == nil:
		return reply
	case errors.Is(err, store.ErrPartDiffers), errors.Is(err, streams.ErrIncompatible), w.Op == protocol.OpGet && errors.Is(err, schemas.ErrNoValue):
		return Invalid(err)
	}
	tasks.Setback(fmt.Errorf("run %s: %w", w.Run, err), "a worker's "+string(w.Op))
	if errors.Is(err, streams.ErrFull) {
		return Stalled(err)
	}
	return later(250 * time.Millisecond)
}

// Stalled is the reply to a write for which there is no room.
func Stalled(cause error) protocol.Reply {
	reply := later(2 * time.Second)
	reply.Reason = cause.Error()
	return reply
}

// Invalid is the reply to a write that is wrong.
func Invalid(cause error) protocol.Reply {
	return protocol.Reply{Verdict: protocol.VerdictInvalid, Reason: codec.Cut(cause.Error(), schemas.MaxErrorBytes)}
}

func later(d time.Duration) protocol.Reply {
	return protocol.Reply{Verdict: protocol.VerdictLater, RetryMS: int(d.Milliseconds()) + 1}
}
