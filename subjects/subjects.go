// Package subjects names every subject, stream and bucket of a mesh.
//
// Callers check names with [naming.Check] and [naming.CheckCallee] before they become subjects.
// Wherever a name is taken, "*" gives the wildcard.
package subjects

import (
	"crypto/sha256"
	"encoding/hex"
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

// Token makes one subject token of a nested name: brief.writer travels as brief=writer.
func Token(name string) string { return strings.ReplaceAll(name, ".", "=") }

// Name is the inverse of [Token].
func Name(token string) string { return strings.ReplaceAll(token, "=", ".") }

// Split returns the tokens of a subject that follow the namespace.
func Split(subject string) []string { return strings.Split(subject, ".")[1:] }

// The second tokens of the inbox's subjects.
const (
	KindInput  = "input"
	KindStart  = "start"
	KindAnswer = "answer"
)

// Input starts a run with plain text. The run id may be empty.
func (n Namespace) Input(machine, run string) string {
	return strings.TrimSuffix(string(n)+"."+KindInput+"."+Token(machine)+"."+run, ".")
}

// Start starts a run with a [protocol.StartRequest].
func (n Namespace) Start(machine string) string {
	return string(n) + "." + KindStart + "." + Token(machine)
}

// Answer takes one field as text or, with no field, several as a JSON object.
func (n Namespace) Answer(run, field string) string {
	return strings.TrimSuffix(string(n)+"."+KindAnswer+"."+run+"."+field, ".")
}

// Summon carries one [schemas.Summon].
func (n Namespace) Summon(agent, run, token string) string {
	return string(n) + ".summon." + Token(agent) + "." + run + "." + token
}

// Write takes a worker's [protocol.Write] as a request.
func (n Namespace) Write(agent, run string) string {
	return string(n) + ".write." + Token(agent) + "." + run
}

// Cancel tells an agent's workers at once that a call is closed. It has no body.
func (n Namespace) Cancel(agent, run, token string) string {
	return string(n) + ".cancel." + Token(agent) + "." + run + "." + token
}

// Worker takes a [schemas.Hello] as a request.
func (n Namespace) Worker(agent string) string { return string(n) + ".worker." + Token(agent) }

// Pull is where an agent's workers ask JetStream for summons.
func (n Namespace) Pull(agent string) string { return n.PullIn("", agent) }

// PullIn is [Namespace.Pull] for a worker that is outside JetStream's domain, behind a leaf link.
func (n Namespace) PullIn(domain, agent string) string {
	return JetStream(domain) + "CONSUMER.MSG.NEXT." + n.SummonStream() + "." + Token(agent)
}

// JetStream begins the subjects of JetStream's API in a domain or, with none, on the connected server.
func JetStream(domain string) string {
	if domain == "" {
		return "$JS.API."
	}
	return "$JS." + domain + ".API."
}

// Unknown stands in an event's subject for a machine or run that a refused message did not name.
const Unknown = "_"

// Event carries one [schemas.Event], live.
func (n Namespace) Event(machine, run string, t schemas.EventType) string {
	return string(n) + ".event." + Token(machine) + "." + run + "." + string(t)
}

// Tokens carries a run's [schemas.Token]s, live.
func (n Namespace) Tokens(run string) string { return string(n) + ".token." + run }

// Outbox keeps endings and emitted events for other systems.
func (n Namespace) Outbox(machine string, t schemas.EventType) string {
	return string(n) + ".outbox." + Token(machine) + "." + string(t)
}

// Refused keeps each [schemas.Refusal].
func (n Namespace) Refused() string { return string(n) + ".refused" }

// Record holds the revisions of one run.
func (n Namespace) Record(run string) string { return "$KV." + string(n) + "_runs." + run }

// Memory holds one key of what agents remember.
func (n Namespace) Memory(key string) string { return "$KV." + string(n) + "_memory." + key }

// Meta holds one of the mesh's own few keys.
func (n Namespace) Meta(key string) string { return "$KV." + string(n) + "_meta." + key }

// MemoryKey names a thread's memory in one namespace of agents. It begins with its [MemoryFamily] and a dot.
// Life is that of the summon.
func MemoryKey(thread, life, namespace string) string {
	return MemoryFamily(thread, life) + "." + hash(hash(thread)+namespace)
}

// MemoryFamily is shared by the threads of one life that are the same up to their first "/", as a root
// run's own thread and those of its forEach items are.
func MemoryFamily(thread, life string) string {
	family, _, _ := strings.Cut(thread, "/")
	if life != "" {
		family += "/" + life
	}
	return hash(family)
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Revision has the headers of each revision as it is stored, at most once.
func (n Namespace) Revision(run string) string { return string(n) + ".revision." + run }

// Value holds one part of a stored value.
func (n Namespace) Value(key string) string { return string(n) + ".value." + key }

// Archive holds the segments to which the bucket's older entries have moved.
func (n Namespace) Archive() string { return string(n) + ".archive" }

// Catalog holds one entry for each apply.
func (n Namespace) Catalog() string { return string(n) + ".catalog" }

// Coordinator is where one coordinator shows that it is connected.
func (n Namespace) Coordinator(id string) string { return string(n) + ".coordinator." + id }

// Endpoint is a request of the API. Its comment gives the request and the reply, from [schemas].
type Endpoint string

// The endpoints.
const (
	APIShow        Endpoint = "read.show"        // RunRequest, Run
	APIWait        Endpoint = "read.wait"        // RunRequest, Run
	APIHistory     Endpoint = "read.history"     // HistoryRequest, Page[Event]
	APIList        Endpoint = "read.list"        // ListRequest, Page[Summary]
	APICensus      Endpoint = "read.census"      // ListRequest, Page[Count]
	APIUsage       Endpoint = "read.usage"       // UsageRequest, Page[Total]
	APIRecent      Endpoint = "read.recent"      // RecentRequest, []Event
	APIRefused     Endpoint = "read.refused"     // PageRequest, Page[Refusal], newest first
	APIWorkers     Endpoint = "read.workers"     // PageRequest, Page[AgentStatus]
	APIDefinitions Endpoint = "read.definitions" // DefinitionsRequest, Page[Applied]
	APIGet         Endpoint = "read.get"         // PartRequest, bytes
	APIPut         Endpoint = "control.put"      // bytes, {}
	APIApply       Endpoint = "control.apply"    // ApplyRequest, []Applied
	APIStart       Endpoint = "control.start"    // StartRequest, Run
	APIAnswer      Endpoint = "control.answer"   // AnswerRequest, Summary
	APICancel      Endpoint = "control.cancel"   // RunRequest, Summary
	APIRetry       Endpoint = "control.retry"    // RetryRequest, Summary
	APIFork        Endpoint = "control.fork"     // ForkRequest, Summary
	APIMigrate     Endpoint = "control.migrate"  // MigrateRequest, Migration
	APIPurge       Endpoint = "control.purge"    // PurgeRequest, {}
)

// API is the subject of an endpoint.
func (n Namespace) API(e Endpoint) string { return string(n) + ".api." + string(e) }
