package protocol

import "github.com/stagebell/stagebell/schemas"

// Streamed is the text that a call has streamed, in its result.
type Streamed struct {
	// Text is nil if it is the output.
	Text *schemas.Value `json:"text,omitempty"`
	// Sum is as in the last [schemas.Token]. It is not that of Text if that has been cut.
	Sum uint32 `json:"sum"`
}

// RepeatPrefix stands before the token in a cancel subject that cancels nothing: it asks the call's worker for a reset.
const RepeatPrefix = "="

// TextRequest asks for what a call has streamed. With the Seq of the event of its result, the reply has the text.
// Without, the call's worker is asked for a reset.
type TextRequest struct {
	Run  string `json:"run"`
	Call string `json:"call"`
	Seq  int    `json:"seq,omitempty"`
}

// TextReply is the reply to a [TextRequest].
type TextReply struct {
	Text *schemas.Value `json:"text,omitempty"`
}
