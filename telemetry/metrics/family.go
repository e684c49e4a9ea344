package metrics

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// maxNames bounds the machines, the agents, and the pairs of machine and state that get series of their own.
	maxNames = 1000
	// other stands for all the rest. No name can look like it.
	other = "(other)"
)

type name struct{ first, second string }

// family finds the series of a name without a lock or an allocation, and makes them at its first use.
type family[T any] struct {
	create func(name) T
	adding sync.Mutex
	known  atomic.Pointer[map[name]T]
}

func newFamily[T any](create func(name) T) *family[T] {
	f := &family[T]{create: create}
	f.known.Store(&map[name]T{})
	return f
}

func (f *family[T]) of(first, second string) T {
	known := *f.known.Load()
	series, found := known[name{first, second}]
	if !found && len(known) > maxNames {
		return known[name{other, other}]
	}
	if !found {
		return f.add(name{strings.Clone(first), strings.Clone(second)})
	}
	return series
}

func (f *family[T]) add(n name) T {
	f.adding.Lock()
	defer f.adding.Unlock()
	known := maps.Clone(*f.known.Load())
	if _, found := known[n]; !found && len(known) >= maxNames {
		n = name{other, other}
	}
	if _, found := known[n]; !found {
		known[n] = f.create(name{label(n.first), label(n.second)})
		f.known.Store(&known)
	}
	return known[n]
}

// label keeps a record that another program wrote from making the library panic.
func label(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
