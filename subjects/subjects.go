// Package subjects names the subjects of a mesh that users' programs publish and subscribe to.
//
// A name is not checked here: it may hold letters, digits, - and _, and that of a machine also dots.
// Wherever a name is taken, "*" gives the wildcard.
package subjects

import (
	"strings"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
)

// Namespace is the first token of every subject. Two namespaces share nothing.
type Namespace string

// Default is the namespace of a mesh that names none.
const Default Namespace = "stagebell"

// Parse checks a namespace. The empty name is [Default].
func Parse(name string) (Namespace, error) {
	if name == "" {
		return Default, nil
	}
	return Namespace(name), naming.Check("namespace", name)
}

// The second tokens of the inbox's subjects.
const (
	KindInput  = "input"
	KindStart  = "start"
	KindAnswer = "answer"
)

// Input starts a run with plain text. The run id may be empty.
func (n Namespace) Input(machine, run string) string {
	return strings.TrimSuffix(string(n)+"."+KindInput+"."+naming.Escape(machine)+"."+run, ".")
}

// Start starts a run with a JSON object, as schemas/start.schema.json describes it.
func (n Namespace) Start(machine string) string {
	return string(n) + "." + KindStart + "." + naming.Escape(machine)
}

// Answer takes one field as text or, with no field, several as a JSON object.
func (n Namespace) Answer(run, field string) string {
	return strings.TrimSuffix(string(n)+"."+KindAnswer+"."+run+"."+field, ".")
}

// Unknown stands in an event's subject for a machine or run that a refused message did not name.
const Unknown = "_"

// Event carries one [schemas.Event], live.
func (n Namespace) Event(machine, run string, t schemas.EventType) string {
	return string(n) + ".event." + naming.Escape(machine) + "." + run + "." + string(t)
}

// Tokens carries a run's [schemas.Token]s, live.
func (n Namespace) Tokens(run string) string { return string(n) + ".token." + run }

// Outbox keeps endings and emitted events for other systems.
func (n Namespace) Outbox(machine string, t schemas.EventType) string {
	return string(n) + ".outbox." + naming.Escape(machine) + "." + string(t)
}

// Refused keeps each [schemas.Refusal].
func (n Namespace) Refused() string { return string(n) + ".refused" }
