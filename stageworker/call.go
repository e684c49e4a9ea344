package stageworker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// ErrAbsent reports a context field that has no value, or is private.
var ErrAbsent = errors.New("it is absent")

// Call is one attempt at a call. The summon says what it is for: Run, State, Attempt, Key, Thread,
// Requires, Refused and so on. The methods read its values, loading large ones from the mesh when
// asked, and work until the handler returns.
//
// To test a handler alone, make a Call with only a Summon.
type Call struct {
	schemas.Summon

	delivery *delivery
	output   *outputWriter
}

// Input returns the call's input as text. For a blob that may not be text, use [Call.InputReader].
func (c *Call) Input() (string, error) { return c.text("the input", &c.Summon.Input) }

// InputReader streams the call's input, of any size, byte for byte.
func (c *Call) InputReader() io.Reader { return c.open(c.Summon.Input) }

// Objective returns the description of the state that the call is made in, if it has one.
func (c *Call) Objective() (string, error) { return c.text("the objective", c.Summon.Objective) }

// RunInput returns the input of the whole run. It is empty unless the agent may write fields.
func (c *Call) RunInput() (string, error) { return c.text("the run's input", c.Summon.RunInput) }

// Field returns a context field as a plain value, or [ErrAbsent]. A blob gives {ref, size}.
// The function [Field] gives other types.
func (c *Call) Field(name string) (any, error) {
	value, present := c.Context[name]
	if !present {
		return nil, fmt.Errorf("field %s: %w", name, ErrAbsent)
	}
	v, err := c.Load(value)
	if err != nil {
		return nil, fmt.Errorf("field %s: %w", name, err)
	}
	return v, nil
}

// Fields returns every present field that is not private.
func (c *Call) Fields() (fields schemas.Fields, err error) {
	fields = make(schemas.Fields, len(c.Context))
	for name := range c.Context {
		if fields[name], err = c.Field(name); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// FieldReader streams a context field: a blob's bytes, a string, or anything else as JSON.
func (c *Call) FieldReader(name string) (io.Reader, error) {
	value, present := c.Context[name]
	if !present {
		return nil, fmt.Errorf("field %s: %w", name, ErrAbsent)
	}
	return c.open(value), nil
}

// Load returns any value of the summon, such as those of its Scope, as a plain value.
func (c *Call) Load(value schemas.Value) (any, error) { return refs.Load(value, c.delivery.get) }

// Text is [Call.Load] for text: a string, a blob's content, or anything else as JSON.
func (c *Call) Text(value schemas.Value) (string, error) {
	text, err := refs.Text(value, c.delivery.get)
	if errors.Is(err, codec.ErrNotText) {
		return "", Final(err)
	}
	return text, err
}

// OutputWriter streams the output to the mesh in constant memory. What is written comes before
// [Result.Output], and is dropped if the handler fails. It is not safe for concurrent use.
func (c *Call) OutputWriter() io.Writer {
	if c.output == nil {
		c.output = &outputWriter{to: c.uploader(c.Binary), what: "the output"}
	}
	return c.output
}

// Spend adds to what this attempt has used; the total goes into the run's history. Where the run has
// a budget, Spend waits for the mesh's word, and with no usage only asks. An error means stop: return it.
func (c *Call) Spend(usage schemas.Usage) error {
	d := c.delivery
	if d == nil {
		return nil
	}
	total := d.spend(usage)
	if c.Budgeted {
		if _, err := d.request(d.ctx, &protocol.Write{Op: protocol.OpAlive, Usage: total}); err != nil {
			return err
		}
	}
	return context.Cause(d.ctx)
}

func (c *Call) text(what string, value *schemas.Value) (string, error) {
	if value == nil {
		return "", nil
	}
	text, err := c.Text(*value)
	if err != nil {
		return "", fmt.Errorf("%s: %w", what, err)
	}
	return text, nil
}

func (c *Call) open(value schemas.Value) io.Reader {
	if value.Ref != nil && value.Ref.Format != schemas.FormatPacked {
		return upload.Open(*value.Ref, c.delivery.get)
	}
	v, err := c.Load(value)
	if err != nil {
		return failedReader{err}
	}
	return strings.NewReader(codec.Text(v))
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

func (c *Call) uploader(blob bool) *upload.Writer {
	ctx := context.Background()
	if c.delivery != nil {
		ctx = c.delivery.ctx
	}
	return c.delivery.uploader(ctx, inlineBytes, blob)
}

// outputWriter says what a failure was a failure of.
type outputWriter struct {
	to   *upload.Writer
	what string
}

func (w *outputWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	return n, w.explain(err)
}

func (w *outputWriter) finish() (schemas.Value, error) {
	value, err := w.to.Finish()
	return value, w.explain(err)
}

func (w *outputWriter) explain(err error) error {
	if err == nil {
		return nil
	}
	return invalid(fmt.Errorf("%s: %w", w.what, err))
}
