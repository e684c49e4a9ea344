package spec

import (
	"errors"
	"regexp"
	"strings"
)

// Variable is ${Name} or ${Name:-Default} in one of an entry's keys that its worker expands.
type Variable struct {
	Name, Default string
	HasDefault    bool
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^{}]*)?\})?`)

// Expand puts a value in the place of each variable, and ${ in that of $${. Values are not expanded in their turn.
// The error does not quote the text, which may be a secret.
func Expand(text string, value func(Variable) string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(match string) string {
		switch {
		case match == "$${":
			return "${"
		case match == "${" || err != nil:
			err = errors.New("a variable is ${NAME} or ${NAME:-default}, with no braces in the default: for the text ${, write $${")
			return match
		}
		var v Variable
		v.Name, v.Default, v.HasDefault = strings.Cut(match[len("${"):len(match)-len("}")], ":-")
		return value(v)
	})
	return expanded, err
}

// CheckEnv returns what is wrong with the form of an item of env, without its value.
func CheckEnv(item string) error {
	name, _, _ := strings.Cut(item, "=")
	if name == "" || strings.ContainsAny(name, " :$") || strings.ContainsRune(item, 0) {
		return errors.New("an item of env is NAME=value, or the NAME of a variable to pass on")
	}
	return nil
}
