package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// beginJSONL takes the first object's keys for the header. A wrong key further down is a fault of its row.
func (f *File) beginJSONL() error {
	f.records = f.eachLine(f.object)
	top, err := f.top()
	if err != nil {
		return err
	}
	if len(top) > 0 {
		if text := strings.TrimSpace(top[0].text); text == "{" || strings.HasPrefix(text, "[") {
			return fmt.Errorf("line %d, %q, begins a JSON document: write one object a line, as `jq -c '.[]'` does for an array", top[0].line, cut(text))
		}
	}
	for r, err := range f.records {
		if _, unknown := errors.AsType[unknownError](r.fault); unknown {
			return fmt.Errorf("line %d: %w", r.line, r.fault)
		}
		if err != nil {
			return err
		}
		if r.fault == nil && len(r.cells) > 0 {
			break
		}
	}
	return nil
}

// object keeps the keys in their order.
func (f *File) object(text string) (cells []cell, err error) {
	text = strings.TrimPrefix(text, "\ufeff") // where files were joined
	value, err := schemas.ParseJSON([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%q is not one JSON object: %w", cut(text), err)
	}
	values, isObject := value.(map[string]any)
	if !isObject {
		return nil, fmt.Errorf(`%q is not a JSON object: write {"input": …}, or give --format lines`, cut(text))
	}
	keys, seen := json.NewDecoder(strings.NewReader(text)), map[*column]bool{}
	for _, err = keys.Token(); err == nil && keys.More(); err = keys.Decode(new(json.RawMessage)) {
		token, _ := keys.Token() // the text has been parsed once
		key, _ := token.(string)
		c, err := f.column(key)
		if err != nil {
			return cells, fmt.Errorf("key %w", err)
		}
		if seen[c] {
			return cells, fmt.Errorf("key %q is given twice: delete one", cut(key))
		}
		cells, seen[c] = append(cells, cell{c, values[key]}), true
	}
	return cells, err
}
