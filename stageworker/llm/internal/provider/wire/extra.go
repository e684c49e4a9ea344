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
	OptionalFiles                        // images and documents in tools' results, or that are remembered
	UnsignedCalls                        // calls in the history that have no reasoning with them
	ForeignCalls                         // those that another model has made

	// ofHistory are refused for what one conversation holds, which says nothing of the next.
	ofHistory = OptionalFiles | UnsignedCalls | ForeignCalls
)

// blames returns the extra that a refusal is about, or 0.
func (r *rejection) blames(used Extra) Extra {
	invalid := r.status == http.StatusBadRequest || r.status == http.StatusUnprocessableEntity
	if !invalid && !r.noFiles || r.Final || r.Overflow {
		return 0
	}
	says := func(word string) bool { return strings.Contains(strings.ToLower(r.Message), word) }
	aboutTools := says("tool") || says("function")
	for _, suspect := range []struct {
		extra Extra
		named bool
	}{
		{OptionalFiles, r.noFiles || says("image") || says("pdf")},
		{UnsignedCalls, says("signature") || says("thinking") || says("reasoning_content")},
		{EncryptedReasoning, says("encrypted")},
		{StreamUsage, says("stream_options")},
		{OldTokenLimit, says("max_completion_tokens")},
		{ReasoningWithTools, says("reasoning_effort") || aboutTools && says("reasoning")},
		{UnlistedTools, aboutTools},
		{RichParameters, aboutTools},
		// These are refused in too many words to list.
		{OptionalFiles, true}, {ForeignCalls, true}, {Schema, true}, {UnlistedTools, true}, {RichParameters, true},
	} {
		if suspect.named && used&suspect.extra != 0 {
			return suspect.extra
		}
	}
	return 0
}
