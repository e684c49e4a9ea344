package schemas

import (
	"encoding/json"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
)

// The types of agent. Workers serve the first six; the others are presets, which compile to machines.
const (
	AgentCommand     = "command"
	AgentReact       = "react"
	AgentA2A         = "a2a"
	AgentHTTP        = "http"
	AgentNATS        = "nats"
	AgentExternal    = "external" // served by a worker of your own
	AgentSequential  = "sequential"
	AgentParallel    = "parallel"
	AgentLoop        = "loop"
	AgentPlanExecute = "plan-execute"
	AgentSupervisor  = "supervisor"
)

// Agent is one entry of agents.
type Agent struct {
	// The agent's name. An entry nested in another is known as parent.id.
	ID string `json:"id"`
	// What the agent is.
	Type string `json:"type" enum:"command,react,a2a,http,nats,external,sequential,parallel,loop,plan-execute,supervisor"`
	// What the agent is good for. A supervisor's model is told this of its sub-agents.
	Description string `json:"description,omitempty"`
	// How a call is tried again, where its state does not say.
	Retry *AgentRetry `json:"retry,omitempty"`
	// The limit on one attempt, where the calling state sets none.
	Timeout Duration `json:"timeout,omitempty" zero:"none"`
	// Bounds on its calls, over all its workers.
	Limit Limit `json:"limit,omitzero"`

	// The program and its arguments. No shell reads them.
	Command []string `json:"command,omitempty" for:"command"`
	// What the program reads and prints. The default is text. With jsonl it is started once, and given many calls at a time.
	Format string `json:"format,omitempty" for:"command" enum:"text,json,jsonl"`
	// What the program gets besides the worker's environment: NAME=value, which may have ${NAME}, or the NAME of a variable that must be set.
	Env []string `json:"env,omitempty" for:"command"`
	// The agents and machines that it may call, by suspending.
	Calls []string `json:"calls,omitempty" for:"command,external"`

	// The address of the remote agent. It may have ${NAME}. In that of an http agent, {name} in the path or query takes that key of the input.
	URL string `json:"url,omitempty" for:"a2a,http"`
	// The request's method. The default is POST.
	Method string `json:"method,omitempty" for:"http" enum:"GET,HEAD,POST,PUT,PATCH,DELETE"`
	// The subject that the request goes to. It may have ${NAME}.
	Subject string `json:"subject,omitempty" for:"nats"`
	// The request's headers. A value may have ${NAME}.
	Headers map[string]string `json:"headers,omitempty" for:"a2a,http,nats"`

	// The model that answers.
	Model *Model `json:"model,omitempty" for:"react,plan-execute,supervisor"`
	// The model's standing instructions.
	SystemPrompt string `json:"system_prompt,omitempty" for:"react,plan-execute,supervisor"`
	// What the model may call.
	Tools []Tool `json:"tools,omitempty" for:"react,plan-execute,supervisor"`
	// The most bytes of one tool's result that the model is shown. The default is 262144.
	MaxToolBytes int `json:"max_tool_bytes,omitempty" for:"react,plan-execute,supervisor" min:"1"`
	// A JSON Schema for the answer, which then becomes the call's data.
	OutputSchema json.RawMessage `json:"output_schema,omitempty" for:"react,plan-execute,supervisor"`
	// Where earlier inputs and outputs of the thread are kept.
	Memory *Memory `json:"memory,omitempty" for:"react,plan-execute,supervisor"`
	// Rules for the text that goes in and comes out.
	Guardrails *Guardrails `json:"guardrails,omitempty" for:"react,plan-execute,supervisor"`
	// The most that one call may spend.
	Budget *AgentBudget `json:"budget,omitempty" for:"react,plan-execute,supervisor"`

	// The agents to call: entries of their own, or names.
	SubAgents []SubAgent `json:"sub_agents,omitzero" for:"sequential,parallel,loop,supervisor"`
	// When the sub-agents are done: all (the default), any, settled, or a number of successes.
	Join Join `json:"join,omitempty" for:"parallel"`
	// A CEL condition that ends the loop. It is tested after each round.
	Until string `json:"until,omitempty" for:"loop"`
	// The most rounds; without until, the number of rounds.
	MaxIterations int `json:"max_iterations,omitempty" for:"loop" min:"1"`

	// Dir is the folder of the entry's file, where its programs run.
	Dir string `json:"-"`
}

// SubAgent is the name of an agent or machine that is defined elsewhere, or a nested entry.
type SubAgent struct {
	Name string `json:"-"` // set in place of Agent
	// Remembers is for a supervisor's worker: the sub-agent, or something that it calls, has memory.
	Remembers bool `json:"-"`
	Agent
}

// UnmarshalText reads the form that is only a name.
func (s *SubAgent) UnmarshalText(text []byte) error {
	s.Name = string(text)
	return naming.CheckCallee("sub-agent", s.Name)
}

// MarshalJSON implements [json.Marshaler].
func (s SubAgent) MarshalJSON() ([]byte, error) {
	if s.Name != "" {
		return codec.Marshal(s.Name)
	}
	return codec.Marshal(s.Agent)
}

// AgentRetry is a retry policy, in the spelling of agents entries.
type AgentRetry struct {
	// How many tries, the first included. The default is 1.
	Attempts int `json:"attempts,omitempty" min:"1"`
	// The first wait, which then doubles. The default is 1s.
	Backoff *Duration `json:"backoff,omitempty"`
	// The longest wait. The default is 5m, or backoff if that is longer.
	MaxBackoff *Duration `json:"max_backoff,omitempty"`
}

// Model is a language model and the way to reach it.
type Model struct {
	// The API that the model speaks.
	Provider string `json:"provider" enum:"openai,anthropic"`
	// The provider's name for the model. It may have ${NAME}. The default is a current one, or what ANTHROPIC_MODEL or OPENAI_MODEL names.
	Model string `json:"model,omitempty"`
	// Which of OpenAI's APIs to speak. The default is what the server is found to have.
	API string `json:"api,omitempty" enum:"responses,chat"`
	// Another server that speaks the provider's API. It is sent only the key in api_key_env. It may have ${NAME}.
	BaseURL string `json:"base_url,omitempty"`
	// The name of the environment variable that holds the key.
	APIKeyEnv string `json:"api_key_env,omitempty"`
	// The sampling temperature.
	Temperature *float64 `json:"temperature,omitempty" min:"0"`
	// The most tokens in one reply.
	MaxTokens int64 `json:"max_tokens,omitempty" min:"1"`
	// The most tokens in one request. A longer conversation is made smaller. The default is what the provider takes.
	MaxInputTokens int64 `json:"max_input_tokens,omitempty" min:"1"`
	// More keys for each request, in the API's own words.
	Options json.RawMessage `json:"options,omitempty"`
	// What a million tokens cost. A cost budget needs it.
	Price *Price `json:"price,omitempty"`
	// The models that go on with the conversation, in order, when this one is down or its quota is spent.
	Fallback []Model `json:"fallback,omitempty"`
}

// Price is the cost of a million tokens.
type Price struct {
	Input  float64 `json:"input" min:"0"`  // Of tokens that the model reads.
	Output float64 `json:"output" min:"0"` // Of tokens that the model writes.
	// Of input that is read from the provider's cache. The default is the price of input.
	CacheRead *float64 `json:"cache_read,omitempty" min:"0"`
	// Of input that is written to the provider's cache. The default is the price of input.
	CacheWrite *float64 `json:"cache_write,omitempty" min:"0"`
}

// Tool is something that a model may call.
type Tool struct {
	// The name that the model sees.
	Name string `json:"name"`
	// What the tool is.
	Type string `json:"type" enum:"function,mcp,command,agent"`
	// What the tool does, for the model.
	Description string `json:"description,omitempty"`
	// A function that is built in, or registered in Go.
	Function string `json:"function,omitempty" for:"function"`
	// The program and its arguments. No shell reads them.
	Command []string `json:"command,omitempty" for:"mcp,command"`
	// The address of an MCP server, in place of command. It may have ${NAME}.
	URL string `json:"url,omitempty" for:"mcp"`
	// What is sent with each request to url. A value may have ${NAME}.
	Headers map[string]string `json:"headers,omitempty" only:"mcp"`
	// The server's names for the tools that the model may see and call. The default is all of them.
	Only []string `json:"only,omitempty" only:"mcp"`
	// The agent or machine to call.
	Agent string `json:"agent,omitempty" only:"agent"`
	// A JSON Schema for the tool's arguments. Those of a machine are its input fields.
	Parameters json.RawMessage `json:"parameters,omitempty" for:"command,agent"`
	// Hosts that web.fetch may reach although they are not public: HOST or HOST:PORT.
	Allow []string `json:"allow,omitempty" for:"function"`
	// More variables for the program: NAME to pass one on, or NAME=value, which may have ${NAME}. An MCP server gets only these and basic ones.
	Env []string `json:"env,omitempty" for:"mcp,command"`
	// Arguments that the model does not see, and that neither it nor an approver can set. A value may have templates.
	With map[string]any `json:"with,omitempty"`
	// Whether a person must approve a call: true, or a CEL condition on arguments and tool.
	NeedsApproval string `json:"needs_approval,omitempty" or:"boolean"`
}

// Memory holds earlier inputs and outputs, for each thread.
type Memory struct {
	// Where it is kept: in the mesh (the default), or in Redis.
	Type string `json:"type,omitempty" enum:"kv,redis"`
	// Agents with the same namespace share their memory. The default is the agent's id.
	Namespace string `json:"namespace,omitempty"`
	// How many of the newest entries the model is shown.
	Last int `json:"last,omitempty" min:"1"`
	// Remember each call's tool calls and their results too.
	Tools bool `json:"tools,omitempty"`
	// The address of the Redis server. It may have ${NAME}.
	URL string `json:"url,omitempty" for:"redis"`
}

// Guardrails are rules for an agent's text, applied in order.
type Guardrails struct {
	Input  []Guardrail `json:"input,omitempty"`  // For what the agent is sent.
	Output []Guardrail `json:"output,omitempty"` // For what it answers.
}

// Guardrail is exactly one of deny, redact and check.
type Guardrail struct {
	Deny   string `json:"deny,omitempty"`   // A regular expression; a match fails the call.
	Redact string `json:"redact,omitempty"` // A regular expression; matches are masked.
	Check  string `json:"check,omitempty"`  // A CEL condition on text, which must hold.
}

// AgentBudget bounds one call of a model agent.
type AgentBudget struct {
	Budget
	// The most model requests. The default is 30.
	Steps int `json:"steps,omitempty" min:"1"`
}

// Budget bounds what models may consume.
type Budget struct {
	Tokens int64   `json:"tokens,omitempty" min:"1"` // Input and output tokens together.
	Cost   float64 `json:"cost,omitempty" min:"0"`   // In the currency of the models' prices.
}
