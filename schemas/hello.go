package schemas

// Hello is how a worker announces itself, for each agent, when it starts and then three times a lease.
// It is JSON, and the reply is a welcome.
type Hello struct {
	Worker  string `json:"worker"` // unique to the process
	Host    string `json:"host,omitempty"`
	Slots   int    `json:"slots"`
	Running int    `json:"running"`
	Leaving bool   `json:"leaving,omitempty"`
	// Entry is the [Source.Entry] of the entry that the worker serves, if it has one and is not stopping.
	Entry string `json:"entry,omitempty"`
	// Behind, in a listing, means that another entry has been applied.
	Behind bool `json:"behind,omitempty"`
}

// AgentStatus is an agent's queue and its workers.
type AgentStatus struct {
	Agent   string `json:"agent"`
	Queued  int    `json:"queued"`
	Running int    `json:"running"`
	// Delay is what holds the queued calls back.
	Delay   Delay   `json:"delay,omitempty"`
	Workers []Hello `json:"workers"`
}
