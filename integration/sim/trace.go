package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/schemas"
)

// trace is all that a schedule has seen. It is put into words only if somebody is to read it.
type trace struct {
	began time.Time
	lines []line
	// about is the run that is being checked, if one is.
	about string
	roots map[string]string // of the runs that are children
}

type line struct {
	at     time.Duration
	run    string // or "", if it may concern any
	format string
	args   []any
}

// logf keeps its arguments, which must not change.
func (m *mesh) logf(run, format string, args ...any) {
	m.trace.lines = append(m.trace.lines, line{time.Since(m.trace.began), run, format, args})
}

func (t *trace) root(run string) string {
	if root := t.roots[run]; root != "" {
		return root
	}
	return run
}

// text leaves out other trees than that of a run, unless the run is "".
func (t *trace) text(run string) string {
	var text strings.Builder
	for _, l := range t.lines {
		if run == "" || l.run == "" || t.root(l.run) == t.root(run) {
			fmt.Fprintf(&text, "%9.4f  %s\n", l.at.Seconds(), fmt.Sprintf(l.format, l.args...))
		}
	}
	return text.String()
}

// short cuts a child's id, which is a hash.
func short(run string) string {
	if len(run) > 12 && !strings.Contains(run, "-") {
		return run[:5]
	}
	return run
}

func number(token string) string { return token[strings.LastIndexByte(token, '-')+1:] }

func (m *mesh) logRevision(n *inmemory.Note, record *stored.Record, events []schemas.Event) {
	if record.Parent != nil {
		m.trace.roots[record.ID] = record.Parent.Root
	}
	m.logf(record.ID, "%s commits %d: %s of %s%s", n.Conn.Name, n.Seq, short(record.ID), record.Machine, story{record, events})
}

// story puts a revision into words.
type story struct {
	record *stored.Record
	events []schemas.Event
}

func (s story) String() (text string) {
	var state flow
	state.add(true, ", %s", s.record.Status)
	state.add(s.record.Fate != "", "fate %s", s.record.Fate)
	state.add(s.record.Ending != "" && !s.record.Status.Ended(), "ending as %s", s.record.Ending)
	state.add(s.record.Key != nil, "%s", [...]string{"outside", "in line", "holds", "lent", "returned"}[standOf(s.record)])
	state.add(s.record.Purging, "purging")
	state.add(s.record.Catalog > 1, "on the second definitions")
	state.add(!s.record.Usage.IsZero(), "%d tokens", s.record.Usage.Tokens())
	text = state.items()
	for _, e := range s.events {
		f := flow{string(e.Type)}
		f.add(e.Type == schemas.EventEntered, "%s by edge %d", e.State, e.Edge)
		f.add(e.Agent != "", "%s #%s", e.Agent, number(e.Call))
		if e.Index != nil {
			f.add(true, "index %d", *e.Index)
		}
		if e.Trace != nil {
			f.add(true, "from %s", e.Trace.Version)
		}
		f.add(e.ChildRun != "", "run %s", short(e.ChildRun))
		f.add(e.Undoes != "", "undoes %s", e.Undoes)
		f.add(e.Fields != nil, "%v", e.Fields)
		f.add(e.Request != "", "request %s", e.Request)
		f.add(e.Reason != "", "%.120s", e.Reason)
		f.add(e.Error != nil, "%.120v", e.Error)
		text += "\n                 " + f.items()
	}
	return text
}
