package form

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/gateway/internal/inert"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/schemas"
)

const (
	fieldPrefix = "field." // of a control's name, so that no field is taken for one of the form's own
	lineBytes   = 80       // the longest text that passes for a line

	// How the lines of a list are read. Each is also the name of the hidden control that says so.
	textItems = "lines"
	jsonItems = "values"
)

// Input is the control for one field.
type Input struct {
	Name        string
	Title       string        // stands for Name, if that is not for people
	Question    inert.Reading // what the run asks
	Description string
	Type        schemas.Type
	Choices     []string // of an enum or a bool, or for the items of a list
	Items       string   // textItems or jsonItems, if a list has a line for each
	Prose       bool     // a string is likely to have several lines
	Short       bool     // its schema says that a string is one line
	Required    bool
	Blank       string // what becomes of a blank, if that is more than being left out
	Kept        string // the value that a blank keeps, if it fits on the line

	Typed string
	Lost  string // the name of a file that was chosen, and has to be chosen again
	Fault string
	Focus bool

	field schemas.Field // unless it is one of an approval
}

// outline is as much of a JSON Schema as decides on a control.
type outline struct {
	Type        any
	Description string
	Properties  map[string]outline
	Enum        []any
	Format      string
	MaxLength   int
	Items       *outline
}

func outlineOf(schema string) (o outline) {
	_ = json.Unmarshal([]byte(schema), &o) // what it lacks, or has in another form, decides nothing
	return o
}

// NewInput chooses the control by the field's type and schema.
func NewInput(f schemas.Field, required bool) Input {
	in := Input{Name: f.Name, Description: f.Description, Type: f.Type, Choices: f.Values, Required: required, field: f}
	schema := outlineOf(f.Schema)
	switch items := cmp.Or(schema.Items, new(outline)); {
	case f.Type == schemas.TypeBool:
		in.Choices = []string{"yes", "no"}
	case f.Type == schemas.TypeString:
		in.Choices, in.Prose = schema.words(), schema.MaxLength > 4*lineBytes
		in.Short = schema.Format != "" || schema.MaxLength > 0 && schema.MaxLength <= lineBytes
	case f.Type != schemas.TypeList:
	case items.Type == nil || items.Type == "string":
		in.Items, in.Choices = textItems, items.words()
	default:
		in.Items = jsonItems
	}
	return in
}

// words returns the schema's enum, if each value in it is a plain line of text.
func (o *outline) words() (words []string) {
	for _, v := range o.Enum {
		word, _ := v.(string)
		if word == "" || word != strings.TrimSpace(word) || strings.ContainsAny(word, "[\r\n") {
			return nil
		}
		words = append(words, word)
	}
	return words
}

// Suit fits the control to a value that the field has.
func (in *Input) Suit(present any) {
	switch present := present.(type) {
	case string:
		in.Prose = len(present) > lineBytes || strings.Contains(present, "\n")
	case []any:
		if in.Items == textItems && slices.ContainsFunc(present, func(item any) bool { _, isText := item.(string); return !isText }) {
			in.Items = jsonItems
		}
	}
}

// check applies the mesh's rules, for a form that does not get that far. A list's or a map's schema is for the whole, which only the mesh has.
func (in Input) check(text string) error {
	if in.field.Name == "" {
		return nil
	}
	value, err := fieldtype.Read(in.field, text)
	if value == nil || in.field.Schema == "" || fieldtype.Collects(in.Type) {
		return err
	}
	validate, err := compiled.Validator(in.Name, in.field.Schema)
	if err != nil {
		return err
	}
	return validate(value)
}

// Key is the control's name.
func (in Input) Key() string { return fieldPrefix + in.Name }

// Line reports whether the control is one line, in which Enter sends the form.
func (in Input) Line() bool {
	return !strings.Contains(in.Typed, "\n") && (in.Type == schemas.TypeInt || in.Type == schemas.TypeNumber || in.Type == schemas.TypeString && !in.Prose)
}

// Rows lets all the text be seen at once, in a browser that does not size a control by its content.
func (in Input) Rows() int { return max(2, strings.Count(in.Typed, "\n")+1+len(in.Typed)/lineBytes) }

// Chosen reports whether a choice is among what was sent.
func (in Input) Chosen(choice string) bool {
	return choice == in.Typed || in.Items != "" && slices.Contains(strings.Split(in.Typed, "\n"), choice)
}

// Hint says how to write a value, where the control does not, and whether one is needed.
func (in Input) Hint() string {
	how := map[schemas.Type]string{
		schemas.TypeInt: "a whole number", schemas.TypeNumber: "a number", schemas.TypeMap: "a JSON object", schemas.TypeJSON: "JSON",
	}[in.Type]
	if in.Choices == nil {
		how = cmp.Or(how, map[string]string{textItems: "one item a line", jsonItems: "one JSON value a line"}[in.Items])
	}
	need := cmp.Or(in.Blank, "optional")
	switch {
	case in.Required || in.Title != "":
		return how
	case how == "":
		return need
	}
	return how + ", " + need
}
