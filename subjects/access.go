package subjects

import (
	"slices"
	"strings"
)

// SubmitterEndpoints are the endpoints that are also served at [Namespace.SubmitterAPI].
func SubmitterEndpoints() []Endpoint { return []Endpoint{APIStart, APIPut, APIShow, APIWait, APIGet} }

// SubmitterAPI is the subject of an endpoint for a caller that may see only the runs that it started.
// The subject names the caller, so that the server can vouch for it.
func (n Namespace) SubmitterAPI(submitter string, e Endpoint) string {
	return string(n) + ".submitter." + submitter + "." + string(e)
}

// Acks are the two forms of the subjects that acknowledge an agent's summons.
func (n Namespace) Acks(agent string) []string {
	consumer := n.SummonStream() + "." + Token(agent)
	return []string{"$JS.ACK." + consumer + ".*.*.*.*.*", "$JS.ACK.*.*." + consumer + ".*.*.*.*.>"}
}

// kinds has the second token of every subject in a namespace.
var kinds = []string{
	KindInput, KindStart, KindAnswer, "summon", "write", "cancel", "worker", "event", "token",
	"outbox", "refused", "value", "catalog", "coordinator", "api", "submitter", "revision",
}

// Reserved reports whether a subject could mean something to the server, or to a mesh in any namespace.
func Reserved(subject string) bool {
	first, rest, _ := strings.Cut(subject, ".")
	kind, _, _ := strings.Cut(rest, ".")
	return strings.HasPrefix(first, "$") || !strings.HasPrefix(first, "_INBOX") && slices.Contains(kinds, kind)
}
