package world

import (
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

func (w *World) carryOut(id string, ready *engine.Ready) error {
	for _, s := range slices.Concat(ready.Summons, ready.Wanted) {
		if s.Resent && w.queued(id, s.Token) >= 0 {
			continue
		}
		sent := new(schemas.Summon)
		if err := codec.Unpack(codec.Pack(s.Summon), sent); err != nil {
			return err
		}
		w.Summons = append(w.Summons, sent)
	}
	for _, stop := range ready.Stops {
		w.withdraw(id, stop.Call)
	}
	w.Posts = append(w.Posts, ready.Posts...)
	return nil
}

func (w *World) queued(id, token string) int {
	return slices.IndexFunc(w.Summons, func(s *schemas.Summon) bool { return s.Token == token && s.Run == id })
}

func (w *World) withdraw(id, token string) {
	if i := w.queued(id, token); i >= 0 {
		w.Summons = slices.Delete(w.Summons, i, i+1)
	}
}

// Resend carries out all the effects of a run's record again, as a new leader does. A summon that is
// still open is not doubled.
func (w *World) Resend(id string) error {
	inputs := []engine.Input{{Message: reducer.Tick{}, Repeat: true}}
	record, err := w.Record(id)
	if err != nil {
		return err
	}
	for i := 0; record != nil && i < len(record.Calls); i++ {
		inputs = append(inputs, engine.Input{Message: reducer.Tick{}, Summon: engine.Wanted{N: record.Calls[i].N, Resent: true}})
	}
	return w.Step(id, inputs...)[0].Reason
}

// Write sends a worker's write about a summon, open or not, and returns its refusal. The summon leaves
// the queue if the call is over.
func (w *World) Write(s *schemas.Summon, write protocol.Write) error {
	write.V, write.Token = schemas.Version, s.Token
	sent := new(protocol.Write)
	if err := codec.Unpack(codec.Pack(&write), sent); err != nil {
		return err
	}
	refusal := w.Apply(s.Run, reducer.Write{Agent: s.Agent, Write: sent})
	if errors.Is(refusal, reducer.ErrClosed) || refusal == nil && write.Op == protocol.OpResult {
		w.withdraw(s.Run, s.Token)
	}
	return refusal
}

// Deliver applies a post, whether or not it is still in Posts.
func (w *World) Deliver(p reducer.Post) { w.Step(p.Run, engine.Input{Message: p.Message}) }

// Flush delivers posts in order until there are none.
func (w *World) Flush() {
	for len(w.Posts) > 0 {
		p := w.Posts[0]
		w.Posts = w.Posts[1:]
		w.Deliver(p)
	}
}

// Due is the earliest deadline of any run, or 0.
func (w *World) Due() (due schemas.Time) {
	for _, kept := range w.runs {
		due = earlier(due, kept.due)
	}
	return due
}

func earlier(a, b schemas.Time) schemas.Time {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Wake ticks each run that has a deadline by Now, however late that is.
func (w *World) Wake() error {
	for _, id := range w.ids {
		if due := w.runs[id].due; due != 0 && due <= w.Now {
			if err := w.Apply(id, reducer.Tick{Until: w.Now}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Wait lets time pass as on a healthy mesh: posts arrive at once, and each timer fires on time.
func (w *World) Wait(d time.Duration) error {
	end := w.Now.Add(d)
	w.Flush()
	for due := w.Due(); due != 0 && due <= end; due = w.Due() {
		w.Now = max(w.Now, due)
		if err := w.Wake(); err != nil {
			return err
		}
		w.Flush()
	}
	w.Now = end
	return nil
}
