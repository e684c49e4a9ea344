// Package scenario runs *.test.yaml files: scripted agents, people and time against the real reducer,
// with no server, model or waiting.
package scenario

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
)

// Suite is the checked tests of one document, with the definitions that they run.
type Suite struct {
	file  *decode.File
	set   *machine.Set
	root  *compiled.Machine
	tests []Test
}

// Load reads and checks test files and their definitions. A folder stands for the test files in it at any
// depth, and a definition for the test file of the same name. If a finding is an error, there are no suites.
func Load(paths ...string) ([]*Suite, machine.Findings) {
	l := &loader{sets: map[string]*machine.Set{}, reported: map[machine.Finding]bool{}}
	seen := map[string]bool{}
	for _, path := range paths {
		names, err := find(path)
		if err != nil {
			l.report(machine.Finding{File: path, Message: decode.Unreadable(err)})
		}
		for _, name := range names {
			if id := decode.Identity(name); !seen[id] {
				seen[id] = true
				l.read(name)
			}
		}
	}
	if l.findings.Err() != nil {
		return nil, l.findings
	}
	return l.suites, l.findings
}

func find(path string) (names []string, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && decode.KindOf(path) == decode.Definitions:
		ext := filepath.Ext(path)
		twin := strings.TrimSuffix(path, ext) + ".test" + ext
		if _, err := os.Stat(twin); err != nil {
			return nil, errors.New("this is no test file, and there is no " + filepath.Base(twin) + " beside it: name a *.test.yaml, or a folder")
		}
		return []string{twin}, nil
	case !info.IsDir():
		return []string{path}, nil
	}
	// The separator makes the walk follow a link that the user has named.
	top := path + string(filepath.Separator)
	err = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return errors.New(name + ": " + decode.Unreadable(err))
		case entry.IsDir() && name != top && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.IsDir() && decode.KindOf(name) == decode.Tests:
			names = append(names, name)
		}
		return nil
	})
	if err == nil && names == nil {
		err = errors.New("the folder has no tests: they are the *.test.yaml files in it, at any depth")
	}
	return names, err
}

type loader struct {
	suites   []*Suite
	findings machine.Findings
	reported map[machine.Finding]bool
	sets     map[string]*machine.Set // by their paths; nil if they have an error
}

func (l *loader) report(findings ...machine.Finding) {
	for _, f := range findings {
		if !l.reported[f] {
			l.reported[f], l.findings = true, append(l.findings, f)
		}
	}
}

func (l *loader) read(name string) {
	data, err := decode.Bytes(name)
	if err != nil {
		l.report(machine.Finding{File: name, Message: decode.Unreadable(err)})
		return
	}
	f, documents := decode.Read[TestFile](name, data)
	names, tests := map[string]int{}, 0
	for _, d := range documents {
		tests += len(d.Tests)
		if len(d.Tests) == 0 || f.Damaged(&d.Definitions) {
			continue
		}
		s := &Suite{file: f, set: l.definitions(f, d), tests: d.Tests}
		if s.set != nil && s.pick(d) {
			s.check(names)
			l.suites = append(l.suites, s)
		}
	}
	if tests == 0 && len(f.Problems) == 0 {
		f.Errorf(nil, "the file has no tests: list some under the key tests")
	}
	for _, p := range f.Sorted() {
		l.report(machine.Finding{File: name, Line: p.Line, Column: p.Column, Warning: p.Warning, Message: p.Message})
	}
}

func (l *loader) definitions(f *decode.File, d *TestFile) *machine.Set {
	paths := []string{filepath.Dir(f.Name)}
	if len(d.Definitions) > 0 {
		paths = slices.Clone(d.Definitions)
	}
	for i, path := range d.Definitions {
		if !filepath.IsAbs(path) {
			paths[i] = filepath.Join(filepath.Dir(f.Name), path)
		}
		if _, err := os.Stat(paths[i]); err != nil {
			f.Errorf(&d.Definitions[i], "%s: %s", paths[i], decode.Unreadable(err))
			return nil
		}
	}
	key := strings.Join(paths, "\x00")
	if _, loaded := l.sets[key]; !loaded {
		set, findings := machine.Load(paths...)
		l.report(findings...)
		if findings.Err() != nil {
			set = nil
		}
		l.sets[key] = set
	}
	return l.sets[key]
}

// pick finds the machine to run.
func (s *Suite) pick(d *TestFile) bool {
	names := func(callees []*compiled.Callee) (list []string) {
		for _, c := range callees {
			if c.Machine != nil || c.Tools != nil && !strings.HasSuffix(c.Name, spec.ModelSuffix) {
				list = append(list, c.Name)
			}
		}
		return list
	}
	roots := names(s.set.Roots())
	switch {
	case s.file.Has(&d.Machine):
		if !s.known(&d.Machine, "machine", d.Machine, names(s.set.Callees)) {
			return false
		}
	case len(roots) == 0:
		s.file.Errorf(d, "the definitions have no machine or preset to test: list their files under definitions")
		return false
	case len(roots) > 1:
		s.file.Errorf(d, "more than one machine could be meant: add machine: NAME, with one of %s", decode.List(roots))
		return false
	default:
		d.Machine = roots[0]
	}
	s.root = s.set.Callee(d.Machine).Runs(false)
	return true
}
