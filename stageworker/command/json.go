package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// request is the standard input of a program with format json. Every key is always there.
type request struct {
	Run       string                `json:"run"`
	State     string                `json:"state"`
	Input     string                `json:"input"`
	Objective string                `json:"objective"`
	Context   schemas.Fields        `json:"context"`
	Requires  []schemas.Requirement `json:"requires"`
	Attempt   int                   `json:"attempt"`
	Refused   string                `json:"refused"`
}

func (a agent) json(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
	in := request{
		Run: call.Run, State: call.State, Attempt: call.Attempt, Refused: call.Refused,
		Requires: append([]schemas.Requirement{}, call.Requires...),
	}
	var errs [3]error
	in.Input, errs[0] = call.Input()
	in.Objective, errs[1] = call.Objective()
	in.Context, errs[2] = call.Fields()
	if err := errors.Join(errs[:]...); err != nil {
		return stageworker.Result{}, err
	}
	var stdout boundedBuffer
	if err := a.run(ctx, call, strings.NewReader(schemas.JSON(in)+"\n"), &stdout); err != nil {
		return stageworker.Result{}, err
	}
	result, err := parseResult(stdout)
	if err != nil {
		printed := codec.Cut(strings.TrimSpace(slices.Concat(a.secrets, secret.Environment()).Mask(string(stdout))), 200)
		return result, &schemas.Error{Kind: schemas.KindInvalidOutput, Message: fmt.Sprintf(
			"with format json, %s must print one JSON object with output, data or set: %v; it printed: %s", a.args[0], err, printed)}
	}
	return result, nil
}

func parseResult(stdout []byte) (stageworker.Result, error) {
	v, err := codec.ParseJSON(stdout)
	if err != nil {
		return stageworker.Result{}, err
	}
	parts, isObject := v.(map[string]any)
	if !isObject {
		return stageworker.Result{}, errors.New("it is not an object")
	}
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		if key != "output" && key != "data" && key != "set" {
			return stageworker.Result{}, fmt.Errorf("the key %q is unknown (fields go under set)", key)
		}
	}
	set, isObject := parts["set"].(map[string]any)
	if !isObject && parts["set"] != nil {
		return stageworker.Result{}, errors.New("set is not an object")
	}
	return stageworker.Result{Output: codec.Text(parts["output"]), Data: parts["data"], Set: set, Structured: true}, nil
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > schemas.MaxValueBytes {
		return 0, &schemas.Error{Kind: schemas.KindInvalidOutput, Message: "the output: " + schemas.ErrValueTooLarge.Error()}
	}
	*b = append(*b, data...)
	return len(data), nil
}
