package reducer

import (
	"slices"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Asks reports whether [Waits] would give a field for a person. It loads and evaluates nothing.
func Asks(env Env, record *schemas.Record) bool {
	r := run{Record: record, env: env}
	return slices.ContainsFunc(r.openFields(), func(q machine.Requirement) bool { return q.From == schemas.FromUser })
}
