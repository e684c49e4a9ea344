package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/schemas"
)

// mostForms are put in one call, since clients of the new revision give up after ten rounds.
const mostForms = 8

// What a model is told of a form that has answered nothing, so that it takes no outcome for its user's choice.
const (
	unanswered = "Your user has left its form unanswered, and wait puts it again if the run still asks."
	overtaken  = "The run no longer asked when your user's reply to a form came, so the outcome may not be your user's choice. Say so."
	withdrawn  = "A form was withdrawn before your user replied, since the run no longer asked, so the outcome may not be your user's choice. Say so."
)

// formKey names the one request of a round.
const formKey = "form"

// state is what a client of the new revision brings back with a form. It may alter it, and so reach what its role can anyway.
type state struct {
	Run    string `json:"run"`
	Form   string `json:"form"`
	Round  int    `json:"round"`
	Repeat bool   `json:"repeat,omitempty"`
	Late   bool   `json:"late,omitempty"` // an earlier form was overtaken
}

// personOf returns nil unless the client has a user who can be given a form, and whose role may answer it.
func (s *server) personOf(request *sdk.CallToolRequest) *doors.Caller {
	can := request.ClientCapabilities()
	if can == nil || can.Elicitation == nil || can.Elicitation.Form == nil && can.Elicitation.URL != nil {
		return nil
	}
	return s.Person()
}

// converse carries out a call, and puts its run's questions for a user to the client's. The SDK would
// translate only one round for a client of an older revision.
func (s *server) converse(ctx context.Context, c *call, do func(context.Context, *call) error) (_ *sdk.CallToolResult, err error) {
	var at state
	var refusal string
	if c.Params.RequestState == "" {
		err = do(ctx, c)
	} else if json.Unmarshal([]byte(c.Params.RequestState), &at) != nil {
		err = doors.Invalid("the requestState is not one that this server has given")
	} else if c.run, err = s.Show(ctx, at.Run); err == nil {
		reply, _ := c.Params.InputResponses[formKey].(*sdk.ElicitResult)
		c.repeat = at.Repeat
		if at.Late {
			c.lost = overtaken
		}
		refusal, err = s.submit(ctx, c, at.Form, reply)
	}
	for ; err == nil && at.Round < mostForms; at.Round++ {
		var f *form
		if f, err = s.form(ctx, c, ""); f == nil {
			break
		}
		if c.ProtocolVersion() >= newRevision {
			at = state{Run: c.run.ID, Form: f.id, Round: at.Round + 1, Repeat: c.repeat, Late: c.lost == overtaken}
			return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{formKey: f.request(refusal)}, RequestState: schemas.JSON(at)}, nil
		}
		refusal, err = s.put(ctx, c, f, refusal)
	}
	if err != nil {
		return nil, err
	}
	return s.result(ctx, c)
}

var errNotAsked = errors.New("the run no longer asks what the form does")

// put sends a form to a client of an older revision, and withdraws it if the run stops asking before the reply comes.
func (s *server) put(ctx context.Context, c *call, f *form, refused string) (refusal string, err error) {
	open, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	if c.unnamed { // were the client to give up first, its model would start the run again
		defer time.AfterFunc(time.Until(c.began.Add(longestWait)), func() { withdraw(nil) }).Stop()
	}
	person, id := c.person, c.run.ID
	go func() {
		err := person.Watch(open, id, func(run *schemas.Run) bool { return formOf(run, f.id) == nil })
		if err == nil || schemas.CodeOf(err) == schemas.CodeNotFound {
			withdraw(errNotAsked)
		}
	}()
	reply, _ := c.Session.Elicit(open, f.request(refused))
	withdraw(nil)
	if reply != nil || !errors.Is(context.Cause(open), errNotAsked) {
		return s.submit(ctx, c, f.id, reply)
	}
	c.lost = withdrawn
	return "", s.goOn(ctx, c)
}

// form is [formOf] the run as the person sees it.
func (s *server) form(ctx context.Context, c *call, id string) (*form, error) {
	if c.person == nil || !slices.ContainsFunc(doors.Questions(c.run), forUser) {
		return nil, nil
	}
	whole, err := c.person.Show(ctx, c.run.ID)
	if err != nil {
		return nil, err
	}
	return formOf(whole, id), nil
}

// submit gives the run a person's reply, if it still asks what the form did. A refusal is for that person alone.
func (s *server) submit(ctx context.Context, c *call, id string, reply *sdk.ElicitResult) (refusal string, err error) {
	filled := func(value any) bool { return !codec.Blank(value) }
	if reply == nil || reply.Action != "accept" || !slices.ContainsFunc(slices.Collect(maps.Values(reply.Content)), filled) {
		c.person, c.lost = nil, cmp.Or(c.lost, unanswered)
	}
	var f *form
	if c.run, err = s.again(ctx, c.run); err == nil {
		f, err = s.form(ctx, c, id)
	}
	if err != nil || c.person == nil {
		return "", err
	}
	if f == nil {
		c.lost = overtaken
	} else {
		var answer doors.Answer
		if answer, err = f.answer(reply.Content); err == nil {
			_, err = c.person.Answer(ctx, c.run, answer)
		}
		if code := schemas.CodeOf(err); code == schemas.CodeRefused || code == schemas.CodeInvalid {
			refusal, err = err.Error(), nil
		}
	}
	if err != nil {
		return "", err
	}
	return refusal, s.goOn(ctx, c)
}

// goOn waits for what follows a form.
func (s *server) goOn(ctx context.Context, c *call) (err error) {
	if c.run, err = s.again(ctx, c.run); err != nil {
		return err
	}
	return s.await(ctx, c)
}

// again shows a run anew, and keeps it if that fails.
func (s *server) again(ctx context.Context, run *schemas.Run) (*schemas.Run, error) {
	newer, err := s.Show(ctx, run.ID)
	if err != nil {
		return run, err
	}
	return newer, nil
}
