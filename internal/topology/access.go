package topology

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/subjects"
)

// SubmitterEndpoints are the endpoints that are also served at [SubmitterAPI].
func SubmitterEndpoints() []Endpoint {
	return []Endpoint{APIStart, APIPut, APIShow, APIWait, APIGet, APIHistory, APIRecent, APIAnswer, APICancel, APIMachine, APIRole}
}

// SubmitterAPI is the subject of an endpoint for a caller that may see only the runs that it started.
// The subject names the caller, so that the server can vouch for it.
func SubmitterAPI(n subjects.Namespace, submitter string, e Endpoint) string {
	return string(n) + ".submitter." + submitter + "." + string(e)
}

// StartBy is where the server puts a start that a submitter has sent to a subject of the inbox. No submitter may publish
// there, since it has too many tokens.
func StartBy(subject, submitter string) string { return subject + ".by." + submitter }

// CutSubmitter is the inverse of [StartBy], for the tokens that follow the machine's name.
func CutSubmitter(tokens []string) (rest []string, submitter string) {
	if n := len(tokens); n >= 2 && tokens[n-2] == "by" {
		return tokens[:n-2], tokens[n-1]
	}
	return tokens, ""
}

// Forwarded is the subject of an endpoint for a coordinator that passes on the request of another principal.
func Forwarded(n subjects.Namespace, e Endpoint) string { return Coordinator(n, "for."+string(e)) }

// Acks are the two forms of the subjects that acknowledge an agent's summons.
func Acks(n subjects.Namespace, agent string) []string {
	consumer := SummonStream(n) + "." + naming.Escape(agent)
	return []string{"$JS.ACK." + consumer + ".*.*.*.*.*", "$JS.ACK.*.*." + consumer + ".*.*.*.*.>"}
}

// kinds has the second token of every subject in a namespace.
var kinds = []string{
	subjects.KindInput, subjects.KindStart, subjects.KindAnswer, "summon", "write", "cancel", "worker", "event", "token",
	"outbox", "refused", "value", "catalog", "coordinator", "api", "submitter", "revision", "archive", "via", "trigger",
}

// Reserved reports whether a subject could mean something to the server, or to a mesh in any namespace.
func Reserved(subject string) bool {
	first, rest, _ := strings.Cut(subject, ".")
	kind, _, _ := strings.Cut(rest, ".")
	return strings.HasPrefix(first, "$") || strings.HasSuffix(first, "=relay") ||
		!strings.HasPrefix(first, "_INBOX") && slices.Contains(kinds, kind)
}
