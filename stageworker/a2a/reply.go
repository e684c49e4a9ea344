package a2a

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// exact is a response, or anything in it, read again for its data parts: the SDK rounds their integers.
type exact struct {
	Result, Task, Status, Message *exact
	Artifacts                     []*exact
	Parts                         []struct{ Data json.RawMessage }
}

// data lists the data parts of the answer in e.
func (e *exact) data() (parts []json.RawMessage) {
	if e == nil {
		return nil
	}
	for _, part := range e.Parts {
		if part.Data != nil && string(part.Data) != "null" {
			parts = append(parts, part.Data)
		}
	}
	for _, artifact := range e.Artifacts {
		parts = append(parts, artifact.data()...)
	}
	if len(e.Artifacts) > 0 {
		return parts
	}
	return append(parts, cmp.Or(e.Result, e.Task, e.Status, e.Message).data()...)
}

func fromMessage(message *protocol.Message, body []byte) (stageworker.Result, error) {
	return result(messageText(message), body)
}

func fromTask(task *protocol.Task, body []byte) (stageworker.Result, error) {
	said := messageText(task.Status.Message)
	failure := func(what string) error {
		return fmt.Errorf("its task %s %s", task.ID, strings.TrimSuffix(what+": "+said, ": "))
	}
	switch task.Status.State {
	case protocol.TaskStateCompleted:
	case protocol.TaskStateAuthRequired:
		return stageworker.Result{}, stageworker.Final(failure("needs authorization, which a call cannot give"))
	case protocol.TaskStateRejected:
		return stageworker.Result{}, stageworker.Final(failure("was rejected"))
	case protocol.TaskStateCanceled:
		return stageworker.Result{}, failure("was cancelled at the other end")
	default:
		return stageworker.Result{}, failure("failed")
	}
	if len(task.Artifacts) == 0 {
		return result(said, body)
	}
	var texts []string
	for _, artifact := range task.Artifacts {
		if artifact != nil {
			texts = append(texts, text(artifact.Parts, "")) // its parts may be the chunks of a stream
		}
	}
	return result(strings.Join(slices.DeleteFunc(texts, func(t string) bool { return t == "" }), "\n\n"), body)
}

func messageText(message *protocol.Message) string {
	if message == nil {
		return ""
	}
	return text(message.Parts, "\n")
}

// text joins text and the bytes of files. A file that is held elsewhere gives its URL, on a line of its own.
func text(parts protocol.ContentParts, between string) string {
	var b strings.Builder
	gap := ""
	add := func(piece, around string) {
		if b.Len() > 0 {
			b.WriteString(cmp.Or(gap, around))
		}
		b.WriteString(piece)
		gap = around
	}
	for _, part := range parts {
		if part == nil {
			continue
		}
		switch content := part.Content.(type) {
		case protocol.Text:
			add(string(content), between)
		case protocol.Raw:
			add(string(content), between)
		case protocol.URL:
			add(string(content), "\n")
		}
	}
	return b.String()
}

func result(output string, body []byte) (stageworker.Result, error) {
	var response exact
	if err := json.Unmarshal(body, &response); err != nil {
		return stageworker.Result{}, fmt.Errorf("its reply: %w", err)
	}
	parts := response.data()
	if len(parts) == 0 {
		return stageworker.Result{Output: output}, nil
	}
	var raw any = parts
	if len(parts) == 1 {
		raw = parts[0]
	}
	data, err := codec.Plain(raw)
	if err != nil {
		return stageworker.Result{}, &schemas.Error{Kind: schemas.KindInvalidOutput, Message: "its data: " + err.Error()}
	}
	return stageworker.Result{Output: cmp.Or(output, codec.Text(data)), Data: data}, nil
}
