package fieldtype

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
)

// The verdicts of an approval.
const (
	Approve = "approve"
	Reject  = "reject"
)

// Verdict is the answer to an approval. Arguments are nil unless the approver has given them.
type Verdict struct {
	Approved  bool
	Arguments map[string]any
	Reason    string
}

// ReadVerdict takes a word, a map, or either as JSON text. Whatever it does not know it refuses, since a misspelt
// "arguments" must not approve the ones that were to be replaced.
func ReadVerdict(plain any) (v Verdict, err error) {
	if text, isText := plain.(string); isText {
		text = strings.TrimSpace(codec.Unmarked(text))
		plain = text
		if strings.HasPrefix(text, "{") || strings.HasPrefix(text, `"`) {
			if plain, err = codec.ParseJSON([]byte(text)); err != nil {
				return v, fmt.Errorf("the answer is not JSON: %w", err)
			}
		}
	}
	keys, isMap := plain.(map[string]any)
	if !isMap {
		keys = map[string]any{"verdict": plain}
	}
	word, _ := keys["verdict"].(string)
	word = strings.ToLower(strings.TrimSpace(word))
	if v.Approved = word == Approve; !v.Approved && word != Reject {
		return v, fmt.Errorf(`an approval takes approve, reject, {"verdict": "approve", "arguments": {…}} or {"verdict": "reject", "reason": "…"}, not %s`,
			codec.Cut(codec.JSON(plain), 80))
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		fits := true
		switch key {
		case "verdict":
		case "arguments":
			v.Arguments, fits = keys[key].(map[string]any)
		case "reason":
			v.Reason, fits = keys[key].(string)
		default:
			return v, fmt.Errorf("an approval has no key %q: it has verdict, arguments and reason", codec.Cut(key, 80))
		}
		if !fits {
			return v, fmt.Errorf("the arguments of an approval are an object, and its reason is text: %s is %s", key, codec.Cut(codec.JSON(keys[key]), 80))
		}
	}
	if !v.Approved && v.Arguments != nil {
		return v, errors.New("a tool that is rejected runs with no arguments: approve it with these, or give a reason")
	}
	return v, nil
}
