package wire

import (
	"net/http"
	"strings"
)

// Extra is a set of things in a request that some servers or models refuse. Nothing says which do but a 400,
// which costs no tokens, so the request is then sent without.
type Extra uint32

// The extras.
const (
	Schema             Extra = 1 << iota // the provider holds the reply to Request.Schema
	EncryptedReasoning                   // refused by some models that do not reason
	StreamUsage                          // stream_options
	OldTokenLimit                        // max_tokens, where max_completion_tokens is wanted
	ReasoningWithTools                   // which OpenAI's newer models have only on Responses
	UnlistedTools                        // calls in the history, and no list of tools
	RichParameters                       // tools' schemas that use more than the plainest keywords
)

// blames returns the extra that a refusal is about, or 0.
func (r *rejection) blames(used Extra) Extra {
	if r.status != http.StatusBadRequest && r.status != http.StatusUnprocessableEntity || r.Final || r.overflow {
		return 0
	}
	says := func(word string) bool { return strings.Contains(strings.ToLower(r.Message), word) }
	aboutTools := says("tool") || says("function")
	for _, suspect := range []struct {
		extra Extra
		named bool
	}{
		{EncryptedReasoning, says("encrypted")},
		{StreamUsage, says("stream_options")},
		{OldTokenLimit, says("max_completion_tokens")},
		{ReasoningWithTools, says("reasoning_effort") || aboutTools && says("reasoning")},
		{UnlistedTools, aboutTools},
		{RichParameters, aboutTools},
		// These are refused in too many words to list.
		{Schema, true}, {UnlistedTools, true}, {RichParameters, true},
	} {
		if suspect.named && used&suspect.extra != 0 {
			return suspect.extra
		}
	}
	return 0
}
