package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stagebell/stagebell/schemas"
)

// maxDepth leaves room for the deepest agent with the deepest value in it.
const maxDepth = 2*schemas.MaxNesting + schemas.MaxValueDepth + 32

// Read decodes every document of a file that is not empty.
func Read[T any](name string, data []byte) (*File, []*T) {
	f := &File{Name: name, places: map[any]*place{}}
	if len(data) > schemas.MaxDefinitionBytes {
		f.report(Position{1, 1}, false, "the file is larger than the limit of %d MiB: split it", schemas.MaxDefinitionBytes>>20)
		return f, nil
	}
	f.data = forParser(data)
	var documents []*T
	parser := yaml.NewDecoder(bytes.NewReader(f.data))
	for room := schemas.MaxDefinitionBytes; ; {
		var document yaml.Node
		if err := parser.Decode(&document); err != nil {
			if !errors.Is(err, io.EOF) {
				f.syntax(err)
			}
			return f, documents
		}
		root := document.Content[0]
		if !f.fits(root, &room, 0) {
			return f, documents
		}
		into := new(T)
		f.decode(entry{value: root}, reflect.ValueOf(into).Elem(), rules{name: "a document", root: true})
		documents = append(documents, into)
	}
}

// forParser gives UTF-8 with no byte order mark, so that a position can be found in it. It also respells the two
// forms of YAML 1.2 that the parser refuses: its version directive, and the surrogate pairs of a file that is JSON.
func forParser(data []byte) []byte {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what is not text is left to the parser
	if json.Valid(data) {
		return joinSurrogates(data)
	}
	data = bytes.ReplaceAll(append([]byte("\n"), data...), []byte("\n%YAML 1.2"), []byte("\n%YAML 1.1"))
	return data[1:]
}

// joinSurrogates puts the character in place of each pair of escapes such as \ud83d\ude00, in valid JSON.
func joinSurrogates(data []byte) (joined []byte) {
	const pairBytes = len(`\ud83d\ude00`)
	for {
		i := bytes.IndexByte(data, '\\')
		if i < 0 {
			return append(joined, data...)
		}
		var high, low rune
		_, _ = fmt.Sscanf(string(data[i:min(i+pairBytes, len(data))]), `\u%4x\u%4x`, &high, &low) // another escape leaves zeros
		if c := utf16.DecodeRune(high, low); c != utf8.RuneError {
			joined, data = utf8.AppendRune(append(joined, data[:i]...), c), data[i+pairBytes:]
		} else {
			joined, data = append(joined, data[:i+2]...), data[i+2:]
		}
	}
}

// fits follows aliases as decoding will, and gives up as soon as the text that they stand for is
// past the limit. An alias inside its own anchor ends at the limit on depth.
func (f *File) fits(n *yaml.Node, room *int, depth int) bool {
	if n.Kind == yaml.ScalarNode {
		*room -= len(n.Value)
	}
	*room--
	switch {
	case *room < 0:
		f.report(positionOf(n), false, "with its aliases written out, the file is larger than the limit of %d MiB", schemas.MaxDefinitionBytes>>20)
		return false
	case depth > maxDepth:
		f.report(positionOf(n), false, "this is nested too deeply, or is an alias inside its own anchor (the limit is %d levels of agents, and %d of a value)",
			schemas.MaxNesting, schemas.MaxValueDepth)
		return false
	}
	for _, child := range target(n).Content {
		if child.Kind == yaml.AliasNode && child.Alias.Kind == yaml.ScalarNode {
			*room -= len(child.Alias.Value)
		}
		if !f.fits(child, room, depth+1) {
			return false
		}
	}
	return true
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

const (
	quoteTemplate = `YAML reads an unquoted {{ }} as a mapping: quote the whole text, as in "{{ input }}"`
	quoteNot      = `YAML reads text that starts with ! as a tag: quote it, as in "!context.ready"`
)

// The usual causes of a syntax error, as they look on its line once quoted text is taken out.
var (
	quoted = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	causes = []struct {
		looks  *regexp.Regexp
		advice string
	}{
		{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
		{regexp.MustCompile("^```"), "remove the Markdown fence around the definition"},
		{regexp.MustCompile(`\x{a0}`), "this line has a no-break space: type a plain one"},
		{regexp.MustCompile(`\{\{`), quoteTemplate},
		{regexp.MustCompile(`\$\{`), `inside [ ] or { }, quote text that holds a variable, as in "${NAME}"`},
		{regexp.MustCompile(`[-:\[,] *![^=]`), quoteNot},
		{regexp.MustCompile(`^[^{]*: .*: `), `quote text that holds ": "`},
	}
)

func (f *File) syntax(err error) {
	at, message := Position{1, 1}, err.Error()
	advice := "check the indentation, brackets and quotes here"
	var load *yaml.LoadError
	if errors.As(err, &load) {
		at, message = Position{max(load.Mark.Line, 1), max(load.Mark.Column, 1)}, load.Message
		if load.Stage == yaml.ReaderStage {
			before := f.data[:min(load.Mark.Index, len(f.data))]
			at = Position{1 + bytes.Count(before, []byte("\n")), len(before) - bytes.LastIndexByte(before, '\n')}
			f.report(at, false, "this is not YAML text (%s): save the file as UTF-8, without control characters", message)
			return
		}
		if load.Stage == yaml.ComposerStage {
			advice = "an alias needs its anchor earlier in the same document; quote text that starts with *"
		} else if load.ContextMark.Line > 0 && load.ContextMark.Line != at.Line {
			advice += ", and from line " + schemas.JSON(load.ContextMark.Line)
		}
	}
	line := quoted.ReplaceAll(f.line(at.Line), []byte("q"))
	if at.Line > 1 && bytes.Contains(f.line(at.Line-1), []byte(":\u00a0")) {
		at, line = Position{at.Line - 1, 1}, f.line(at.Line-1) // the parser notices a line late
	}
	for _, cause := range causes {
		if cause.looks.Match(line) {
			advice = cause.advice
			break
		}
	}
	f.report(at, false, "this is not valid YAML (%s): %s", message, advice)
}
