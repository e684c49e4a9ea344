package machine

import (
	"regexp"

	"github.com/stagebell/stagebell/internal/spec"
)

// withStandIns puts a word in the place of each variable, so that the text around them can be checked.
func withStandIns(text string) string {
	text, _ = spec.Expand(text, func(v spec.Variable) string { return "<" + v.Name + ">" }) // its error has been reported
	return text
}

// variables checks the form of each ${NAME} in a key that the worker expands.
func (u *unit) variables(at *string) (ok bool) {
	_, err := spec.Expand(*at, func(spec.Variable) string { return "" })
	return !u.Bad(at) && u.check(at, err)
}

// expanded is [unit.variables] that also returns the key's value. That is known if the key has no variable and no fault.
func (u *unit) expanded(at *string) (text string, known bool) {
	known = true
	text, err := spec.Expand(*at, func(spec.Variable) string {
		known = false
		return ""
	})
	return text, u.check(at, err) && known
}

func (u *unit) environment(items []string) {
	for i := range items {
		if item := &items[i]; !u.Bad(item) && u.check(item, spec.CheckEnv(*item)) {
			u.variables(item)
			u.bareVariable(item)
		}
	}
}

var inputName = regexp.MustCompile(`(?:^|[^${])(\{[A-Za-z_][\w-]*\})`)

// setting returns a key that only variables fill in, with stand-ins for them, unless it has a fault.
func (u *unit) setting(at *string, what string) (text string, ok bool) {
	if !u.variables(at) || ownBraces.MatchString(*at) {
		return "", false
	}
	if found := inputName.FindStringSubmatch(*at); found != nil {
		u.Warnf(at, "%s takes nothing from the input, so %s would stay as it is: for a variable, write $%[2]s", what, found[1])
	}
	u.bareVariable(at)
	return withStandIns(*at), true
}

var shellVariable = regexp.MustCompile(`(?:^|[\s=/:])\$[A-Z][A-Z0-9_]+(?:$|[\s/:&])`)

// bareVariable warns of $NAME, as a shell has it. The finding does not quote it, since it may be part of a secret.
func (u *unit) bareVariable(at *string) {
	if shellVariable.MatchString(*at) {
		u.Warnf(at, "$NAME stays as it is: for a variable, write ${NAME}")
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
