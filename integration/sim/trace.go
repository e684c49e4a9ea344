package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

func (m *mesh) logf(format string, args ...any) {
	if m.trace != nil {
		fmt.Fprintf(m.trace, "%10.3f  %s\n", (m.now + m.offset).Seconds(), fmt.Sprintf(format, args...))
	}
}

// short cuts a child's id, which is a hash.
func short(run string) string {
	if len(run) > 12 {
		return run[:5]
	}
	return run
}

func number(token string) string { return token[strings.LastIndexByte(token, '-')+1:] }

func (m *mesh) logRevision(letters []letter, refusals []error, changes reducer.Changes) {
	if m.trace == nil {
		return
	}
	for i, item := range letters {
		var f flow
		f.add(item.resend, "to recover")
		f.add(item.confirm, "to confirm")
		f.add(refusals[i] != nil, "refused: %v", refusals[i])
		m.logf("%s <- %s", short(item.run), append(flow{describe(item.message)}, f...).items())
	}
	for _, e := range changes.Events {
		f := flow{string(e.Type)}
		f.add(e.Type == schemas.EventEntered, "%s by edge %d", e.State, e.Edge)
		f.add(e.Agent != "", "%s #%s", e.Agent, number(e.Call))
		if e.Index != nil {
			f.add(true, "index %d", *e.Index)
		}
		f.add(e.ChildRun != "", "run %s", short(e.ChildRun))
		f.add(e.Undoes != "", "undoes %s", e.Undoes)
		f.add(e.Fields != nil, "%v", e.Fields)
		f.add(e.Reason != "", "%s", e.Reason)
		f.add(e.Error != nil, "%v", e.Error)
		m.logf("        %s", f.items())
	}
}

func describe(message reducer.Message) string {
	var f flow
	switch m := message.(type) {
	case reducer.Start:
		f.add(true, "start %s", m.Machine)
		if m.Parent != nil {
			f.add(true, "for #%s of %s", number(m.Parent.Token), short(m.Parent.Run))
		}
		f.add(m.Resume, "to resume")
	case reducer.Cancel:
		if f.add(true, "cancel"); m.Child != nil {
			f.add(true, "for #%s of %s", number(m.Child.Parent.Token), short(m.Child.Parent.Run))
		}
	case reducer.Report:
		f.add(true, "report for #%s: %s", number(m.Token), m.Status)
		f.add(m.Anew, "start anew")
	case reducer.Write:
		f.add(true, "%s %s for %s #%s", m.Holder, map[bool]schemas.Op{true: "result", false: m.Op}[m.Op == schemas.OpResult], m.Agent, number(m.Token))
		f.add(m.Again, "again")
		f.add(m.Error != nil, "%v", m.Error)
		f.add(len(m.Set) > 0, "sets %v", slices.Sorted(maps.Keys(m.Set)))
		f.add(!m.Usage.IsZero(), "%d tokens", m.Usage.Tokens())
	case reducer.Answer:
		f.add(true, "answer %s %v stamped %.3f", m.Request, slices.Sorted(maps.Keys(m.Fields)), m.Stamp.Sub(schemas.TimeOf(epoch)).Seconds())
	case reducer.Fork:
		f.add(true, "fork of %s at %s", short(m.From.ID), m.From.State)
	default:
		f.add(true, "%s", strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", m), "reducer.")))
	}
	return f.items()
}
