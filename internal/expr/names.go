package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Nearest returns the candidate that name is most likely a slip for, or "". The order of the candidates
// does not matter.
func Nearest(name string, candidates []string) string {
	if len(name) > 2*schemas.MaxNameLength {
		return ""
	}
	name = strings.ToLower(name)
	best, least := "", min((len(name)+2)/3, len(name)-1)
	for _, candidate := range candidates {
		if max(len(candidate)-len(name), len(name)-len(candidate)) > least {
			continue
		}
		d := slips(name, strings.ToLower(candidate))
		if d < least || d == least && (best == "" || candidate < best) {
			best, least = candidate, d
		}
	}
	return best
}

// slips is the edit distance, but counts two neighbours that changed places as one slip.
func slips(a, b string) int {
	d := levenshtein.ComputeDistance(a, b)
	for i := 1; d == 2 && len(a) == len(b) && i < len(a); i++ {
		if a[i-1] == b[i] && a[i] == b[i-1] && a[i] != b[i] && a[:i-1] == b[:i-1] && a[i+1:] == b[i+1:] {
			return 1
		}
	}
	return d
}

// maxSearches keeps a machine with thousands of names and as many mistakes from taking quadratic time.
const maxSearches = 200

func (e *Env) nearest(name string, candidates []string) string {
	if len(candidates) > 100 {
		e.searches++
		if e.searches > maxSearches {
			return ""
		}
	}
	return Nearest(name, candidates)
}

// names are the members of a variable such as context or visits.
type names struct {
	root, noun string
	list       []string
	has        map[string]bool
	open       bool // any other name is a member too
}

func (n *names) add(name string) {
	if n.has == nil {
		n.has = map[string]bool{}
	}
	n.list, n.has[name] = append(n.list, name), true
}

func fixedNames(root string, members ...string) *names {
	n := &names{root: root, noun: "field"}
	for _, member := range members {
		n.add(member)
	}
	return n
}

var (
	errorNames = fixedNames("error", "kind", "message", "state", "code")
	runNames   = fixedNames("run", "id", "startedAt", "thread", "submitter")
	undoNames  = fixedNames("undo", "key", "input", "finished")
)

// members returns nil if the variable has no fixed members, or does not exist here.
func (c *compiler) members(variable string) *names {
	for _, n := range []*names{&c.fields, &c.states, errorNames, runNames, undoNames} {
		if n.root == variable && c.knows(variable) {
			return n
		}
	}
	return nil
}

// spell is how an expression names a member.
func (n *names) spell(name string) string {
	if IsIdentifier(name) {
		return n.root + "." + name
	}
	return n.root + ".`" + name + "`"
}

// IsIdentifier reports whether name may follow a dot. Most of CEL's reserved words may.
func IsIdentifier(name string) bool {
	return name != "" && !isDigit(name[0]) && span(name, isWordByte) == len(name) &&
		!slices.Contains([]string{"in", "true", "false", "null"}, name)
}

func (e *Env) unknown(n *names, name string) string {
	message := fmt.Sprintf("%s has no %s %q", n.root, n.noun, codec.Cut(name, schemas.MaxNameLength))
	if near := e.nearest(name, n.list); near != "" {
		return message + ": did you mean " + n.spell(near) + "?"
	}
	if len(n.list) == 0 {
		return message + ": none is declared"
	}
	return message + ": it has " + some(n.list)
}

// some lists the first few names.
func some(list []string) string { return codec.Some(list, 12, ", ") }
