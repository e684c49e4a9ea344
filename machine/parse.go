package machine

import (
	"bytes"
	"fmt"
	"path/filepath"
	"reflect"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// File is the text of a definition file. Name appears in findings, and its folder is where the file's commands run.
type File struct {
	Name string
	Data []byte
	// Origin is for a machine that a program has written. It gives the line of that program which declares an
	// entry of "context" or "states", or with two empty strings the machine. Findings are reported there.
	Origin func(section, entry string) (file string, line int)
}

// Parse checks and compiles files that share one set of names.
func Parse(files ...File) (*Set, Findings) {
	l := &loader{}
	return l.load(files)
}

// Compile checks and compiles one stored source. It refuses a source that is in a newer language,
// or holds more than the mesh may carry.
func Compile(src schemas.Source) (*Callee, error) {
	if src.Language < 1 || src.Language > schemas.Language {
		return nil, fmt.Errorf("%s is in version %d of the definition language, and this program reads version %d: use the same release of Stagebell everywhere",
			src.Name, src.Language, schemas.Language)
	}
	l := &loader{stored: true}
	set, findings := l.load([]File{{Name: src.Name, Data: []byte(src.Text)}})
	if err := findings.Err(); err != nil {
		return nil, err
	}
	if len(set.Callees) != 1 || set.Callees[0].Name != src.Name {
		return nil, fmt.Errorf("the source of %s must define that name and no other", src.Name)
	}
	if u := l.units[0]; u.agent != nil && (u.Ignored || !reflect.DeepEqual(*u.agent, storedAgent(src.Name, u.agent))) {
		return nil, fmt.Errorf("the source of %s holds what only its workers may have: apply it without prompts, commands, addresses and keys", src.Name)
	}
	return set.Callees[0], nil
}

// loader turns files into a set.
type loader struct {
	stored bool // agents come without what their workers need
	units  []*unit
	byName map[string]*unit
}

// unit is one definition on its way to a callee. It has either fsm or agent.
type unit struct {
	*document
	callee *Callee
	at     *string // its name as written
	fsm    *spec.FSM
	agent  *schemas.Agent
	uses   []use

	toolReads []fieldsRead
	known     []compiled.Tool // what the mesh knows of its tools
}

// use is a place where a definition names another.
type use struct {
	name string
	at   any
}

func (l *loader) load(files []File) (*Set, Findings) {
	l.byName = map[string]*unit{}
	decoded := l.read(files)

	// A machine's states are checked against the fields of the machines that it calls.
	var compilers []*compiler
	for _, u := range l.units {
		if u.fsm != nil {
			compilers = append(compilers, l.declareMachine(u))
		} else {
			l.agent(u)
		}
	}
	for _, c := range compilers {
		c.compile()
	}
	l.checkPrices()
	l.checkUses()
	l.checkRoots()
	l.checkTools()
	l.checkTriggers()

	if findings := collect(decoded); findings.Err() != nil {
		return &Set{}, findings
	}
	set := l.set()
	findings := collect(decoded)
	if findings.Err() != nil {
		return &Set{}, findings
	}
	return set, findings
}

// read decodes the files, and declares the names in them.
func (l *loader) read(files []File) []*document {
	var decoded, empty []*document
	seen := map[string][]byte{}
	for _, file := range files {
		if data, twice := seen[file.Name]; twice && bytes.Equal(data, file.Data) {
			continue
		}
		seen[file.Name] = file.Data
		read, definitions := decode.Read[spec.Definition](file.Name, file.Data)
		f := &document{File: read, stored: l.stored, origin: file.Origin}
		decoded = append(decoded, f)
		before := len(l.units)
		for _, d := range definitions {
			l.declare(f, d)
		}
		if len(l.units) == before && len(f.Problems) == 0 {
			empty = append(empty, f)
		}
	}
	for _, f := range empty {
		report := f.Warnf
		if len(empty) == len(decoded) {
			report = f.Errorf
		}
		report(nil, "the file defines nothing: give it an fsm, a list of agents, or both")
	}
	return decoded
}

func (l *loader) declare(f *document, d *spec.Definition) {
	machineFirst := f.Position(&d.FSM).Compare(f.Position(&d.Agents)) < 0
	if !machineFirst {
		l.declareAgents(f, d.Agents)
	}
	if d.FSM != nil && !f.Bad(&d.FSM) {
		f.machine = d.FSM
		u := &unit{document: f, at: &d.FSM.Name, fsm: d.FSM}
		u.check(u.at, naming.CheckCallee("machine name", d.FSM.Name))
		l.add(u, d.FSM.Name)
	}
	if machineFirst {
		l.declareAgents(f, d.Agents)
	}
}

func (l *loader) add(u *unit, name string) {
	u.callee = &Callee{Name: name}
	l.units = append(l.units, u)
	if first := l.byName[name]; first != nil {
		place := first.placeOf(first.at)
		u.Errorf(u.at, "%q is defined twice, first at %s:%d: machines and agents share one set of names, so rename or remove one",
			name, place.File, place.Line)
	} else if name != "" {
		l.byName[name] = u
	}
}

// check reports err, if there is one, and returns whether all is well.
func (u *unit) check(at any, err error) bool {
	if err != nil {
		u.Errorf(at, "%v", err)
	}
	return err == nil
}

// need reports a key that is missing from a mapping, unless a misspelt one may have been meant for it.
func (u *unit) need(mapping, key any, format string, args ...any) {
	if !u.Partial(mapping) && !u.Bad(key) {
		u.Errorf(mapping, format, args...)
	}
}

func (l *loader) set() *Set {
	set := &Set{Descriptions: map[string]string{}, byName: map[string]*Callee{}}
	for _, u := range l.units {
		u.addTo(set, u.callee, u.agent)
		if u.agent != nil && ledByModel(u.agent) && !l.stored {
			u.addTo(set, &Callee{Name: u.callee.Name + spec.ModelSuffix, Tools: u.known}, l.modelOf(u))
		}
	}
	return set
}

// addTo adds the unit's machine or, if there is an entry, that.
func (u *unit) addTo(set *Set, callee *Callee, entry *schemas.Agent) {
	name, stored := callee.Name, spec.Definition{FSM: u.fsm}
	if callee != u.callee {
		stored.Agents = []schemas.Agent{{ID: name, Type: schemas.AgentReact, Tools: storedTools(entry.Tools)}}
	} else if entry != nil {
		stored.Agents = []schemas.Agent{storedAgent(name, entry)}
		set.Descriptions[name] = entry.Description
	}
	text, err := stored.Canonical()
	if u.check(u.at, err) && len(text) > schemas.MaxDefinitionBytes {
		u.Errorf(u.at, "as it is stored, %s is larger than the limit of %d MiB: split it", name, schemas.MaxDefinitionBytes>>20)
	}
	set.Callees = append(set.Callees, callee)
	set.Sources = append(set.Sources, schemas.Source{Name: name, Language: schemas.Language, Text: string(text)})
	set.byName[name] = callee
	if callee.Machine == nil && entry.Type != schemas.AgentExternal {
		served := *entry
		served.ID, served.Dir = name, absolute(filepath.Dir(u.Name))
		set.Agents = append(set.Agents, served)
		if !u.stored {
			set.Sources[len(set.Sources)-1].Entry = spec.EntryHash(served)
		}
	}
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// count is how many of the values were written.
func (u *unit) count(values ...any) int {
	n := 0
	for _, at := range values {
		if u.Has(at) {
			n++
		}
	}
	return n
}
