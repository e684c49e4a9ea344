package a2a

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// take starts the run of a message, or gives the message to its task. A repeat changes nothing.
func (a *agent) take(ctx context.Context, request *sdk.SendMessageRequest, wait bool) (*schemas.Run, error) {
	message := request.Message
	switch {
	case message == nil || message.ID == "" || len(message.Parts) == 0:
		return nil, doors.Invalid("give a message, with a messageId and at least one part")
	case request.Config != nil && request.Config.PushConfig != nil:
		return nil, sdk.NewError(sdk.ErrPushNotificationNotSupported, "this agent sends no push notifications: subscribe to the task")
	case message.TaskID != "":
		return a.answer(ctx, message)
	}
	if err := a.admit(topology.APIStart); err != nil {
		return nil, err
	}
	said, err := a.read(message, func() ([]string, error) { return a.blobFields(ctx) })
	if err != nil {
		return nil, err
	}
	id := doors.Digest(a.User(), a.name, message.ID)
	run, _, err := a.Start(ctx, doors.Start{Machine: a.name, ID: id, Input: said.text, Thread: cmp.Or(message.ContextID, id), Fields: said.Fields, Wait: wait})
	if schemas.CodeOf(err) == schemas.CodeNotFound { // the machine, which is no task
		err = sdk.NewError(sdk.ErrServerError, err.Error())
	} else if schemas.CodeOf(err) == schemas.CodeRefused {
		if _, errShow := a.Show(ctx, id); errShow == nil {
			err = doors.Invalid("task %s exists already, from another message with this messageId: give each message its own", id)
		}
	}
	return run, err
}

func (a *agent) blobFields(ctx context.Context) (names []string, _ error) {
	m, err := a.Machine(ctx, a.name)
	if err != nil {
		return nil, err
	}
	for name, schema := range m.Fields() {
		if keys, _ := schema.(map[string]any); keys["contentMediaType"] != nil {
			names = append(names, name)
		}
	}
	return names, nil
}

// answer gives a message's fields to the run that asks for them, and its text to the question that the task's status puts.
func (a *agent) answer(ctx context.Context, message *sdk.Message) (*schemas.Run, error) {
	run, err := a.find(ctx, topology.APIAnswer, message.TaskID)
	if err != nil {
		return nil, err
	}
	if message.ContextID != "" && message.ContextID != contextOf(run) {
		return nil, doors.Invalid("task %s is not of that context", run.ID)
	}
	open := questions(run)
	said, err := a.read(message, func() (names []string, _ error) {
		for _, w := range open {
			if w.Type == schemas.TypeBlob {
				names = append(names, w.Field)
			}
		}
		return names, nil
	})
	if err != nil && len(open) > 0 { // else it may be a repeat
		return nil, err
	}
	answer := doors.Answer{Request: doors.Digest(a.User(), message.ID), Who: "a model, through A2A", Fields: said.Fields}
	gives := func(w schemas.Waiting) bool { return said.Typed[w.Field] != nil || said.Files[w.Field] != nil }
	if len(open) > 0 && len(said.Typed)+len(said.Files) == 0 {
		answer.Text = map[string]string{open[0].Field: said.text}
	}
	if len(open) > 0 {
		asker := open[max(0, slices.IndexFunc(open, gives))]
		answer.To, answer.Visit = asker.Run, asker.Visit
	}
	after, err := a.Answer(ctx, run, answer)
	switch refused := schemas.CodeOf(err) == schemas.CodeRefused; {
	case refused && run.Status.Ended():
		err = sdk.NewError(sdk.ErrUnsupportedOperation, over(run)+": send a message with its contextId and no taskId")
	case refused && len(open) == 0:
		err = sdk.NewError(sdk.ErrUnsupportedOperation, "task "+run.ID+" asks its caller nothing just now")
	}
	return after, err
}

// said is what a message's parts hold.
type said struct {
	text string
	doors.Fields
}

// read takes a data part that is an object for fields, and any other for its JSON. A file is for the blob field
// that it is named after, or for the only one.
func (a *agent) read(message *sdk.Message, blobs func() ([]string, error)) (s said, _ error) {
	var texts []string
	s.Typed, s.Files = map[string]any{}, map[string]io.Reader{}
	exact := a.exactData()
	for i, part := range message.Parts {
		if part == nil {
			return said{}, doors.Invalid("a part is null")
		}
		switch content := part.Content.(type) {
		case sdk.Text:
			texts = append(texts, string(content))
		case sdk.Data:
			data, err := codec.ParseJSON(exact(i))
			if err != nil {
				return said{}, doors.Invalid("a data part: %v", err)
			}
			fields, isObject := data.(map[string]any)
			if !isObject {
				texts = append(texts, codec.Text(data))
			}
			for name, value := range fields {
				if _, twice := s.Typed[name]; twice {
					return said{}, doors.Invalid("%s is given twice", codec.Cut(name, schemas.MaxNameLength))
				}
				s.Typed[name] = value
			}
		case sdk.Raw:
			names, err := blobs()
			if err != nil {
				return said{}, err
			}
			name := part.Filename
			if len(names) == 1 {
				name = names[0]
			}
			slices.Sort(names)
			if !slices.Contains(names, name) || s.Files[name] != nil {
				return said{}, sdk.NewError(sdk.ErrUnsupportedContentType, "each file needs a blob field of its own, as its filename; there are "+schemas.JSON(append([]string{}, names...)))
			}
			s.Files[name] = upload.Labelled{Reader: bytes.NewReader(content), Label: protocol.Label{Name: part.Filename, MediaType: part.MediaType}}
		default:
			return said{}, sdk.NewError(sdk.ErrUnsupportedContentType, "this agent fetches no URL: send the file's bytes as a raw part")
		}
	}
	s.text = strings.Join(texts, "\n")
	return s, nil
}

// exactData reads the request again for the data of its parts, since the SDK rounds their integers.
func (a *agent) exactData() func(part int) []byte {
	type sent struct {
		Message struct {
			Parts []struct{ Data json.RawMessage }
		}
	}
	var request struct {
		sent
		Params *sent
	}
	read := false
	return func(part int) []byte {
		if !read {
			_ = json.Unmarshal(a.body, &request) // the SDK has read it
			read = true
		}
		if parts := cmp.Or(request.Params, &request.sent).Message.Parts; part < len(parts) {
			return parts[part].Data
		}
		return nil
	}
}
