package request

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/spec"
)

// maxURLBytes is more than common servers take.
const maxURLBytes = 64 << 10

// fill puts keys of the input in a settled template.
func fill(t spec.URLTemplate, input string) (string, error) {
	if len(t.Names) == 0 {
		return t.Texts[0], nil
	}
	parsed, _ := codec.ParseJSON([]byte(input))
	keys, isObject := parsed.(map[string]any)
	if !isObject {
		return "", fmt.Errorf("its url has {%s}, so the input must be a JSON object: write the state's input as a mapping", t.Names[0])
	}
	var address strings.Builder
	for i, name := range t.Names {
		value, err := escape(keys[name])
		if err != nil {
			return "", fmt.Errorf("its url has {%s}, and that key of the input %w", name, err)
		}
		address.WriteString(t.Texts[i] + value)
	}
	address.WriteString(t.Texts[len(t.Names)])
	if address.Len() > maxURLBytes {
		return "", fmt.Errorf("its url would be longer than the limit of %d KiB", maxURLBytes>>10)
	}
	return address.String(), nil
}

// escape leaves only the characters that mean nothing in a path or a query.
func escape(value any) (string, error) {
	switch value.(type) {
	case nil:
		return "", errors.New("is missing or null")
	case []any, map[string]any:
		return "", errors.New("is a list or a map, where it takes text, a number or a bool")
	}
	text := codec.Text(value)
	if text == "" || text == "." || text == ".." {
		return "", fmt.Errorf("is %q, which would name another resource", text)
	}
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), nil
}
