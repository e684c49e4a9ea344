package command

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// answer is what a program prints for a call, in either JSON format.
type answer struct {
	stageworker.Result
	failure *schemas.Error // in place of the result
	usage   schemas.Usage
}

func parseAnswer(printed []byte) (answer, error) {
	parts, err := parseObject(printed)
	if err != nil {
		return answer{}, err
	}
	return answerOf(parts)
}

func parseObject(printed []byte) (map[string]any, error) {
	v, err := codec.ParseJSON(printed)
	parts, isObject := v.(map[string]any)
	if err == nil && !isObject {
		err = errors.New("it is not an object")
	}
	return parts, err
}

func answerOf(parts map[string]any) (a answer, err error) {
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		switch {
		case key == "error", key == "usage":
		case !slices.Contains([]string{"output", "data", "set", "needs", "saved"}, key):
			return a, fmt.Errorf("the key %q is unknown (fields go under set)", key)
		case parts[key] != nil && parts["error"] != nil:
			return a, fmt.Errorf("it has %s beside error", key)
		case parts[key] != nil && (key == "needs" || key == "saved") != (parts["needs"] != nil):
			return a, errors.New("it has either a result, or needs and perhaps saved")
		}
	}
	set, isObject := parts["set"].(map[string]any)
	if !isObject && parts["set"] != nil {
		return a, errors.New("set is not an object")
	}
	a.Result = stageworker.Result{Output: codec.Text(parts["output"]), Data: parts["data"], Set: set, Structured: true}
	if parts["needs"] != nil {
		a.Data = parts["saved"]
		if a.Needs, err = needsOf(parts["needs"]); err != nil {
			return a, err
		}
	}
	if a.usage, err = usageOf(parts["usage"]); err != nil {
		return a, err
	}
	a.failure, err = failureOf(parts["error"])
	return a, err
}

// maxCount keeps totals far from an overflow.
const maxCount = 1e12

func usageOf(v any) (u schemas.Usage, err error) {
	if v == nil {
		return u, nil
	}
	if codec.DecodeJSON([]byte(codec.JSON(v)), &u) != nil {
		return u, errors.New("usage is an object with a cost, and whole numbers of requests, inputTokens, outputTokens, cacheReadTokens and cacheWriteTokens")
	}
	counts := []int64{u.Requests, u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens}
	if slices.Min(counts) < 0 || u.Cost < 0 || slices.Max(counts) > maxCount || u.Cost > maxCount {
		return u, fmt.Errorf("usage has a number below 0 or above %g", maxCount)
	}
	return u, nil
}

// failureOf also takes the form that is only a message, and a code that is a number.
func failureOf(v any) (*schemas.Error, error) {
	if v == nil {
		return nil, nil
	}
	var given struct {
		Code    any    `json:"code"`
		Message string `json:"message"`
		Final   bool   `json:"final"`
	}
	if message, isText := v.(string); isText {
		given.Message = message
	} else if codec.DecodeJSON([]byte(codec.JSON(v)), &given) != nil {
		return nil, errors.New("error is an object with code, message and final")
	}
	code := codec.Text(given.Code)
	return &schemas.Error{Code: code, Message: cmp.Or(given.Message, code), Final: given.Final}, nil
}
