// Package topology names the streams of a mesh, and the subjects that only its coordinators and workers use.
// Those that users' programs publish and subscribe to are in package subjects, whose rules hold here too.
package topology

import (
	"strings"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/subjects"
)

// Unescape is the inverse of [naming.Escape].
func Unescape(token string) string { return strings.ReplaceAll(token, "=", ".") }

// Split returns the tokens of a subject that follow the namespace.
func Split(subject string) []string { return strings.Split(subject, ".")[1:] }

// Summon carries one [schemas.Summon].
func Summon(n subjects.Namespace, agent, run, token string) string {
	return string(n) + ".summon." + naming.Escape(agent) + "." + run + "." + token
}

// Write takes a worker's [protocol.Write] as a request.
func Write(n subjects.Namespace, agent, run string) string {
	return string(n) + ".write." + naming.Escape(agent) + "." + run
}

// Cancel tells an agent's workers at once that a call is closed. It has no body.
func Cancel(n subjects.Namespace, agent, run, token string) string {
	return string(n) + ".cancel." + naming.Escape(agent) + "." + run + "." + token
}

// Worker takes a [schemas.Hello] as a request.
func Worker(n subjects.Namespace, agent string) string {
	return string(n) + ".worker." + naming.Escape(agent)
}

// Pull is where an agent's workers ask JetStream for summons.
func Pull(n subjects.Namespace, agent string) string { return PullIn(n, "", agent) }

// PullIn is [Pull] for a worker that is outside JetStream's domain, behind a leaf link.
func PullIn(n subjects.Namespace, domain, agent string) string {
	return JetStream(domain) + "CONSUMER.MSG.NEXT." + SummonStream(n) + "." + naming.Escape(agent)
}

// JetStream begins the subjects of JetStream's API in a domain or, with none, on the connected server.
func JetStream(domain string) string {
	if domain == "" {
		return "$JS.API."
	}
	return "$JS." + domain + ".API."
}

// Coordinator is where one coordinator shows that it is connected.
func Coordinator(n subjects.Namespace, id string) string { return string(n) + ".coordinator." + id }
