package gateway

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/filter"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// search is a filter and an order, as a URL has them. Its parameters are those of GET /v1/runs, and "order", which
// is "oldest" or "newest". Since a form sends all its controls, a blank one counts as none, and "field" with "value"
// stands for a "where".
type search struct {
	Filter client.Filter
	path   string
	query  url.Values // only the search's own parameters, as they were typed
}

// searchOf reads a query, for links to a path. With an error, the search still has what was typed.
func searchOf(path string, given url.Values) (search, error) {
	s := search{path: path, query: url.Values{}}
	keep := func(name string) {
		for _, text := range given[name] {
			if text = strings.TrimSpace(text); text != "" {
				s.query.Add(name, text)
			}
		}
	}
	for _, p := range filter.Params() {
		keep(p.Name)
	}
	keep("order")
	if value := strings.TrimSpace(given.Get("value")); value != "" {
		field := given.Get("field") + "="
		others := slices.DeleteFunc(s.query["where"], func(pair string) bool { return strings.HasPrefix(pair, field) })
		s.query["where"] = append(others, field+value)
	}
	f, err := filter.Read(s.query)
	s.Filter = client.Filter{
		Machine: f.Machine, Status: f.Status, State: f.State, Thread: f.Thread, Since: timeOf(f.Since), Until: timeOf(f.Until),
		Where: f.Where, Error: f.Error, Search: f.Search, Held: f.Held, Asking: f.Asking, Uncompensated: f.Uncompensated, Roots: f.Roots,
		Oldest: s.Get("order") == "oldest",
	}
	if order := s.Get("order"); err == nil && order != "" && order != "oldest" && order != "newest" {
		err = protocol.Errorf(schemas.CodeInvalid, "the order is oldest or newest")
	}
	return s, err
}

func timeOf(t schemas.Time) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return t.Std()
}

// Get returns what was typed for a parameter.
func (s search) Get(name string) string { return s.query.Get(name) }

// Narrow reports whether it has any filter.
func (s search) Narrow() bool { return len(s.Hidden("order")) > 0 }

// quick reports whether a page may repeat the search unasked. One for text may read every run.
func (s search) quick() bool { return s.Filter.Search == "" && s.Filter.Error == "" }

// At returns the same search for another path.
func (s search) At(path string) search {
	s.path = path
	return s
}

// With returns a link to the first page of the search, with some pairs of names and values set. An empty value takes one away.
func (s search) With(pairs ...string) string {
	query := url.Values{}
	maps.Copy(query, s.query)
	for i := 0; i+1 < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: s.path, RawQuery: query.Encode()}).String()
}

// term is one parameter of a search, with a link to the search that lacks it.
type term struct{ Name, Value, Without string }

// Hidden returns the terms that a form must carry, given the names of its own controls.
func (s search) Hidden(controls ...string) (terms []term) {
	for _, name := range slices.Sorted(maps.Keys(s.query)) {
		for i, value := range s.query[name] {
			if !slices.Contains(controls, name) {
				less := search{path: s.path, query: maps.Clone(s.query)}
				less.query[name] = slices.Delete(slices.Clone(s.query[name]), i, i+1)
				terms = append(terms, term{name, value, less.With()})
			}
		}
	}
	return terms
}

// pager has the links to the first page and the next, or "" where there is none.
type pager struct {
	First, Next string
	Oldest      bool // comes first
}

func (s search) pager(after, next string) pager {
	p := pager{Oldest: s.Filter.Oldest}
	if after != "" {
		p.First = s.With()
	}
	if next != "" {
		p.Next = s.With("after", next)
	}
	return p
}

// list returns the page of n runs that a request's "after" names, without what they wait for.
func (s *site) list(r *http.Request, found search, n int) ([]schemas.Summary, pager, error) {
	f := found.Filter
	f.After, f.Limit, f.Brief = r.FormValue("after"), n+1, true
	runs, err := collect(s.c.List(r.Context(), f))
	if len(runs) > n {
		return runs[:n], found.pager(f.After, protocol.CursorAfter(runs[n-1])), err
	}
	return runs, found.pager(f.After, ""), err
}

// indexed returns the names of a machine's indexed fields, or with no name those of every machine's.
func (s *site) indexed(ctx context.Context, machine string) (names []string, _ error) {
	definitions, err := collect(s.c.Definitions(ctx))
	for _, d := range definitions {
		if machine == "" || machine == d.Name {
			names = append(names, d.Indexed...)
		}
	}
	return choices(names), err
}

// choices sorts names, and drops repeats and blanks.
func choices(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
