package schemas

// Need is one thing that a suspended call waits for. With Call it is another call, with Tool an approval, and
// otherwise a question.
type Need struct {
	// ID is the worker's name for it, under which its [Outcome] comes. It goes into the key of a Call, so use
	// the same one for the same piece of work, and for no other.
	ID string `json:"id"`

	// Ask is the text of a question, or of an approval.
	Ask string `json:"ask,omitempty"`
	// Type and Values say what answers a question. The default is a string, and it cannot be a blob.
	Type   Type     `json:"type,omitempty"`
	Values []string `json:"values,omitempty"`
	// From is who may answer a question: [FromUser], which is the default, or [FromSubmitter].
	From From `json:"from,omitempty"`
	// Schema is a JSON Schema, as JSON text, for the answer to a question or for the arguments of an approval.
	Schema string `json:"schema,omitempty"`

	// Tool is what a person is to approve, with Arguments.
	Tool string `json:"tool,omitempty"`
	// Call is a name in the agent's calls, or that of one of its tools of the type agent.
	Call string `json:"call,omitempty"`
	// Input is the text that Call is given.
	Input Value `json:"input,omitzero"`
	// Arguments is a map. A machine gets them as its input fields, and an agent as JSON, in place of its input.
	Arguments Value `json:"arguments,omitzero"`
	// Budget stops Call, with an error of that kind, once the calls of the suspension have together spent more.
	Budget Budget `json:"budget,omitzero"`
}

// Outcome is what has come of a [Need].
type Outcome struct {
	// Value is the answer to a question, the output of a call, or the arguments that are approved.
	Value Value `json:"value"`

	// Approved is false if a person has rejected the tool, perhaps with a Reason. Edited means that the
	// arguments are not those that were asked for.
	Approved bool   `json:"approved,omitempty"`
	Edited   bool   `json:"edited,omitempty"`
	Reason   string `json:"reason,omitempty"`

	// Data and Usage are those of a call. The run has counted the usage already.
	Data  *Value `json:"data,omitempty"`
	Usage Usage  `json:"usage,omitempty"`
	// TookMS is how long a call has taken, which may be less than the suspension.
	TookMS int64 `json:"tookMs,omitempty"`
	// Error is set if a call has failed, or if the need could not be met as it was put.
	Error *Error `json:"error,omitempty"`
}

// ToolTerms is what the run's own revision says of one of an agent's tools.
type ToolTerms struct {
	// With is the map of the tool's hidden arguments. A tool of the type agent has none here: the coordinator adds them.
	With *Value `json:"with,omitempty"`
	// NeedsApproval is as in [Tool]. It holds besides what the worker's own entry says.
	NeedsApproval string `json:"needsApproval,omitempty"`

	// Machine means that the tool calls one. Description is the machine's, and Fields are its input fields
	// but for those that are hidden.
	Machine     bool          `json:"machine,omitempty"`
	Description string        `json:"description,omitempty"`
	Fields      []Requirement `json:"fields,omitempty"`
}
