// Package setting fills in the keys of an entry that take values from the worker's environment.
package setting

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/spec"
)

// Reader expands the keys of one entry, and gathers what is wrong with them. The zero value is ready.
type Reader struct {
	// Secrets is what must be masked in the errors of whatever uses the keys.
	Secrets secret.Set
	faults  []error
}

// Err reports every variable that is unset, and every fault of syntax.
func (r *Reader) Err() error { return errors.Join(r.faults...) }

// Faults joins errors, and says of each one whose it is, so that each line of a report stands alone.
func Faults(owner string, faults ...error) error {
	var named []error
	for _, fault := range faults {
		if joined, ok := fault.(interface{ Unwrap() []error }); ok {
			named = append(named, Faults(owner, joined.Unwrap()...))
		} else if fault != nil {
			named = append(named, fmt.Errorf("%s: %w", owner, fault))
		}
	}
	return errors.Join(named...)
}

// Plain expands a key whose value errors may show, such as a model's name.
func (r *Reader) Plain(key, text string) string { return r.expand(key, text, func(string) {}) }

// Secret expands a key whose values they may not, such as a url or a header.
func (r *Reader) Secret(key, text string) string { return r.expand(key, text, r.hide) }

// Headers returns an entry's headers as they are sent.
func (r *Reader) Headers(written map[string]string) map[string]string {
	headers := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		value, err := spec.HeaderValue(name, r.Secret("the header "+name, written[name]))
		if err = cmp.Or(spec.CheckHeaderName(name), err); err != nil {
			r.faults = append(r.faults, err)
		}
		headers[name], r.Secrets = value, r.Secrets.WithHeader(name, value)
	}
	return headers
}

// Env returns the items of env as NAME=value. One that is only a NAME passes that variable on.
func (r *Reader) Env(items []string) (env []string) {
	for _, item := range items {
		if err := spec.CheckEnv(item); err != nil {
			r.faults = append(r.faults, err)
			continue
		}
		name, value, given := strings.Cut(item, "=")
		if given {
			value = r.Secret("env", value)
		} else {
			value = r.value("env", spec.Variable{Name: name})
			r.hide(value)
		}
		env = append(env, name+"="+value)
	}
	r.Secrets = append(r.Secrets, secret.In(env)...)
	return env
}

func (r *Reader) expand(key, text string, found func(value string)) string {
	expanded, err := spec.Expand(text, func(v spec.Variable) string {
		value := r.value(key, v)
		found(value)
		return value
	})
	if err != nil {
		r.faults = append(r.faults, fmt.Errorf("%s: %w", key, err))
	}
	return expanded
}

// value takes the default for an empty variable too, as a shell does.
func (r *Reader) value(key string, v spec.Variable) string {
	value, set := os.LookupEnv(v.Name)
	switch {
	case value == "" && v.HasDefault:
		return v.Default
	case !set:
		r.faults = append(r.faults, fmt.Errorf("%s needs the environment variable %s, which is not set", key, v.Name))
	}
	return value
}

// hide also takes a URL apart, since errors and servers show it in pieces.
func (r *Reader) hide(value string) {
	r.Secrets = r.Secrets.With(value)
	if u, err := url.Parse(strings.TrimSpace(value)); err == nil && u.Host != "" {
		path := strings.TrimRight(u.EscapedPath(), "/")
		r.Secrets = r.Secrets.WithAddress(u).With(u.Host+path, u.Host, u.Hostname(), path, strings.TrimRight(u.Path, "/"))
	}
}
