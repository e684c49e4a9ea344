package batch

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Writer writes results.
type Writer struct {
	out       *bufio.Writer
	separator rune // none for JSON Lines
	columns   int
	fields    []string // that follow the file's columns
	decimal   string
}

// CheckResults refuses a name in Results that can have no column.
func (r *Reading) CheckResults() error {
	var names []string
	for _, field := range r.fields() {
		if field.Type != schemas.TypeBlob {
			names = append(names, field.Name)
		}
	}
	for _, name := range r.Results {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%q is no field of %s that a cell can hold: it has %s", cut(name), r.Callee.Name, cmp.Or(codec.Cut(strings.Join(names, ", "), 500), "none"))
		}
	}
	return nil
}

// NewWriter writes CSV with the file's columns and separator, or else JSON Lines. A separator that is
// not 0 replaces the file's.
func NewWriter(out io.Writer, f *File, format Format, separator rune) *Writer {
	w := &Writer{out: bufio.NewWriter(out), columns: len(f.columns), fields: f.reading.Results, decimal: cmp.Or(f.reading.Decimal, f.decimal, ".")}
	if format != CSV {
		return w
	}
	w.separator = cmp.Or(separator, f.separator, ',')
	var names []string
	for _, c := range f.columns {
		names = append(names, c.name)
	}
	for _, name := range slices.Concat(w.fields, []string{"status", "output", "error", "run"}) {
		for slices.ContainsFunc(names, func(taken string) bool { return fold(taken) == fold(name) }) {
			name = "result_" + name
		}
		names = append(names, name)
	}
	_ = w.record(names) // Flush repeats the error
	return w
}

// Flush passes on what has been written.
func (w *Writer) Flush() error { return w.out.Flush() }

func (w *Writer) write(r *Result) error {
	if w.separator == 0 {
		_, err := w.out.WriteString(schemas.JSON(objectOf(r)) + "\n")
		return err
	}
	cells := make([]string, w.columns, w.columns+len(w.fields)+4)
	for _, c := range r.cells {
		cells[c.column.index] = codec.Text(c.value)
	}
	for _, name := range w.fields {
		cells = append(cells, w.fieldCell(r, name))
	}
	var output, id string
	problem := r.Problem()
	if run := r.Run; run != nil {
		id = run.ID
		switch {
		case run.Status != schemas.StatusCompleted:
		case run.Output != nil:
			output = *run.Output
		case run.OutputBlob != nil:
			problem = fmt.Sprintf("the output is %d bytes that no cell can hold: `stagebell wait %s` prints them", run.OutputBlob.Size, id)
		case len(run.Context) > 0 && len(w.fields) == 0:
			output = schemas.JSON(run.Context)
		}
	}
	return w.record(append(cells, string(r.Status()), output, problem, id))
}

// fieldCell is empty until the run has completed, so that a column's sum has nothing that may yet change.
func (w *Writer) fieldCell(r *Result, name string) string {
	if r.Status() != schemas.StatusCompleted {
		return ""
	}
	value := r.Run.Context[name]
	if _, isFraction := value.(float64); isFraction {
		return strings.Replace(codec.Text(value), ".", w.decimal, 1)
	}
	return codec.Text(value)
}

var (
	formula = regexp.MustCompile(`^(?:[\t\r]|[\s\pZ\pC]*[-=+@＝＋－＠])`)
	signed  = regexp.MustCompile(`^ *[-+]\d[\d.,]*(?:[eE][-+]?\d+)?$`)
)

// record quotes a cell that holds any separator, not only its own: a spreadsheet may split at several,
// and the rest of the cell would be one that was never checked.
func (w *Writer) record(cells []string) error {
	for i, text := range cells {
		text = strings.ToValidUTF8(text, "\ufffd")
		if formula.MatchString(text) && !signed.MatchString(text) {
			text = "'" + text
		}
		if strings.ContainsAny(text, separators+"\"\r\n") || strings.ContainsRune(text, w.separator) {
			text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
		}
		cells[i] = text
	}
	_, err := w.out.WriteString(strings.Join(cells, string(w.separator)) + "\n")
	return err
}

// object is a result in JSON Lines.
type object struct {
	Line       int               `json:"line"`
	Run        string            `json:"run,omitempty"`
	Status     schemas.Status    `json:"status"`
	Output     *string           `json:"output"`
	OutputBlob *schemas.Blob     `json:"outputBlob,omitempty"`
	Error      *schemas.Error    `json:"error,omitempty"`
	Row        map[string]any    `json:"row"`
	Context    schemas.Fields    `json:"context,omitempty"`
	Waiting    []schemas.Waiting `json:"waiting,omitempty"`
	Usage      schemas.Usage     `json:"usage,omitzero"`
}

func objectOf(r *Result) *object {
	o := &object{Line: r.Line, Status: r.Status(), Row: map[string]any{}}
	for _, c := range r.cells {
		o.Row[c.column.key] = c.value
	}
	failure := schemas.Error{Kind: schemas.Kind(o.Status)}
	if run := r.Run; run != nil {
		o.Run, o.Output, o.OutputBlob, o.Context, o.Waiting, o.Usage = run.ID, run.Output, run.OutputBlob, run.Context, run.Waiting, run.Usage
		failure = *cmp.Or(run.Error, &failure)
	}
	failure.Message = r.Problem()
	if o.Status != schemas.StatusCompleted && o.Status != schemas.StatusWaiting {
		o.Error = &failure
	}
	return o
}
