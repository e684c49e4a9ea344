package engine

import (
	"cmp"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// A call that has lost its worker twice may be what kills it. So that it takes no healthy call down with it,
// such suspects begin one at a time, and then twice as many for each that ends well. One that is lost
// again runs only alone, and so only what dies alone reaches [reducer.MaxLosses]. One that has lasted
// for [protocol.AloneLeases] is in nobody's way.
const (
	suspectFrom = 2
	aloneFrom   = 3
)

type suspects struct {
	wards map[string]*ward
	in    map[attempt]*ward
}

// ward holds the suspects that could die together.
type ward struct {
	out     map[attempt]suspect
	width   int
	widened time.Time
}

type suspect struct {
	losses int
	since  time.Time
}

// wardOf is the worker's process or, if it does not say, any of the agent's.
func wardOf(m reducer.Write) string { return cmp.Or(m.Worker, "agent "+m.Agent) }

func (l *Leases) mayBegin(key attempt, name string, losses int, now time.Time) bool {
	w := l.suspects.wards[name]
	if w == nil {
		return true
	}
	others, alone := 0, losses >= aloneFrom
	for other, s := range w.out {
		switch {
		case !l.alive(other, now):
			l.suspects.remove(other, false)
		case other == key:
			return true // the claim was sent twice
		case now.Sub(s.since) < protocol.AloneLeases*l.lease:
			others, alone = others+1, alone || s.losses >= aloneFrom
		}
	}
	switch {
	case others > 0 && alone:
		return false
	case losses < suspectFrom:
		return true
	case others >= w.width && now.Sub(w.widened) > l.lease: // those have lasted long enough to be trusted
		w.widen(now)
	}
	return others < w.width
}

func (w *ward) widen(now time.Time) { w.width, w.widened = min(2*w.width, schemas.MaxConcurrency), now }

func (s *suspects) add(key attempt, name string, losses int, now time.Time) {
	w := s.wards[name]
	if w == nil {
		w = &ward{out: map[attempt]suspect{}, width: 1}
		s.wards[name] = w
	}
	if s.in[key] != w {
		s.remove(key, false)
		w.widened = now
	}
	w.out[key], s.in[key] = suspect{losses, cmp.Or(w.out[key].since, now)}, w
}

// begin is add for a claim, from which a suspect's time is counted.
func (s *suspects) begin(key attempt, name string, losses int, now time.Time) {
	s.add(key, name, losses, now)
	s.in[key].out[key] = suspect{losses, now}
}

func (s *suspects) remove(key attempt, well bool) {
	w := s.in[key]
	if w == nil {
		return
	}
	delete(w.out, key)
	delete(s.in, key)
	if well {
		w.widen(w.widened)
	} else {
		w.width = 1
	}
}
