package schemas

// Hello is how a worker announces itself, for each agent, when it starts and then three times a lease.
// It is JSON, and the reply is a welcome.
type Hello struct {
	Worker  string `json:"worker"` // unique to the process
	Host    string `json:"host,omitempty"`
	Slots   int    `json:"slots"`
	Running int    `json:"running"`
	Leaving bool   `json:"leaving,omitempty"`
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
