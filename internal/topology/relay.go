package topology

import (
	"regexp"
	"strings"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/subjects"
)

// An agent's name is one token of its subjects, so no wildcard stands for the functions of one workflow. A worker whose
// key names only the workflow puts [Via] before each subject. The server passes that on under [Relay], which vouches
// for the workflow, and the leader carries it further if it is about one of that workflow's functions.

var function = regexp.MustCompile(`^(.+)\.[^.]+\.(?:do|enter|input|output|exit|undo|to|if)(?:-.*)?$`)

// WorkflowOf returns the Go workflow whose function an agent is by its name, or "".
func WorkflowOf(agent string) string {
	if match := function.FindStringSubmatch(agent); match != nil {
		return match[1]
	}
	return ""
}

// Via begins the subjects of a worker that goes through the relay.
func Via(n subjects.Namespace, workflow string) string {
	return string(n) + ".via." + naming.Escape(workflow) + "."
}

// Relay is [Via] in the mesh's account. Its first token is no namespace.
func Relay(n subjects.Namespace, workflow string) string {
	return string(n) + "=relay." + naming.Escape(workflow) + "."
}

// Relayed returns the subject that follows [Relay], and its agent. That is "" unless the subject is a hello, a write,
// a pull or an acknowledgement of one of the workflow's functions.
func Relayed(n subjects.Namespace, relayed string) (subject, agent string) {
	parts := strings.SplitN(relayed, ".", 3)
	if len(parts) < 3 {
		return "", ""
	}
	subject = parts[2]
	const shortAck = 9
	tokens := strings.Split(subject, ".")
	switch last, isAck := tokens[len(tokens)-1], strings.HasPrefix(subject, "$JS.ACK."); {
	case subject == Worker(n, last), subject == Pull(n, last):
		agent = last
	case len(tokens) == 4 && subject == Write(n, tokens[2], last):
		agent = tokens[2]
	case isAck && len(tokens) == shortAck && tokens[2] == SummonStream(n):
		agent = tokens[3]
	case isAck && len(tokens) >= shortAck+2 && tokens[4] == SummonStream(n):
		agent = tokens[5]
	}
	if agent = Unescape(agent); naming.CheckCallee("agent", agent) != nil || WorkflowOf(agent) != Unescape(parts[1]) {
		return "", ""
	}
	return subject, agent
}
