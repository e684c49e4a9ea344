package machine

import (
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/spec"
)

// document is a decoded file.
type document struct {
	*decode.File
	stored bool
	// origin is [File.Origin], and machine the one that it is about.
	origin  func(section, entry string) (file string, line int)
	machine *spec.FSM
}

// refuse reports a likely mistake in a definition that could run all the same. A stored one is spared: it may
// be older than the rule, and its runs must go on. Every error that a release adds is reported this way.
func (d *document) refuse(at any, format string, args ...any) {
	if !d.stored {
		d.Errorf(at, format, args...)
	}
}

// placeOf returns where its author wrote a value, as a finding with no message.
func (d *document) placeOf(at any) Finding { return d.place(d.Position(at)) }

func (d *document) place(p decode.Position) Finding {
	if d.origin == nil {
		return Finding{File: d.Name, Line: p.Line, Column: p.Column}
	}
	file, line := d.origin(d.entryAt(p))
	return Finding{File: file, Line: line, Column: 1}
}

// entryAt names the field or state in which a position lies, if it lies in one.
func (d *document) entryAt(p decode.Position) (section, entry string) {
	m := d.machine
	if m == nil {
		return "", ""
	}
	var nearest decode.Position
	consider := func(at any, inSection, name string) {
		if start := d.Position(at); d.Has(at) && start.Compare(p) <= 0 && start.Compare(nearest) > 0 {
			nearest, section, entry = start, inSection, name
		}
	}
	for _, at := range []any{&m.Name, &m.InitialState, &m.Context, &m.Agents, &m.Functions, &m.States, &m.Policy, &m.Schedule, &m.Triggers} {
		consider(at, "", "")
	}
	for i := range m.Context {
		consider(&m.Context[i].Name, "context", m.Context[i].Name)
	}
	for i := range m.States {
		consider(&m.States[i].Name, "states", m.States[i].Name)
	}
	return section, entry
}

func collect(documents []*document) (findings Findings) {
	for _, d := range documents {
		for _, p := range d.Sorted() {
			finding := d.place(p.Position)
			finding.Warning, finding.Message = p.Warning, p.Message
			findings = append(findings, finding)
		}
	}
	return findings
}
