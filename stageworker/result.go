package stageworker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// Handler does an agent's work. Its context ends when the call is cancelled, times out or goes to
// another worker; whatever it returns after that is dropped. An error or a panic fails the attempt.
type Handler func(ctx context.Context, call *Call) (Result, error)

// Result is what a call gives. It is stored all or nothing. Values convert as they would to JSON, and
// one that cannot, or is too large, fails the attempt as invalid_output.
type Result struct {
	// Output is text, or any bytes if it goes to a blob. See also [Call.OutputWriter].
	Output string
	// Data is what expressions read as `data`.
	Data any
	// Set writes fields that [schemas.Summon.Requires] lists: it appends to a list, merges into a map
	// and replaces the rest. A blob takes a []byte, an [io.Reader], which is closed if it can be, or a
	// [schemas.Blob] of the same run.
	Set map[string]any
	// Assign is like Set, but replaces all that the call has seen of a field. What was added since is kept.
	// Only a machine's own functions may use it.
	Assign map[string]any
	// Structured says that Set is the whole answer in a `requires` state even when it is empty.
	// Otherwise, with no Set, Output is the value of the first field required from the agent.
	Structured bool
	// Needs, in place of a result, suspend the call: it holds no slot, and its timeout stands still. Once all
	// are met, the handler is called again with the same key, and finds them in [schemas.Summon.Outcomes], and
	// Data in [schemas.Summon.Saved]. The next suspension replaces both.
	Needs []schemas.Need
	// Trace goes into the run's history, even with an error.
	Trace *schemas.Trace
}

// answer runs all that is the user's code: the handler, and the readers and marshalers in its result.
func (c *Call) answer(ctx context.Context, h Handler) protocol.Write {
	var write protocol.Write
	result, err := h(ctx, c)
	defer closeReaders(result.Set, result.Assign)
	if err == nil {
		err = c.encode(&result, &write)
	}
	if err != nil {
		host.Excuse(ctx, err)
		write = protocol.Write{Error: failure(err)}
		if errors.As(err, new(host.LostError)) {
			write.Op = protocol.OpRelease
		}
	}
	write.Trace = result.Trace
	return write
}

func (c *Call) encode(result *Result, write *protocol.Write) error {
	if result.Data != nil {
		data, err := codec.Plain(result.Data)
		if err != nil {
			return invalid(fmt.Errorf("the data: %w", err))
		}
		write.Data = &schemas.Value{Inline: data}
	}
	if len(result.Needs) > 0 {
		return encodeNeeds(result.Needs, write)
	}
	output, err := c.encodeOutput(result.Output)
	if err != nil {
		return err
	}
	write.Output, write.Structured = &output, result.Structured
	if write.Set, err = c.encodeFields(result.Set); err != nil {
		return err
	}
	if c.Scope != nil && len(result.Assign) > 0 {
		write.Seen = c.Scope.Seq
	}
	write.Assign, err = c.encodeFields(result.Assign)
	return err
}

func encodeNeeds(needs []schemas.Need, write *protocol.Write) (err error) {
	write.Needs, write.Output = slices.Clone(needs), &schemas.Value{Inline: ""}
	for i := range write.Needs {
		need := &write.Needs[i]
		for _, v := range [...]*schemas.Value{&need.Input, &need.Arguments} {
			if v.Inline, err = codec.Plain(v.Inline); err != nil {
				return invalid(fmt.Errorf("need %s: %w", need.ID, err))
			}
		}
	}
	return nil
}

func (c *Call) encodeOutput(output string) (schemas.Value, error) {
	if c.output == nil && (!c.Binary || len(output) <= schemas.MaxValueBytes) {
		return schemas.Value{Inline: output}, nil
	}
	if _, err := io.Copy(c.OutputWriter(), inParts(output)); err != nil {
		return schemas.Value{}, err
	}
	return c.output.finish()
}

// inParts hides the reader's WriteTo, which would copy the whole text at once.
func inParts(text string) io.Reader { return io.LimitReader(strings.NewReader(text), int64(len(text))) }

func (c *Call) encodeFields(fields map[string]any) (values map[string]schemas.Value, err error) {
	if len(fields) == 0 {
		return nil, nil
	}
	values = make(map[string]schemas.Value, len(fields))
	for name, v := range fields {
		if values[name], err = c.encodeField(v); err != nil {
			return nil, fmt.Errorf("field %s: %w", name, err)
		}
	}
	return values, nil
}

func (c *Call) encodeField(v any) (schemas.Value, error) {
	switch v := v.(type) {
	case schemas.Blob:
		return refs.OfBlob(v), nil
	case []byte:
		if len(v) <= schemas.MaxValueBytes {
			return schemas.Value{Inline: string(v)}, nil
		}
		return c.encodeField(bytes.NewReader(v))
	case io.Reader:
		to := outputWriter{to: c.uploader(true), what: "its content"}
		if _, err := io.Copy(&to, v); err != nil {
			return schemas.Value{}, err
		}
		return to.finish()
	}
	plain, err := codec.Plain(v)
	if err != nil {
		return schemas.Value{}, invalid(err)
	}
	return schemas.Value{Inline: plain}, nil
}

func closeReaders(sets ...map[string]any) {
	for _, fields := range sets {
		for _, v := range fields {
			if reader, ok := v.(io.ReadCloser); ok {
				_ = reader.Close()
			}
		}
	}
}
