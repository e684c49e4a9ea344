// Package differ says how one revision of a definition differs from another.
package differ

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// shownBytes is how much of a value a line has.
const shownBytes = 200

// Lines has one for each key that is added (+), dropped (-) or changed (~).
func Lines(old, next schemas.Source) ([]string, error) {
	was, err := read(old)
	if err != nil {
		return nil, err
	}
	is, err := read(next)
	if err != nil {
		return nil, err
	}
	lines := compare("", was, is)
	if lines == nil && old.Text != next.Text {
		lines = append(lines, "~ the order of its keys")
	}
	if Entries(old, next) {
		lines = append(lines, "~ what only its workers have, such as its prompt or command")
	}
	return lines, nil
}

// Entries reports whether what only an agent's workers have is known to differ. A source with no hash does not tell.
func Entries(old, next schemas.Source) bool {
	return old.Entry != next.Entry && old.Entry != "" && next.Entry != ""
}

// read returns a source's fsm, or its one entry.
func read(source schemas.Source) (any, error) {
	var definition struct {
		FSM    map[string]any   `json:"fsm"`
		Agents []map[string]any `json:"agents"`
	}
	if err := codec.DecodeJSON([]byte(source.Text), &definition); err != nil {
		return nil, fmt.Errorf("the definition of %s cannot be compared: %w", source.Name, err)
	}
	if len(definition.Agents) > 0 {
		return definition.Agents[0], nil
	}
	return definition.FSM, nil
}

func compare(path string, old, next any) (lines []string) {
	was, is := members(path, old), members(path, next)
	if was == nil || is == nil || reflect.TypeOf(old) != reflect.TypeOf(next) {
		if reflect.DeepEqual(old, next) {
			return nil
		}
		from, to := codec.Contrast(schemas.JSON(old), schemas.JSON(next), shownBytes)
		return []string{fmt.Sprintf("~ %s: %s -> %s", path, from, to)}
	}
	all := maps.Clone(was)
	maps.Copy(all, is)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		before, had := was[key]
		after, has := is[key]
		switch {
		case !had:
			lines = append(lines, "+ "+key+": "+codec.Cut(schemas.JSON(after), shownBytes))
		case !has:
			lines = append(lines, "- "+key+": "+codec.Cut(schemas.JSON(before), shownBytes))
		default:
			lines = append(lines, compare(key, before, after)...)
		}
	}
	return lines
}

// members returns those of a map or a list by their paths, and nil for any other value.
func members(path string, value any) map[string]any {
	byPath := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			byPath[strings.TrimPrefix(path+"."+key, ".")] = member
		}
	case []any:
		for i, member := range value {
			byPath[fmt.Sprintf("%s[%d]", path, i)] = member
		}
	default:
		return nil
	}
	return byPath
}
