package stageworker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// inlineBytes is the size above which a value is stored before the result that refers to it.
const inlineBytes = 64 << 10

var errNoMesh = errors.New("the call has no mesh to store a large value in")

// get is a [refs.Loader]. The delivery is nil in a [Call] that a test made.
func (d *delivery) get(id string, part int) ([]byte, error) { return d.getFrom("", id, part) }

func (d *delivery) getFrom(run, id string, part int) ([]byte, error) {
	if d == nil {
		return nil, schemas.ErrNoValue
	}
	reply, err := d.request(d.ctx, &protocol.Write{Op: protocol.OpGet, ID: id, Part: part, From: run})
	if reply.Verdict == protocol.VerdictInvalid {
		return nil, schemas.ErrNoValue
	}
	return reply.Bytes, err
}

// request is for a write that leaves the call open. Any verdict but "go" is an error.
func (d *delivery) request(ctx context.Context, write *protocol.Write) (protocol.Reply, error) {
	reply, err := d.ask(ctx, write)
	if err != nil {
		return reply, err
	}
	if err = d.obey(reply.Verdict); err == nil && reply.Verdict != protocol.VerdictGo {
		err = fmt.Errorf("the mesh refused it: %s", reply.Reason)
	}
	return reply, err
}

func (d *delivery) uploader(ctx context.Context, inline int, blob bool) *upload.Writer {
	return &upload.Writer{Inline: inline, Blob: blob, Put: func(id string, part int, data []byte) error {
		if d == nil {
			return errNoMesh
		}
		_, err := d.request(ctx, &protocol.Write{Op: protocol.OpPut, ID: id, Part: part, Bytes: data})
		return err
	}}
}

// fit packs a result, having stored what is too large to travel in it. A result that cannot be made
// to fit becomes a failure. The error is why the call has stopped meanwhile.
func (d *delivery) fit(write *protocol.Write) ([]byte, error) {
	write.Streamed = d.streamed(write.Output)
	body, err := d.shrink(write)
	switch {
	case err == nil:
		return body, nil
	case errors.Is(err, errClosed), errors.Is(err, errLost):
		return nil, err
	case d.q.w.reporting.Err() != nil:
		return nil, errAborted
	}
	return d.pack(&protocol.Write{Error: failure(invalid(err)), Usage: write.Usage}), nil
}

func (d *delivery) shrink(write *protocol.Write) ([]byte, error) {
	// The smaller bounds are for a result with very many values.
	for _, most := range [...]int64{inlineBytes, 4 << 10, 128} {
		if err := d.storeAll(write, most); err != nil {
			return nil, err
		}
		if body := d.pack(write); len(body) <= schemas.MaxMessageBytes {
			return body, nil
		}
	}
	return nil, fmt.Errorf("the result is larger than the limit of %d KiB, even with its values stored apart",
		schemas.MaxMessageBytes>>10)
}

func (d *delivery) storeAll(write *protocol.Write, most int64) error {
	if err := d.store(write.Output, most); err != nil {
		return fmt.Errorf("the output: %w", err)
	}
	if err := d.store(write.Data, most); err != nil {
		return fmt.Errorf("the data: %w", err)
	}
	for i := range write.Needs {
		need := &write.Needs[i]
		if err := cmp.Or(d.store(&need.Input, most), d.store(&need.Arguments, most)); err != nil {
			return fmt.Errorf("need %s: %w", need.ID, err)
		}
	}
	for _, fields := range [...]map[string]schemas.Value{write.Set, write.Assign} {
		for name, value := range fields {
			if err := d.store(&value, most); err != nil {
				return fmt.Errorf("field %s: %w", name, err)
			}
			fields[name] = value
		}
	}
	return nil
}

// store turns a value of more than most bytes into a reference.
func (d *delivery) store(value *schemas.Value, most int64) error {
	if value == nil || value.Ref != nil || refs.Size(*value) <= most {
		return nil
	}
	to, format := d.uploader(d.q.w.reporting, 0, false), schemas.FormatText
	var err error
	if text, isText := value.Inline.(string); isText {
		err = writeText(to, text)
	} else {
		format = schemas.FormatPacked
		_, err = to.Write(codec.Pack(value.Inline))
	}
	if err != nil {
		return err
	}
	if *value, err = to.Finish(); err == nil {
		value.Ref.Format = format
	}
	return err
}

// writeText refuses too much before it stores any.
func writeText(to io.Writer, text string) error {
	if len(text) > schemas.MaxValueBytes {
		return schemas.ErrValueTooLarge
	}
	_, err := io.Copy(to, inParts(text))
	return err
}
