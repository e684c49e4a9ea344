// Package model is the one small interface between an agent and a language model. Implement [Model] to
// use a provider that Stagebell does not have.
package model

import (
	"context"
	"encoding/json"
	"time"
)

// Model makes one request. It does not retry: the agent does, and counts what each try has cost.
type Model interface {
	// Complete calls text with each piece of visible text as it arrives. With an error it may still
	// return a Reply, for its Usage. A reply that was cut short or refused is an error.
	Complete(ctx context.Context, request *Request, text func(string)) (*Reply, error)
}

// Request is a conversation so far. System and Tools do not change, and Messages only grows, for as long as a
// message has its Raw, since providers bind reasoning and caches to all that came before.
type Request struct {
	System   string
	Messages []Message
	Tools    []Tool
	// NoTools forbids calls in this reply.
	NoTools bool
	// Schema, if set, is a JSON Schema that the reply's text should follow. It comes only with NoTools or
	// with no Tools. The agent validates the reply, so a provider may ignore it.
	Schema json.RawMessage
}

// Tool describes something that the model may call. Its name matches ^[a-zA-Z0-9_-]{1,64}$.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"` // the JSON Schema of an object
}

// Role is who a message is from.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
)

// Message is one turn. Transcripts are stored as its JSON.
type Message struct {
	Role Role   `json:"role"`
	Text string `json:"text,omitempty"`
	// Files are the user's, and come before the text.
	Files []File `json:"files,omitempty"`
	// Calls are the assistant's. The next message has one of its Results for each, in the same order.
	Calls   []Call   `json:"calls,omitempty"`
	Results []Result `json:"results,omitempty"`
	// Raw is whatever the provider must get back unchanged, such as signed reasoning.
	Raw json.RawMessage `json:"raw,omitempty"`
	// By tells apart the fallbacks that wrote an assistant's messages. The agent sets it.
	By string `json:"by,omitempty"`
	// Foreign means that another model wrote the message than the one that is sent it. It has no Raw then.
	Foreign bool `json:"-"`
}

// File is a PNG, JPEG, GIF or WebP image, or a PDF document.
type File struct {
	Name      string `json:"name,omitempty"`
	MediaType string `json:"mediaType"`
	// Data is there in a request, and is no part of what is stored.
	Data []byte `json:"-"`

	// The agent sets the rest: the blob that holds the content, its bytes, and a guess at what it takes of a window.
	Ref    string `json:"ref,omitempty"`
	Size   int64  `json:"size"`
	Tokens int64  `json:"tokens,omitempty"`
	// Run is set if the file is remembered from an earlier call, and is the root run that holds it.
	Run string `json:"run,omitempty"`
}

// Call is the model's call of a tool.
type Call struct {
	ID   string `json:"id"` // never empty, and unique in its message
	Name string `json:"name"`
	// Arguments is what the model wrote, which may not be JSON. None is "{}".
	Arguments string `json:"arguments"`
}

// Result answers a [Call].
type Result struct {
	ID     string `json:"id"`
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitempty"`
	Files  []File `json:"files,omitempty"`
}

// Reply is the assistant's next message.
type Reply struct {
	Message Message
	Usage   Usage
	// Paused means that the turn is not over: send the conversation again with this message at its end.
	Paused bool
}

// Usage counts one request's tokens. Where a provider gave no Input or Output, it is an estimate, never 0.
type Usage struct {
	Input  int64 // cached ones included
	Output int64 // reasoning included
	// CacheRead and CacheWrite are the parts of Input that came from the provider's cache, and that went into it.
	CacheRead, CacheWrite int64
}

// Error is a failed request. Any other error is taken as one not worth another try.
type Error struct {
	Message string
	// Transient means that the same request may succeed, though not before RetryAfter.
	Transient  bool
	RetryAfter time.Duration
	// Final means that not even a new attempt at the whole call would help: a quota, a refusal, a bad key.
	Final bool
	// Quota and Refusal say which of those it is. A fallback follows a quota, and never a refusal.
	Quota, Refusal bool
	// Overflow means that the request, or its reply, outgrew the model's window, so that a smaller one may succeed.
	// Window and Tokens are the sizes of the window and of the request, or 0 if the provider has not said.
	Overflow       bool
	Window, Tokens int64
}

func (e *Error) Error() string { return e.Message }
