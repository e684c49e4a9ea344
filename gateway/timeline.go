package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// The kinds of span, which are also classes in the stylesheet.
const (
	spanState = "state" // a visit
	spanCall  = "call"  // an attempt
	spanNote  = "note"  // a moment
)

// span is one row of a timeline.
type span struct {
	Seq        int
	Kind, Name string
	Child      string // the run that a call started
	Start, End schemas.Time
	Open       bool
	// Earlier means that it began before the events at hand, so that Start is too late.
	Earlier bool
	Tone    schemas.Status
	Details []string
	Error   string
	Undoes  string // the step
	// Left and Width are shares of the whole timeline.
	Left, Width float64
}

func (s *span) Took() time.Duration { return s.End.Sub(s.Start) }

func (s *span) say(when bool, format string, args ...any) {
	if when {
		s.Details = append(s.Details, codec.Abridge(fmt.Sprintf(format, args...), 400))
	}
}

func (s *span) close(at schemas.Time, tone schemas.Status) {
	if s != nil && s.Open {
		s.End, s.Open, s.Tone = at, false, tone
	}
}

// timeline folds events into spans.
type timeline struct {
	spans []*span
	begin schemas.Time
	visit *span
	calls map[string]*span
}

// timelineOf takes any stretch of a history. What is open after it lasts until now.
func timelineOf(events []schemas.Event, now schemas.Time) []*span {
	if len(events) == 0 {
		return nil
	}
	t := timeline{begin: events[0].Time, calls: map[string]*span{}}
	if first := events[0]; first.Seq > 1 && first.Type != schemas.EventEntered {
		t.visit = t.add(first, spanState, first.State)
		t.visit.Seq, t.visit.Earlier = 0, true
	}
	for _, e := range events {
		if e.Call != "" {
			t.call(e)
		} else {
			t.step(e)
		}
	}
	end := t.begin + 1
	for _, s := range t.spans {
		if s.Open {
			s.End = max(now, s.Start)
		}
		end = max(end, s.End)
	}
	for _, s := range t.spans {
		const least = .006 // so that an instant shows
		whole := float64(end - t.begin)
		s.Left, s.Width = min(float64(s.Start-t.begin)/whole, 1-least), max(float64(s.End-s.Start)/whole, least)
	}
	return t.spans
}

func (t *timeline) add(e schemas.Event, kind, name string) *span {
	s := &span{Seq: e.Seq, Kind: kind, Name: name, Start: e.Time, End: e.Time}
	if kind != spanNote {
		s.Open, s.Tone = true, schemas.StatusRunning
	}
	t.spans = append(t.spans, s)
	return s
}

// nameOf calls a call by its item, its branch, its tool or else its agent, and gives what more tells it from others.
func nameOf(e schemas.Event) (name string, details []string) {
	var s span
	name = cmp.Or(e.Item, e.Child, e.Agent)
	s.say(e.Agent != "" && name != e.Agent, "%s", e.Agent)
	if e.Index != nil && (e.Item != "" || *e.Index > 0 && name == e.Agent) {
		s.say(true, "index %d", *e.Index)
	}
	s.say(e.Attempt > 1, "attempt %d", e.Attempt)
	s.say(e.Resumed, "resumed")
	s.say(e.Undoes != "", "undoes %s", e.Undoes)
	return name, s.Details
}

func (t *timeline) call(e schemas.Event) {
	s := t.calls[e.Call]
	if s == nil {
		s = t.add(e, spanCall, "")
		s.Name, s.Details = nameOf(e)
		t.calls[e.Call], s.Child, s.Undoes = s, e.ChildRun, e.Undoes
		s.Earlier = e.Type != schemas.EventDelegate
		if s.Earlier {
			s.Start = t.begin
		}
	}
	switch e.Type {
	case schemas.EventDelegate:
		return
	case schemas.EventLost:
		s.say(true, "its worker was lost")
		return
	case schemas.EventWritten, schemas.EventDecided:
		s.close(e.Time, schemas.StatusCompleted)
	case schemas.EventWaiting:
		s.close(e.Time, schemas.StatusWaiting)
		s.say(true, "suspended")
		s.say(slices.ContainsFunc(e.Fields, isApproval), "asks for approval")
		s.say(slices.ContainsFunc(e.Fields, func(name string) bool { return !isApproval(name) }), "asks a question")
		e.Fields = nil
	case schemas.EventStopped:
		s.close(e.Time, schemas.StatusCancelled)
		s.say(true, "cancelled")
	default:
		s.close(e.Time, schemas.StatusFailed)
	}
	s.describe(e)
}

func (t *timeline) step(e schemas.Event) {
	switch {
	case e.Type == schemas.EventStarted:
	case e.Type == schemas.EventEntered:
		t.visit.close(e.Time, "")
		t.visit = t.add(e, spanState, e.State)
	case e.Type == schemas.EventWaiting && t.visit != nil:
		t.visit.Tone = schemas.StatusWaiting
		t.visit.say(len(e.Fields) > 0, "asks for %s", strings.Join(e.Fields, ", "))
	case e.Type.Ending() && t.visit != nil:
		t.visit.close(e.Time, schemas.Status(e.Type))
		t.visit.say(true, "the run ended as %s", e.Type)
		t.visit.say(e.Held, "it is held")
	default:
		s := t.add(e, spanNote, cmp.Or(e.By, string(e.Type)))
		if e.Index != nil { // a call that could not be made
			s.Name, s.Details = nameOf(e)
		}
		s.describe(e)
		if e.Error != nil || e.Type == schemas.EventRefused {
			s.Tone = schemas.StatusFailed
		}
		if e.Type == schemas.EventRepaired && e.From == "" && (t.visit == nil || !t.visit.Open) { // it goes on without entering
			t.visit = t.add(e, spanState, e.State)
		}
	}
}

func isApproval(field string) bool { return strings.HasPrefix(field, spec.ApprovalPrefix) }

// decide reports whether a value is the answer to an approval. Its verdict comes first, where no cut can reach it.
func (s *span) decide(field string, value any) bool {
	answer, _ := value.(map[string]any)
	verdict := map[string]string{fieldtype.Approve: "approved", fieldtype.Reject: "rejected"}[codec.Text(answer["verdict"])]
	if !isApproval(field) || verdict == "" {
		return false
	}
	s.say(true, "%s %v", verdict, answer["tool"])
	s.say(answer["edited"] == true, "edited")
	s.say(true, "%s", schemas.JSON(answer["arguments"]))
	s.say(answer["reason"] != nil, "reason: %v", answer["reason"])
	return true
}

func (s *span) describe(e schemas.Event) {
	var written []string
	for _, name := range e.Fields {
		if v, shown := e.Values[name]; !shown {
			written = append(written, name)
		} else if !s.decide(name, v) {
			written = append(written, name+" = "+codec.Cut(schemas.JSON(v), 80))
		}
	}
	s.say(len(written) > 0, "wrote %s", strings.Join(written, ", "))
	s.say(e.Who != "", "answered by %s", e.Who)
	s.say(e.User != "", "with the key %s", e.User)
	if e.Holds != nil {
		s.say(true, "gave %t", *e.Holds)
	}
	if e.Trace != nil {
		s.say(len(e.Trace.Fallbacks) > 0, "fell back on %s", strings.Join(e.Trace.Fallbacks, ", "))
		s.say(len(e.Trace.Tools) > 0, "used %s", strings.Join(slices.Compact(slices.Clone(e.Trace.Tools)), ", "))
	}
	if e.Usage != nil {
		s.say(e.Usage.Tokens() > 0, "%s tokens", number(e.Usage.Tokens()))
		s.say(e.Usage.Cost > 0, "cost %s", codec.FormatCost(e.Usage.Cost))
	}
	if e.Error != nil {
		s.Error = e.Error.Message
		s.say(e.Error.Kind != schemas.KindFailed, "%s", e.Error.Kind)
		s.say(e.Error.Code != "", "code %s", e.Error.Code)
	}
	s.say(e.Reason != "", "%s", e.Reason)
	s.say(len(e.Data) > 0, "%s", string(e.Data))
}
