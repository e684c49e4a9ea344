package client

import (
	"cmp"
	"context"
	"iter"

	"github.com/stagebell/stagebell/schemas"
)

// mostInFlight is enough to share each sync of the disk widely, and no more than a coordinator takes of any one kind.
const mostInFlight = 256

// Bulk calls act for each of some runs, such as those of a [Client.List] with Oldest, and gives report each
// outcome, one at a time and in the runs' order. The first few acts go alone; later, up to 256 overlap.
//
// It goes on past an act that fails. It stops, with the reason, when runs yields an error, ctx ends, or an act finds
// the mesh unavailable. Every act that has begun is reported before it returns.
func Bulk[T any](ctx context.Context, runs iter.Seq2[T, error], act func(context.Context, T) error, report func(T, error)) error {
	type flight struct {
		run T
		err chan error
	}
	var flights []flight
	var stop error
	reported := 0
	land := func() {
		err := <-flights[0].err
		if stop == nil && schemas.CodeOf(err) == schemas.CodeUnavailable {
			stop = err
		}
		report(flights[0].run, err)
		flights, reported = flights[1:], reported+1
	}
	for run, err := range runs {
		for len(flights) > min(reported/4, mostInFlight-1) {
			land()
		}
		stop = cmp.Or(stop, err, ctx.Err())
		if stop != nil {
			break
		}
		f := flight{run, make(chan error, 1)}
		flights = append(flights, f)
		go func() { f.err <- act(ctx, run) }()
	}
	for len(flights) > 0 {
		land()
	}
	return stop
}
