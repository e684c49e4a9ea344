package gateway

import (
	"context"
	"iter"

	"github.com/stagebell/stagebell/schemas"
)

func collect[T any](items iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// each reads something of every run at once. It leaves out those that have gone, or cannot be read, so
// that one bad run hides no other.
func each[T any](ctx context.Context, runs []schemas.Summary, read func(context.Context, string) (T, error)) ([]T, error) {
	type result struct {
		value T
		err   error
	}
	results := make([]chan result, len(runs))
	for i, run := range runs {
		results[i] = make(chan result, 1)
		go func() {
			value, err := read(ctx, run.ID)
			results[i] <- result{value, err}
		}()
	}
	var values []T
	for _, done := range results {
		if r := <-done; r.err == nil {
			values = append(values, r.value)
		} else if !refused(r.err) {
			return nil, r.err
		}
	}
	return values, nil
}
