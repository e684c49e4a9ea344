package graph

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// mostListed is how many of a state's branches, fields or calls, or of an edge's guards, are shown.
const mostListed = 12

func roleOf(s *compiled.State) role {
	switch {
	case s.Kind == compiled.Terminal && s.Fail != nil:
		return roleFail
	case s.Kind == compiled.Terminal:
		return roleEnd
	case slices.ContainsFunc(s.Requires, func(r compiled.Requirement) bool { return r.From != schemas.FromAgent }):
		return roleWait
	case s.Kind != compiled.Decision:
		return roleWork
	case len(s.Transitions) > 0 && !slices.ContainsFunc(s.Transitions, func(e *compiled.Edge) bool { return !e.Timed }):
		return roleWait
	}
	return roleDecision
}

// label collects the lines of a state or an edge.
type label []line

func (l *label) add(t tone, format string, args ...any) {
	*l = append(*l, wrap(t, fmt.Sprintf(format, args...))...)
}

func (l *label) list(n int, item func(i int) string) {
	for i := range min(n, mostListed) {
		l.add(toneText, "%s", item(i))
	}
	if n > mostListed {
		l.add(toneDetail, "and %d more", n-mostListed)
	}
}

// namer says how a state shows a name that it calls.
type namer func(name string) string

// namesIn gives the machine's own functions a "()", and drops the part of their name that only says where they are.
func namesIn(m *machine.Machine, s *compiled.State) namer {
	return func(name string) string {
		if !m.Functions[name] {
			return name
		}
		return strings.TrimPrefix(name, m.Name+"."+s.Name+".") + "()"
	}
}

func describeState(s *compiled.State, show namer) []line {
	var l label
	hook := func(when, function string) {
		if function != "" {
			l.add(toneDetail, "%s: %s", when, show(function))
		}
	}
	l.add(toneName, "%s", s.Name)
	hook("enter", s.Hooks.Enter)
	hook("input", s.Hooks.Input)
	l.work(s, show)
	hook("output", s.Hooks.Output)
	hook("exit", s.Hooks.Exit)
	var limits []string
	if s.Retry != nil && s.Retry.Attempts > 1 {
		limits = append(limits, fmt.Sprintf("%d attempts", s.Retry.Attempts))
	}
	if s.Timeout != nil && *s.Timeout > 0 {
		limits = append(limits, "timeout "+duration(*s.Timeout))
	}
	l.add(toneDetail, "%s", strings.Join(limits, ", "))
	if s.Compensate != nil {
		l.add(toneDetail, "undo: %s", show(s.Compensate.Callee))
	}
	return l
}

func (l *label) work(s *compiled.State, show namer) {
	switch s.Kind {
	case compiled.Requires:
		l.list(len(s.Requires), func(i int) string { return describeRequirement(s.Requires[i]) })
	case compiled.Parallel:
		l.add(toneText, "parallel, join %s", describeJoin(s.Join))
	case compiled.ForEach:
		l.add(toneText, "for each of %s", s.Items)
		l.add(toneDetail, "%d at a time, join %s", s.Concurrency, describeJoin(s.Join))
	case compiled.Loop:
		if s.Until == nil {
			l.add(toneText, "loop ×%d", s.Max)
		} else {
			l.add(toneText, "loop, at most ×%d", s.Max)
			l.add(toneText, "until %s", s.Until)
		}
	case compiled.Terminal:
		if s.Fail == nil {
			l.add(toneDetail, "completes")
		} else {
			l.add(toneDetail, "fails: %s", s.Fail)
		}
	}
	l.list(len(s.Calls), func(i int) string { return describeCall(s.Calls[i], show) })
}

func describeRequirement(r compiled.Requirement) string {
	writer := cmp.Or(r.Agent, spec.DescribeWriter(r.From))
	if !r.Required {
		writer += " (optional)"
	}
	return r.Field.Name + " from " + writer
}

func describeCall(c compiled.Call, show namer) string {
	text := "call " + show(c.Callee)
	if c.Chosen != nil {
		text = "call " + c.Chosen.String() + "\n(" + strings.Join(c.Choices, " or ") + ")"
	}
	if c.Name != "" && c.Name != c.Callee && !strings.HasSuffix(c.Callee, "."+c.Name) {
		text += " as " + c.Name
	}
	if c.Into != nil {
		text += " → " + c.Into.Name
	}
	return text
}

func describeJoin(j compiled.Join) string {
	switch {
	case j.Settled:
		return "settled"
	case j.Need == 0:
		return "all"
	case j.Need == 1:
		return "any"
	}
	return fmt.Sprint(j.Need)
}

// describeEdges labels edges that are tried in turn.
func describeEdges(edges []*compiled.Edge, onError bool, show namer) iter.Seq2[*compiled.Edge, edge] {
	return func(yield func(*compiled.Edge, edge) bool) {
		guarded := false // some earlier edge is
		for _, e := range edges {
			var l label
			why, fallback := causeDone, guarded && len(e.Guards) == 0
			switch {
			case onError && fallback:
				why = causeError
				l.add(toneCause, "on any other error")
			case onError:
				why = causeError
				l.add(toneCause, "on error")
			case e.Timed:
				why = causeTimer
				l.add(toneCause, "after %s", duration(e.After))
			case fallback:
				l.add(toneDetail, "otherwise")
			}
			l.list(len(e.Guards), func(i int) string { return describeGuard(e.Guards, i, show) })
			if e.Priority != 0 && edges[0].Priority != edges[len(edges)-1].Priority {
				l.add(toneDetail, "priority %d", e.Priority)
			}
			guarded = guarded || len(e.Guards) > 0 && !e.Timed
			if !yield(e, edge{cause: why, lines: l}) {
				return
			}
		}
	}
}

func describeGuard(guards []compiled.Guard, i int, show namer) string {
	text := show(guards[i].Function)
	if guards[i].Expr != nil {
		text = strings.TrimSpace(guards[i].Expr.String())
	}
	if len(guards) > 1 && (strings.Contains(text, "||") || strings.Contains(text, "?")) {
		text = "(" + text + ")"
	}
	if i > 0 {
		text = "and " + text
	}
	return text
}

// duration is exact, and as a definition would have it: 1d12h, 1m30s, 250ms.
func duration(d time.Duration) (text string) {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.length {
			text += fmt.Sprintf("%d%s", d/unit.length, unit.name)
			d %= unit.length
		}
	}
	if d > 0 || text == "" {
		text += d.String()
	}
	return text
}
