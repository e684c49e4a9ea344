package spec

// TriggerSpec turns messages from outside into starts or answers. It has exactly one of nats, webhook and event, and
// exactly one of start and answer. Its expressions read message, headers and now.
type TriggerSpec struct {
	// Its name within the machine, and the last part of a webhook's path.
	Name string `json:"name"`
	// Messages come from a JetStream stream.
	NATS *NATSSource `json:"nats,omitempty"`
	// Messages come as signed requests to POST /hooks/MACHINE/NAME.
	Webhook *WebhookSource `json:"webhook,omitempty"`
	// Messages are the events of another machine.
	Event *EventSource `json:"event,omitempty"`
	// A CEL condition. A message for which it is false is passed over.
	When string `json:"when,omitempty"`
	// Each message starts a run.
	Start *TriggerStart `json:"start,omitempty"`
	// Each message gives event fields to a run.
	Answer *TriggerAnswer `json:"answer,omitempty"`
	// Another place for the answer's submitted.
	Submitted bool `json:"submitted,omitempty"`
}

// NATSSource names messages of an application's stream.
type NATSSource struct {
	// The stream, which the application makes.
	Stream string `json:"stream"`
	// Only messages on this subject count. It may have wildcards after its first token. The default is all.
	Subject string `json:"subject,omitempty"`
}

// The values of a webhook's verify.
const (
	VerifyStandard = "standard"
	VerifyGitHub   = "github"
	VerifyStripe   = "stripe"
	VerifySlack    = "slack"
)

// WebhookSource says how a request proves its sender.
type WebhookSource struct {
	// Whose way of signing it has.
	Verify string `json:"verify" enum:"standard,github,stripe,slack"`
	// The variable, in the environment of serve, that holds the signing secret.
	SecretEnv string `json:"secretEnv"`
}

// EventSource names events of another machine's runs.
type EventSource struct {
	// The other machine.
	Machine string `json:"machine"`
	// One of waiting, completed, failed and cancelled, or the type of an emit.
	Type string `json:"type"`
}

// TriggerStart is the start that a message makes.
type TriggerStart struct {
	// The run's id. A template; by default each message has a run of its own.
	ID string `json:"id,omitempty"`
	// The run's input. A template, or a mapping that is sent as JSON; without it and without set, the message.
	Input Input `json:"input,omitempty"`
	// The run's thread. A template.
	Thread string `json:"thread,omitempty"`
	// Values for input fields.
	Set Ordered[any] `json:"set,omitempty"`
}

// TriggerAnswer is the answer that a message makes. It has exactly one of run and where.
type TriggerAnswer struct {
	// The id of the run. A template.
	Run string `json:"run,omitempty"`
	// The values of indexed fields by which the one live run is found.
	Where Ordered[any] `json:"where,omitempty"`
	// Lets where find runs that submitters have started, though they choose their own fields.
	Submitted bool `json:"submitted,omitempty"`
	// Values for fields that the machine requires from an event.
	Set Ordered[any] `json:"set"`
}
