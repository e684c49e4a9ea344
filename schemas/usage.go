package schemas

import (
	"github.com/stagebell/stagebell/internal/codec"
)

// Usage is what models have consumed.
type Usage struct {
	Requests     int64 `json:"requests,omitempty"`
	InputTokens  int64 `json:"inputTokens,omitempty"`
	OutputTokens int64 `json:"outputTokens,omitempty"`
	// The input tokens that were read from the provider's cache.
	CacheReadTokens int64 `json:"cacheReadTokens,omitempty"`
	// The input tokens that were written to the provider's cache.
	CacheWriteTokens int64   `json:"cacheWriteTokens,omitempty"`
	Cost             float64 `json:"cost,omitempty"`
}

// IsZero lets encoders leave out an empty usage.
func (u Usage) IsZero() bool { return u == Usage{} }

// Tokens is the sum of input and output tokens.
func (u Usage) Tokens() int64 { return u.InputTokens + u.OutputTokens }

// Plus returns u+v. Costs add up as decimals do, so 0.1 and 0.2 meet a budget of 0.3.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		Requests:         u.Requests + v.Requests,
		InputTokens:      u.InputTokens + v.InputTokens,
		OutputTokens:     u.OutputTokens + v.OutputTokens,
		CacheReadTokens:  u.CacheReadTokens + v.CacheReadTokens,
		CacheWriteTokens: u.CacheWriteTokens + v.CacheWriteTokens,
		Cost:             codec.RoundCost(u.Cost+v.Cost, u.Cost+v.Cost),
	}
}

// Beyond returns by how much u exceeds v, which is nothing for a count that does not.
func (u Usage) Beyond(v Usage) Usage {
	beyond := Usage{
		Requests:         max(u.Requests-v.Requests, 0),
		InputTokens:      max(u.InputTokens-v.InputTokens, 0),
		OutputTokens:     max(u.OutputTokens-v.OutputTokens, 0),
		CacheReadTokens:  max(u.CacheReadTokens-v.CacheReadTokens, 0),
		CacheWriteTokens: max(u.CacheWriteTokens-v.CacheWriteTokens, 0),
	}
	if u.Cost > v.Cost {
		beyond.Cost = codec.RoundCost(u.Cost-v.Cost, u.Cost)
	}
	return beyond
}

// MarshalJSON implements [json.Marshaler]. A stored cost may not have been rounded.
func (u Usage) MarshalJSON() ([]byte, error) {
	type plain Usage
	return codec.Marshal(plain(u.Plus(Usage{})))
}
