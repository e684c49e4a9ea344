package llm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const previewCharacters = 300

// brief is what the run tells the model, as the input guardrails have left it.
type brief struct {
	text    string
	refusal string // of the last turn
	input   string // for the memory
	files   []model.File
}

func (b brief) digest() string {
	if len(b.files) == 0 {
		return digest(b.text)
	}
	return digest(b.text, b.files)
}

// section is a text from the run, under a heading of ours.
type section struct {
	heading string
	value   any
	preview bool
	// attached means that it tells of a file, and so belongs to the input that is remembered.
	attached bool
}

func (s *session) readBrief() (b brief, err error) {
	sections, err := s.sections()
	if err != nil {
		return b, err
	}
	attached, files, err := s.attachments()
	if err != nil {
		return b, err
	}
	sections, b.files = append(sections, attached...), files
	values := make([]any, len(sections))
	for i := range sections {
		values[i] = sections[i].value
	}
	shown := func(values any) []string {
		texts := make([]string, len(sections))
		for i, v := range values.([]any) {
			texts[i] = codec.Text(v)
			if sections[i].preview {
				texts[i] = preview(texts[i])
			}
		}
		return texts
	}
	guarded, err := s.input.Apply("the input", values, func(v any) string { return strings.Join(shown(v), "\n\n") })
	if err == nil {
		b.refusal, err = s.input.Filter("the input", s.call.Refused)
	}
	if err != nil {
		return b, stageworker.Final(err) // the next attempt would be sent the same
	}
	texts := shown(guarded)
	b.input = texts[0]
	for i, text := range texts {
		texts[i] = sections[i].heading + text
		if sections[i].attached {
			b.input += texts[i]
		}
	}
	b.text = strings.Join(texts, "")
	if texts[0] == "" {
		b.text, b.input = strings.TrimLeft(b.text, "\n"), strings.TrimLeft(b.input, "\n")
	}
	return b, nil
}

// sections starts with the call's input, which is all there is unless the agent may write fields.
func (s *session) sections() ([]section, error) {
	input, err := s.call.Input()
	if errors.Is(err, codec.ErrNotText) {
		err = fmt.Errorf("%w; to send a model an image or a PDF, put it in a blob field, and name that in the state's attach", err)
	}
	if err != nil || len(s.call.Requires) == 0 {
		return []section{{value: input}}, err
	}
	objective, err := s.call.Objective()
	if err != nil {
		return nil, err
	}
	runInput, err := s.call.RunInput()
	if err != nil {
		return nil, err
	}
	sections := []section{{heading: "INPUT\n", value: input}}
	if objective == input {
		sections[0].heading = "OBJECTIVE\n"
	} else if objective != "" {
		sections = append(sections, section{heading: "\n\nOBJECTIVE\n", value: objective})
	}
	if runInput != input && runInput != "" {
		sections = append(sections, section{heading: "\n\nTHE RUN'S INPUT\n", value: runInput})
	}
	heading := "\n\nCONTEXT"
	for _, name := range slices.Sorted(maps.Keys(s.call.Context)) {
		if slices.Contains(s.call.Attach, name) {
			continue
		}
		value, err := s.fieldValue(name, s.previewBytes())
		if err != nil {
			return nil, err
		}
		sections, heading = append(sections, section{heading: heading + "\n" + name + ": ", value: value, preview: true}), ""
	}
	if heading != "" {
		heading += "\n(no field is present yet)"
	}
	heading += "\n\nYOUR FIELDS\nWrite them with " + updateTool + ". They are stored together when you finish."
	if s.call.Turn > 0 {
		heading += " Text in your reply is not stored. You are finished as soon as each has been written, so do any other work first, and give a list whole."
	}
	for _, q := range s.call.Requires {
		sections, heading = append(sections, section{heading: heading + "\n" + describe(q), value: q.Label}), ""
	}
	return sections, nil
}

func describe(q schemas.Requirement) string {
	kind := map[schemas.Type]string{
		schemas.TypeEnum: "one of: " + strings.Join(q.Values, ", "), schemas.TypeBlob: "string", schemas.TypeJSON: "any JSON value",
		schemas.TypeList: "list; a write adds items", schemas.TypeMap: "object; a write merges keys",
	}[q.Type]
	line := fmt.Sprintf("- %s (%s; %s)", q.Name, cmp.Or(kind, string(q.Type)), map[bool]string{true: "required", false: "optional"}[q.Required])
	if q.Schema != "" {
		line += " JSON Schema: " + q.Schema
	}
	if q.Description != "" {
		line += " " + q.Description
	}
	if q.Label != "" { // which follows, once the guardrails have seen it
		line += " "
	}
	return line
}

// previewBytes is how much of a value is read for its preview. Guardrails get far more than is shown, so that they see the
// whole of a match that the cut would split.
func (s *session) previewBytes() int64 {
	if len(s.input) > 0 {
		return 64 << 10
	}
	return 16 * previewCharacters
}

// fieldValue loads a present field. Of a text, a blob or a list it gives only about the first bytes.
func (s *session) fieldValue(name string, bytes int64) (any, error) {
	ref := s.call.Context[name].Ref
	if ref == nil || ref.Format == schemas.FormatPacked {
		value, err := s.field(name)
		return firstItems(value, bytes), err
	}
	content, err := s.call.FieldReader(name)
	if err != nil {
		return nil, err
	}
	head, err := io.ReadAll(io.LimitReader(content, bytes+utf8.UTFMax))
	text := codec.Cut(string(head), int(bytes))
	if !utf8.ValidString(text) {
		text = fmt.Sprintf("(%d bytes that are not text)", ref.Size)
	}
	return text, err
}

func firstItems(value any, bytes int64) any {
	items, _ := value.([]any)
	for i, item := range items {
		bytes -= refs.Size(schemas.Value{Inline: item})
		if bytes < 0 {
			return items[:i+1]
		}
	}
	return value
}

func preview(text string) string {
	characters := 0
	for at := range text {
		characters++
		if characters > previewCharacters {
			return text[:at] + "… (cut; " + readTool + " gives all of it)"
		}
	}
	return text
}

// paragraphs joins the texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// orEmpty stands in for a blank message, which providers refuse.
func orEmpty(text string) string {
	if codec.Blank(text) {
		return "(empty)"
	}
	return text
}
