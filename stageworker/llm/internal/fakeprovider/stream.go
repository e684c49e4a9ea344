package fakeprovider

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

type object = map[string]any

// stream writes one reply as server-sent events.
type stream struct {
	Reply
	w         http.ResponseWriter
	left      <-chan struct{}
	signature string
}

func (s *stream) write(format Format) {
	switch format {
	case Chat:
		s.chat()
	case Responses:
		s.responses()
	case Messages:
		s.messages()
	}
}

func (s *stream) send(name string, event object) {
	if name != "" {
		event["type"] = name
		fmt.Fprintf(s.w, "event: %s\n", name)
	}
	data, _ := json.Marshal(event)
	fmt.Fprintf(s.w, "data: %s\n\n", data)
	_ = http.NewResponseController(s.w).Flush()
}

func (s *stream) words(send func(string)) {
	for word := range strings.SplitAfterSeq(s.Text, " ") {
		send(word)
	}
	if s.Hold != nil {
		select {
		case <-s.Hold:
		case <-s.left:
			panic(http.ErrAbortHandler)
		}
	}
}

func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

func (s *stream) chat() {
	delta := func(delta object) { s.send("", object{"choices": []object{{"index": 0, "delta": delta}}}) }
	if s.Thinking != "" {
		delta(object{"reasoning": s.Thinking})
	}
	s.words(func(word string) { delta(object{"content": word}) })
	done := "stop"
	for i, call := range s.Calls {
		done = "tool_calls"
		first := object{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name}}
		if i == 0 && s.Thinking != "" {
			first["extra_content"] = object{"google": object{"thought_signature": s.signature}}
		}
		delta(object{"tool_calls": []object{first}})
		for _, half := range halves(call.Arguments) {
			delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": half}}}})
		}
	}
	if s.Stop == Broken {
		return
	}
	reason := map[Stop]string{Done: done, Length: "length", Refusal: "content_filter", Unknown: "sunspots"}[s.Stop]
	s.send("", object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": reason}}})
	s.send("", object{"choices": []object{}, "usage": object{"prompt_tokens": s.Usage.Input, "completion_tokens": s.Usage.Output}})
	fmt.Fprint(s.w, "data: [DONE]\n\n")
}

func (s *stream) responses() {
	output := []object{}
	done := func(item object) {
		s.send("response.output_item.done", object{"output_index": len(output), "item": item})
		output = append(output, item)
	}
	s.send("response.created", object{"response": object{"status": "in_progress", "error": nil}})
	if s.Thinking != "" {
		done(object{"type": "reasoning", "id": "rs_1", "summary": []object{}, "encrypted_content": s.signature})
	}
	s.words(func(word string) { s.send("response.output_text.delta", object{"delta": word}) })
	if s.Text != "" {
		done(object{"type": "message", "id": "msg_1", "role": "assistant", "content": []object{{"type": "output_text", "text": s.Text}}})
	}
	for _, call := range s.Calls {
		s.send("response.function_call_arguments.delta", object{"delta": call.Arguments})
		done(object{"type": "function_call", "id": "fc_" + call.ID, "call_id": call.ID, "name": call.Name, "arguments": call.Arguments})
	}
	if s.Stop == Broken {
		return
	}
	status := "completed"
	response := object{"output": output, "usage": object{"input_tokens": s.Usage.Input, "output_tokens": s.Usage.Output}}
	if s.Stop != Done {
		status = "incomplete"
		response["incomplete_details"] = object{
			"reason": map[Stop]string{Length: "max_output_tokens", Refusal: "content_filter", Unknown: "sunspots"}[s.Stop],
		}
	}
	response["status"] = status
	s.send("response."+status, object{"response": response})
}

func (s *stream) messages() {
	index := 0
	delta := func(kind, field, text string) {
		s.send("content_block_delta", object{"index": index, "delta": object{"type": kind, field: text}})
	}
	start := func(block object) { s.send("content_block_start", object{"index": index, "content_block": block}) }
	stop := func() {
		s.send("content_block_stop", object{"index": index})
		index++
	}
	s.send("message_start", object{"message": object{"usage": object{
		"input_tokens": s.Usage.Input - s.Usage.CacheRead - s.Usage.CacheWrite, "output_tokens": 1,
		"cache_read_input_tokens": s.Usage.CacheRead, "cache_creation_input_tokens": s.Usage.CacheWrite,
	}}})
	s.send("ping", object{})
	if s.Thinking != "" {
		start(object{"type": "thinking", "thinking": "", "signature": ""})
		delta("thinking_delta", "thinking", s.Thinking)
		delta("signature_delta", "signature", s.signature)
		stop()
	}
	// The block comes even when it is empty, and is refused if it is sent back so.
	start(object{"type": "text", "text": ""})
	s.words(func(word string) { delta("text_delta", "text", word) })
	stop()
	done := "end_turn"
	for _, call := range s.Calls {
		done = "tool_use"
		start(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}})
		for _, half := range halves(call.Arguments) {
			delta("input_json_delta", "partial_json", half)
		}
		stop()
	}
	if s.Stop == Broken {
		return
	}
	reason := map[Stop]string{Done: done, Length: "max_tokens", Refusal: "refusal", Pause: "pause_turn", Unknown: "sunspots"}[s.Stop]
	s.send("message_delta", object{"delta": object{"stop_reason": reason}, "usage": object{"output_tokens": s.Usage.Output}})
	s.send("message_stop", object{})
}
