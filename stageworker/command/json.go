package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// request is what a program reads for a call. ID and Key are only for jsonl.
type request struct {
	ID        string                `json:"id,omitempty"`
	Key       string                `json:"key,omitempty"`
	Run       string                `json:"run"`
	State     string                `json:"state"`
	Input     string                `json:"input"`
	Objective string                `json:"objective"`
	Context   schemas.Fields        `json:"context"`
	Requires  []schemas.Requirement `json:"requires"`
	Attempt   int                   `json:"attempt"`
	Refused   string                `json:"refused"`
	Undoes    string                `json:"undoes,omitempty"`
	Outcomes  map[string]met        `json:"outcomes,omitempty"`
	Saved     any                   `json:"saved,omitempty"`
}

func newRequest(call *stageworker.Call, files *blobFiles) (request, error) {
	in := request{
		Run: call.Run, State: call.State, Attempt: call.Attempt, Refused: call.Refused, Undoes: call.Undoes,
		Requires: append([]schemas.Requirement{}, call.Requires...),
	}
	var errs [3]error
	in.Input, errs[0] = call.Input()
	in.Objective, errs[1] = call.Objective()
	in.Context, errs[2] = call.Fields()
	if err := errors.Join(errors.Join(errs[:]...), in.resume(call)); err != nil {
		return in, err
	}
	return in, files.write(call, in.Context)
}

func (a agent) json(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
	var files blobFiles
	defer files.remove()
	in, err := newRequest(call, &files)
	if err != nil {
		return stageworker.Result{}, err
	}
	var stdout boundedBuffer
	exit := a.run(ctx, call, strings.NewReader(schemas.JSON(in)+"\n"), &stdout)
	answer, err := parseAnswer(stdout)
	switch {
	case exit != nil && (err != nil || answer.failure == nil): // a program may well exit with 1 after it has printed its error
		return stageworker.Result{}, exit
	case err != nil:
		return stageworker.Result{}, a.misprinted("json", "one JSON object with output, data, set or error", err, stdout)
	}
	return a.conclude(call, answer, &files)
}

// conclude counts what an answer has used, even one that is an error.
func (a agent) conclude(call *stageworker.Call, answer answer, files *blobFiles) (stageworker.Result, error) {
	if !answer.usage.IsZero() {
		if err := call.Spend(answer.usage); err != nil {
			return stageworker.Result{}, err
		}
	}
	if e := answer.failure; e != nil {
		e.Message, e.Code = a.secrets.Mask(e.Message), a.secrets.Mask(e.Code)
		return stageworker.Result{}, e
	}
	files.dropPaths(answer.Set)
	return answer.Result, decodeBlobs(answer.Set, call.Requires)
}

func (a agent) misprinted(format, wanted string, cause error, printed []byte) error {
	return &schemas.Error{Kind: schemas.KindInvalidOutput, Message: fmt.Sprintf("with format %s, %s must print %s: %s; it printed: %s",
		format, a.args[0], wanted, a.quote(cause.Error()), a.quote(string(printed)))}
}

// quote returns the start of what a program has printed, with no secret in it.
func (a agent) quote(printed string) string {
	return codec.Cut(strings.TrimSpace(slices.Concat(a.secrets, secret.Environment()).Mask(printed)), 200)
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > schemas.MaxValueBytes {
		return 0, &schemas.Error{Kind: schemas.KindInvalidOutput, Message: "the output: " + schemas.ErrValueTooLarge.Error()}
	}
	*b = append(*b, data...)
	return len(data), nil
}
