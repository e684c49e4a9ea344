package wire

import (
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Stop is why a reply ended.
type Stop int

// The reasons.
const (
	Missing Stop = iota
	Unknown
	Done
	Called // there must be calls
	Paused
	TokenLimit
	ContextLimit
	Refused
	Failed // at the server
)

// stopOf has one list for all APIs, since gateways pass on the words of whatever is behind them.
func stopOf(reason string) Stop {
	switch strings.ToLower(reason) {
	case "stop", "stop_sequence", "stop_token", "stopped", "end", "end_turn", "end_of_turn", "end_of_text", "eos", "eos_token", "eot",
		"complete", "completed", "done", "finished", "normal":
		return Done
	case "tool_calls", "tool_call", "tool_use", "function_call":
		return Called
	case "pause_turn":
		return Paused
	case "length", "max_tokens", "max_output_tokens":
		return TokenLimit
	case "model_length", "model_context_window_exceeded":
		return ContextLimit
	case "content_filter", "content_filtered", "refusal", "safety", "recitation", "prohibited_content", "guardrail_intervened":
		return Refused
	case "error", "abort", "insufficient_system_resource", "malformed_function_call":
		return Failed
	}
	return Unknown
}

func (d *Draft) failure() error {
	switch d.Stop {
	case Missing:
		return &model.Error{Message: "the reply broke off before its end", Transient: true}
	case Failed:
		return &model.Error{Message: "the server gave up on the reply: " + d.Reason, Transient: true}
	case Unknown:
		return &model.Error{Message: "the reply stopped for an unknown reason: " + d.Reason}
	case TokenLimit:
		return d.truncation()
	case ContextLimit:
		return d.overflow(windowFull)
	case Refused:
		return &model.Error{Message: "the model refused: " + d.Reason, Final: true, Refusal: true}
	}
	return nil
}

const windowFull = "the reply was truncated, because the model's context window is full"

// truncation tells the limit on a reply from a full window, for which llama.cpp and others give the same reason.
func (d *Draft) truncation() *model.Error {
	in, out := d.tokens().Input, d.tokens().Output
	switch {
	case d.limit == 0:
		message := fmt.Sprintf("the reply was truncated at %d tokens in all: the model's context window is full, or the server has "+
			"its own limit on a reply", in+out)
		if d.own || in < out { // a smaller request would make little room
			return &model.Error{Message: message}
		}
		return d.overflow(message)
	case d.Usage.Output > 0 && out < d.limit*9/10: // servers differ by a few tokens in what they count
		return d.overflow(fmt.Sprintf("%s (%d tokens in, %d out)", windowFull, in, out))
	}
	return &model.Error{Message: "the reply was truncated at the token limit; raise the model's max_tokens"}
}

// overflow is the failure of a reply that has filled the window.
func (d *Draft) overflow(message string) *model.Error {
	failure := &model.Error{Message: message, Overflow: true}
	if d.Usage.Input > 0 {
		failure.Window, failure.Tokens = d.Usage.Input+d.Usage.Output, d.Usage.Input
	}
	return failure
}
