package topology

import (
	"strings"

	"github.com/stagebell/stagebell/subjects"
)

// Endpoint is a request of the API. Its comment gives the request and the reply.
type Endpoint string

// The endpoints.
const (
	APIShow        Endpoint = "read.show"        // RunRequest, Run
	APIWait        Endpoint = "read.wait"        // RunRequest, Run
	APIHistory     Endpoint = "read.history"     // HistoryRequest, Page[Event]
	APITranscript  Endpoint = "read.transcript"  // HistoryRequest, Page[TranscriptItem]
	APIList        Endpoint = "read.list"        // ListRequest, Page[Summary]
	APICensus      Endpoint = "read.census"      // ListRequest, Page[Count]
	APIUsage       Endpoint = "read.usage"       // UsageRequest, Page[Total]
	APIRecent      Endpoint = "read.recent"      // RecentRequest, []Event
	APIInspect     Endpoint = "read.inspect"     // InspectRequest, Inspection
	APIText        Endpoint = "read.text"        // TextRequest, TextReply
	APIRefused     Endpoint = "read.refused"     // PageRequest, Page[Refusal], newest first
	APIWorkers     Endpoint = "read.workers"     // PageRequest, Page[AgentStatus]
	APIDefinitions Endpoint = "read.definitions" // DefinitionsRequest, Page[Applied]
	APIRevisions   Endpoint = "read.revisions"   // RevisionsRequest, Page[Applied]
	APIMachine     Endpoint = "read.machine"     // MachineRequest, Machine
	APIRole        Endpoint = "read.role"        // {}, RoleReply
	APIGet         Endpoint = "read.get"         // PartRequest, bytes
	APIPut         Endpoint = "control.put"      // bytes, {}
	APIApply       Endpoint = "control.apply"    // ApplyRequest, []Applied
	APIRollback    Endpoint = "control.rollback" // RollbackRequest, []Applied
	APIRemove      Endpoint = "control.remove"   // RemoveRequest, []Applied
	APIStart       Endpoint = "control.start"    // StartRequest, Run
	APIAnswer      Endpoint = "control.answer"   // AnswerRequest, Summary
	APICancel      Endpoint = "control.cancel"   // RunRequest, Summary
	APIRetry       Endpoint = "control.retry"    // RetryRequest, Summary
	APIFork        Endpoint = "control.fork"     // ForkRequest, Summary
	APIMigrate     Endpoint = "control.migrate"  // MigrateRequest, Migration
	APIPause       Endpoint = "control.pause"    // PauseRequest, {}
	APIResume      Endpoint = "control.resume"   // PauseRequest, {}
	APIPurge       Endpoint = "control.purge"    // PurgeRequest, {}
)

// Verb is the endpoint's last word.
func (e Endpoint) Verb() string {
	_, verb, _ := strings.Cut(string(e), ".")
	return verb
}

// API is the subject of an endpoint.
func API(n subjects.Namespace, e Endpoint) string { return string(n) + ".api." + string(e) }
