package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

type attachKey struct{}

// Attaching returns the context for a tool, whose files go to attach.
func Attaching(ctx context.Context, attach func(model.File) error) context.Context {
	return context.WithValue(ctx, attachKey{}, attach)
}

// Attach adds a file to the result of the tool that is running, and returns a line that tells the model of it. If the
// file cannot be sent, the line and the error both say why.
func Attach(ctx context.Context, f model.File) (line string, err error) {
	f.Size = int64(len(f.Data))
	if attach, ok := ctx.Value(attachKey{}).(func(model.File) error); ok {
		err = attach(f)
	} else {
		err = errors.New("no agent has called the tool")
	}
	if err != nil {
		return Mention(f, err.Error()), err
	}
	return fmt.Sprintf("[%s, %s, %d bytes, attached]", cmp.Or(f.Name, "a file"), KindOf(f.Data), f.Size), nil
}
