package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/spec"
)

var coreTags = []string{"", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}

// misread finds what YAML accepts, but takes for something else than its author meant.
func misread(n *yaml.Node) error {
	if n.Tag == "!" || n.Style&yaml.TaggedStyle != 0 && !slices.Contains(coreTags, n.Tag) {
		return fmt.Errorf("unknown tag %s (%s)", codec.Cut(n.Tag, 80), quoteNot)
	}
	if n.Kind == yaml.MappingNode && n.Style&yaml.FlowStyle != 0 && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode {
		return errors.New(quoteTemplate)
	}
	return nil
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	if isText(n) {
		return fmt.Sprintf("the quoted text %q", codec.Cut(n.Value, 40))
	}
	return strconv.Quote(codec.Cut(n.Value, 40))
}

// isText reports whether a scalar is text by its quotes or its tag.
func isText(n *yaml.Node) bool { return n.Style != 0 && n.Tag == "!!str" }

func isNull(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && !isText(n) && slices.Contains([]string{"", "~", "null", "Null", "NULL"}, n.Value)
}

var (
	decimal  = regexp.MustCompile(`^[-+]?[0-9]+$`)
	prefixed = regexp.MustCompile(`^0(o[0-7]+|x[0-9a-fA-F]+)$`)
	float    = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)
	infinite = regexp.MustCompile(`^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
)

// resolve types a scalar by the core schema of YAML 1.2, where the parser would also see octals,
// dates and digit separators. A finite number is a json.Number, so that 1.0 is stored as a float and
// a long integer is not rounded.
func resolve(n *yaml.Node) any {
	text := n.Value
	switch {
	case isText(n):
		return text
	case isNull(n):
		return nil
	case text == "true" || text == "True" || text == "TRUE":
		return true
	case text == "false" || text == "False" || text == "FALSE":
		return false
	case infinite.MatchString(text):
		return math.Inf(1)
	case len(text) < 400 && decimal.MatchString(text):
		i, _ := new(big.Int).SetString(text, 10)
		return json.Number(i.String())
	case len(text) < 400 && prefixed.MatchString(text):
		i, _ := new(big.Int).SetString(text, 0)
		return json.Number(i.String())
	case !float.MatchString(text):
		return text
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return x
	}
	text = strconv.FormatFloat(x, 'g', -1, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return json.Number(text)
}

// value reads a value of the user's own. With ordered, its mappings keep the order of their keys.
func (f *File) value(n *yaml.Node, ordered bool) any {
	n = target(n)
	if err := misread(n); err != nil {
		f.lose(n, "%v", err)
		return nil
	}
	switch n.Kind {
	case yaml.ScalarNode:
		return resolve(n)
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = f.value(item, ordered)
		}
		return list
	}
	inOrder, byName := spec.Ordered[any]{}, map[string]any{}
	for _, e := range f.entries(new(place), n) {
		byName[e.name] = f.value(e.value, ordered)
		inOrder = append(inOrder, spec.Named[any]{Name: e.name, Value: byName[e.name]})
	}
	if ordered {
		return inOrder
	}
	return byName
}

// scalar fills a string, a bool or a number.
func (f *File) scalar(n *yaml.Node, v reflect.Value, r rules) error {
	if n.Kind != yaml.ScalarNode {
		return fmt.Errorf("%s takes one value, not %s: if it is text, quote it", r.name, describe(n))
	}
	if v.Kind() == reflect.String {
		if len(r.enum) > 0 && !slices.Contains(r.enum, n.Value) {
			return fmt.Errorf("unknown %s %q: %s", r.name, codec.Cut(n.Value, 80), Advice(f.Nearest(n.Value, r.enum), r.enum))
		}
		v.SetString(n.Value)
		return nil
	}
	value := resolve(n)
	if v.Kind() == reflect.Bool {
		truth, ok := value.(bool)
		if !ok {
			return fmt.Errorf("%s takes true or false, not %s", r.name, describe(n))
		}
		v.SetBool(truth)
		return nil
	}
	number, _ := value.(json.Number)
	x, err := number.Float64()
	if err != nil {
		return fmt.Errorf("%s takes a number, not %s", r.name, describe(n))
	}
	if least, err := strconv.ParseFloat(r.min, 64); err == nil && x < least {
		return fmt.Errorf("%s is %s, but must be at least %s", r.name, n.Value, r.min)
	}
	if most, err := strconv.ParseFloat(r.max, 64); err == nil && x > most {
		return fmt.Errorf("%s is %s, but the limit is %s", r.name, n.Value, r.max)
	}
	if v.CanFloat() {
		v.SetFloat(x)
		return nil
	}
	i, err := number.Int64()
	if err != nil && x == math.Trunc(x) && math.Abs(x) < 1<<53 {
		i, err = int64(x), nil
	}
	if err != nil || v.OverflowInt(i) {
		return fmt.Errorf("%s takes a whole number of at most 64 bits, not %s", r.name, describe(n))
	}
	v.SetInt(i)
	return nil
}
