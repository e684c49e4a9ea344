package decode

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/spec"
)

// rules are what the tags of a struct field say about its key.
type rules struct {
	name     string
	index    []int
	required bool
	enum     []string
	min, max string
	zero     string   // a word that stands for 0
	types    []string // the values of the sibling key "type" that give this key a meaning; nil is all
	strict   bool     // beside another type the key is an error, not ignored
	root     bool     // a whole document, where keys that start with x- are passed over
}

// layout is the keys of a struct.
type layout struct {
	names []string
	rules map[string]rules
}

var layouts sync.Map // reflect.Type to *layout

func layoutOf(t reflect.Type) *layout {
	if known, ok := layouts.Load(t); ok {
		return known.(*layout)
	}
	l := &layout{rules: map[string]rules{}}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		list := func(text string) []string { return strings.FieldsFunc(text, func(c rune) bool { return c == ',' }) }
		l.names = append(l.names, name)
		l.rules[name] = rules{
			name: name, index: field.Index, required: options == "", enum: list(field.Tag.Get("enum")),
			min: field.Tag.Get("min"), max: field.Tag.Get("max"), zero: field.Tag.Get("zero"),
			types: list(field.Tag.Get("for") + field.Tag.Get("only")), strict: field.Tag.Get("only") != "",
		}
	}
	layouts.Store(t, l)
	return l
}

// decode fills v, which has an address, from the value of e.
func (f *File) decode(e entry, v reflect.Value, r rules) {
	p := &place{key: e.key, value: e.value}
	f.places[v.Addr().Interface()] = p
	losses := f.losses
	if err := f.fill(p, v, r); err != nil {
		f.lose(e.value, "%v", err)
		p.bad = true
	}
	p.damaged = f.losses > losses
}

// lose reports something that is left out of the result.
func (f *File) lose(n *yaml.Node, format string, args ...any) {
	f.losses++
	f.report(positionOf(n), false, format, args...)
}

func (f *File) fill(p *place, v reflect.Value, r rules) error {
	n := target(p.value)
	if err := misread(n); err != nil {
		return err
	}
	// A key with nothing after it is an empty list or mapping. Where that could change what a machine
	// does without a word, as for after or call, it is an error.
	if isNull(n) && (p.key != nil || n.Value == "") {
		t := v.Type()
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch kind := t.Kind(); {
		case r.required, t == reflect.TypeFor[spec.Input](),
			kind != reflect.Struct && kind != reflect.Slice && kind != reflect.Map && kind != reflect.Interface && r.name != "description":
			return fmt.Errorf("%s has no value: give it one", r.name)
		case v.Kind() == reflect.Struct && r.index == nil && p.key != nil:
			f.object(p, nil, v, r)
		}
		return nil
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
		f.places[v.Addr().Interface()] = p
	}
	switch into := v.Addr().Interface().(type) {
	case *any:
		*into = f.value(n, false)
		return nil
	case *spec.Input:
		if *into = n.Value; n.Kind != yaml.ScalarNode {
			*into = f.value(n, false)
		}
		return nil
	case *map[string]string:
		return members(f, p, r, into)
	case *map[string]any:
		return members(f, p, r, into)
	case *json.RawMessage:
		data, err := json.Marshal(f.value(n, true))
		if err != nil {
			return errors.New(r.name + " holds a number that JSON cannot")
		}
		*into = data
		return nil
	case encoding.TextUnmarshaler:
		if n.Kind == yaml.ScalarNode && r.zero != "" && n.Value == r.zero {
			return nil
		}
		if n.Kind == yaml.ScalarNode {
			return into.UnmarshalText([]byte(n.Value))
		}
	}
	ordered := v.Kind() == reflect.Slice && strings.HasPrefix(v.Type().Name(), "Ordered[")
	switch {
	case (ordered || v.Kind() == reflect.Struct) && n.Kind != yaml.MappingNode:
		return notMapping(r, n)
	case ordered:
		f.ordered(f.entries(p, n), v)
	case v.Kind() == reflect.Struct:
		f.object(p, f.entries(p, n), v, r)
	case v.Kind() != reflect.Slice:
		return f.scalar(n, v, r)
	case n.Kind != yaml.SequenceNode:
		return fmt.Errorf("%s takes a list, not %s: write [a, b], or a dash before each item", r.name, describe(n))
	default:
		v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			f.decode(entry{value: item}, v.Index(i), rules{name: "an item of " + r.name, required: true})
		}
	}
	return nil
}

func notMapping(r rules, n *yaml.Node) error {
	return fmt.Errorf("%s takes a mapping of the form key: value, not %s", r.name, describe(n))
}

// members fills a map, whose values have a [Member] in place of an address.
func members[T any](f *File, p *place, r rules, into *map[string]T) error {
	n := target(p.value)
	if n.Kind != yaml.MappingNode {
		return notMapping(r, n)
	}
	*into = map[string]T{}
	for _, e := range f.entries(p, n) {
		var value T
		f.decode(e, reflect.ValueOf(&value).Elem(), rules{name: strconv.Quote(codec.Cut(e.name, 80))})
		(*into)[e.name] = value
		f.Alias(Member{Of: into, Name: e.name}, &value)
	}
	return nil
}

// ordered fills a spec.Ordered.
func (f *File) ordered(entries []entry, v reflect.Value) {
	v.Set(reflect.MakeSlice(v.Type(), len(entries), len(entries)))
	for i, e := range entries {
		name, value := v.Index(i).Field(0), v.Index(i).Field(1)
		name.SetString(e.name)
		f.places[name.Addr().Interface()] = &place{value: e.key}
		f.decode(e, value, rules{name: strconv.Quote(codec.Cut(e.name, 80))})
	}
}

// object fills a struct.
func (f *File) object(p *place, entries []entry, v reflect.Value, own rules) {
	l := layoutOf(v.Type())
	given := make(map[string]entry, len(entries))
	for _, e := range entries {
		if _, known := l.rules[e.name]; known {
			given[e.name] = e
		}
	}
	for _, e := range entries {
		_, known := l.rules[e.name]
		if known || strings.HasPrefix(e.name, "x-") && own.root {
			continue
		}
		guess := f.guessKey(e.name, l.names)
		advice := Advice(guess, l.names)
		if strings.ContainsAny(e.name, " (") || guess == "" && isNull(target(e.value)) && target(p.value).Style&yaml.FlowStyle != 0 {
			advice = `if it is part of a text that holds "," or ": ", quote that text`
		}
		f.report(positionOf(e.key), false, "unknown key %q in %s: %s", codec.Cut(e.name, 80), own.name, advice)
		// Reading a misspelt key as what was meant spares the findings that its absence would cause.
		if _, taken := given[guess]; guess != "" && !taken {
			given[guess] = e
		} else {
			f.losses++
			p.partial = true
		}
	}
	var kind string // the value of "type", which each struct declares before the keys that depend on it
	for _, name := range l.names {
		r := l.rules[name]
		field := v.FieldByIndex(r.index)
		switch e, ok := given[name]; {
		case ok && kind != "" && len(r.types) > 0 && !slices.Contains(r.types, kind):
			f.Ignored = true
			verdict := "is ignored"
			if r.strict {
				verdict = "is not allowed"
			}
			f.report(positionOf(e.key), !r.strict, "%s %s with type %s: remove it, or put it where the type is %s",
				name, verdict, kind, strings.Join(r.types, " or "))
		case ok:
			f.decode(e, field, r)
		case r.required:
			f.places[field.Addr().Interface()] = &place{bad: true}
			if !p.partial {
				f.losses++
				f.report(f.Position(v.Addr().Interface()), false, "%s has no %s: add it", own.name, name)
			}
		}
		if name == "type" {
			kind = field.String()
		}
	}
}

// guessKey first tries the other spelling, since fsm has keys such as maxBackoff and agents such as max_backoff.
func (f *File) guessKey(name string, names []string) string {
	bare := strings.NewReplacer("_", "", "-", "").Replace
	for _, candidate := range names {
		if strings.EqualFold(bare(candidate), bare(name)) {
			return candidate
		}
	}
	return f.Nearest(name, names)
}

// entry is a key and its value.
type entry struct {
	name       string
	key, value *yaml.Node
}

// entries lists a mapping with what << merges into it. Its own keys win, then those of the earlier merges.
func (f *File) entries(p *place, n *yaml.Node) []entry {
	own := make(map[string]*yaml.Node, len(n.Content)/2)
	var entries []entry
	for pair := range slices.Chunk(n.Content, 2) {
		key := target(pair[0])
		err := misread(key)
		if first := own[key.Value]; err == nil && first != nil {
			err = fmt.Errorf("the key %q is given twice, first on line %d: remove or rename one", codec.Cut(key.Value, 80), first.Line)
		}
		if err == nil && key.Kind != yaml.ScalarNode {
			err = fmt.Errorf("a key is text, not %s: quote it", describe(key))
		}
		if err != nil {
			f.lose(pair[0], "%v", err)
			p.partial = true
			continue
		}
		own[key.Value] = pair[0]
		entries = append(entries, entry{key.Value, pair[0], pair[1]})
	}
	i := slices.IndexFunc(entries, func(e entry) bool { return e.key.Tag == "!!merge" })
	if i < 0 {
		return entries
	}
	sources := []*yaml.Node{entries[i].value}
	if list := target(sources[0]); list.Kind == yaml.SequenceNode {
		sources = list.Content
	}
	var merged []entry
	for _, source := range sources {
		if target(source).Kind != yaml.MappingNode {
			f.lose(source, "<< merges mappings, not %s: give it an alias, as in <<: *defaults", describe(target(source)))
			p.partial = true
			continue
		}
		for _, e := range f.entries(p, target(source)) {
			if own[e.name] == nil {
				own[e.name] = e.key
				merged = append(merged, e)
			}
		}
	}
	return slices.Replace(entries, i, i+1, merged...)
}
