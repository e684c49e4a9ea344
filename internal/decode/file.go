// Package decode reads YAML into the structs of a definition or a test file, and remembers where each
// value stood. A value is named by its address, so a later check can report at &edge.ToState.
package decode

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/schemas"
)

// Position is a place in a file. Both numbers count from 1.
type Position struct{ Line, Column int }

// Compare orders positions as they stand in a file.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column))
}

// Problem is something that is wrong in a file.
type Problem struct {
	Position
	Warning bool
	Message string
}

// File is a decoded file, and the problems that have been found in it so far.
type File struct {
	Name     string
	Problems []Problem
	Ignored  bool // some key was passed over, since it has no meaning beside its type

	data        []byte
	lines       [][]byte
	places      map[any]*place
	losses      int // how many values and keys could not be read
	suggestions int
}

type place struct {
	key, value *yaml.Node // a list item has no key, and a missing value neither
	bad        bool
	partial    bool
	damaged    bool
}

func (f *File) place(at any) place {
	if p := f.places[at]; p != nil {
		return *p
	}
	return place{}
}

// Has reports whether the value was written, be it rightly or not.
func (f *File) Has(at any) bool { return f.place(at).value != nil }

// Bad reports whether the value is wrong or missing, and a problem says so already.
func (f *File) Bad(at any) bool { return f.place(at).bad }

// Partial reports whether the value is bad, or a mapping of which some key had to be left out.
func (f *File) Partial(at any) bool { return f.Bad(at) || f.place(at).partial }

// Damaged reports whether anything in the value, at any depth, is bad or was left out.
func (f *File) Damaged(at any) bool { return f.Bad(at) || f.place(at).damaged }

// Written returns a scalar that is not null as it was written, whatever type YAML gives it.
func (f *File) Written(at *any) (string, bool) {
	if *at == nil {
		return "", false
	}
	return f.Scalar(at)
}

// Scalar returns the text of the scalar at an address of any type.
func (f *File) Scalar(at any) (string, bool) {
	n := f.place(at).value
	if n == nil || target(n).Kind != yaml.ScalarNode {
		return "", false
	}
	return target(n).Value, true
}

// AsTyped reports whether a field of this type takes a scalar as [File.Written] gives it.
func AsTyped(t schemas.Type) bool {
	return t == schemas.TypeString || t == schemas.TypeEnum || t == schemas.TypeBlob
}

// Key stands for the key of the value at an address, wherever an address is taken for its position.
type Key struct{ Of any }

// Within stands for a byte of the text at an address, in the same way.
type Within struct {
	Of     any
	Offset int
}

// Member stands for the address of a value in the map at an address.
type Member struct {
	Of   any
	Name string
}

// Position returns where a value stands. For a list or mapping that is where its key does.
func (f *File) Position(at any) Position {
	p, position := f.place(address(at)), Position{1, 1}
	_, wantKey := at.(Key)
	switch {
	case p.key != nil && (wantKey || p.value.Kind != yaml.ScalarNode):
		position = positionOf(p.key)
	case p.value != nil:
		position = positionOf(p.value)
		if within, ok := at.(Within); ok {
			position = f.within(p.value, within.Offset)
		}
	}
	return position
}

func address(at any) any {
	switch at := at.(type) {
	case Key:
		return at.Of
	case Within:
		return at.Of
	}
	return at
}

func positionOf(n *yaml.Node) Position { return Position{n.Line, n.Column} }

// within finds a byte of a scalar in the file. Where escapes or folding hide it, it gives the scalar's start.
func (f *File) within(n *yaml.Node, offset int) Position {
	before := n.Value[:min(max(offset, 0), len(n.Value))]
	if n.Style&yaml.LiteralStyle != 0 {
		start := strings.LastIndexByte(before, '\n') + 1
		text, _, _ := strings.Cut(n.Value[start:], "\n")
		line := n.Line + 1 + strings.Count(before, "\n")
		if written := f.line(line); bytes.HasSuffix(written, []byte(text)) {
			return Position{line, len(written) - len(text) + 1 + utf8.RuneCountInString(before[start:])}
		}
	}
	column := n.Column
	if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		column++
	}
	if written := f.line(n.Line); column <= len(written) && bytes.HasPrefix(written[column-1:], []byte(before)) {
		return Position{n.Line, column + utf8.RuneCountInString(before)}
	}
	return positionOf(n)
}

func (f *File) line(number int) []byte {
	if f.lines == nil {
		f.lines = bytes.Split(f.data, []byte("\n"))
	}
	if number < 1 || number > len(f.lines) {
		return nil
	}
	return bytes.TrimSuffix(f.lines[number-1], []byte("\r"))
}

// Errorf reports an error at a value, unless that value is bad: one mistake gets one report.
func (f *File) Errorf(at any, format string, args ...any) {
	if !f.Bad(address(at)) {
		f.report(f.Position(at), false, format, args...)
	}
}

// Warnf is [File.Errorf] for a warning.
func (f *File) Warnf(at any, format string, args ...any) {
	if !f.Bad(address(at)) {
		f.report(f.Position(at), true, format, args...)
	}
}

func (f *File) report(at Position, warning bool, format string, args ...any) {
	message := strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, codec.Cut(fmt.Sprintf(format, args...), 2000))
	f.Problems = append(f.Problems, Problem{at, warning, message})
}

// Sorted returns the problems by position. One that an alias repeats is there once.
func (f *File) Sorted() (problems []Problem) {
	seen := map[Problem]bool{}
	for _, p := range f.Problems {
		if !seen[p] {
			seen[p], problems = true, append(problems, p)
		}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return a.Compare(b.Position) })
	return problems
}

// Nearest is [expr.Nearest] for the first few hundred slips in a file. Each costs a pass over the
// candidates, of which there may be thousands.
func (f *File) Nearest(name string, candidates []string) string {
	f.suggestions++
	if f.suggestions > 200 || len(name) > 2*schemas.MaxNameLength {
		return ""
	}
	return expr.Nearest(name, candidates)
}

// Advice tells how to mend an unknown name: by the guess if there is one, else by the candidates.
func Advice(guess string, candidates []string) string {
	switch {
	case guess != "":
		return fmt.Sprintf("did you mean %q?", guess)
	case len(candidates) == 0:
		return "none is declared"
	}
	return "use one of " + List(candidates)
}

// List joins names for a message, and leaves out most of a long list.
func List(names []string) string { return codec.Some(names, 24, ", ") }

// Alias gives a part the place of its whole: an embedded struct, or the field that a short form fills.
func (f *File) Alias(part, whole any) { f.places[part] = f.places[whole] }
