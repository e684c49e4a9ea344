package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
)

// inspection is what has failed in a run, and what can be done about it.
type inspection struct {
	*protocol.Inspection
	Run   string
	Later bool // its failures are not the first page
	Calls []failedCall
}

type failedCall struct {
	protocol.Failure
	Name    string
	Details []string
}

// Mended reports whether the run has been retried since all the failures that are shown.
func (in inspection) Mended() bool {
	return !slices.ContainsFunc(in.Calls, func(c failedCall) bool { return !c.Retried })
}

func (s *site) inspect(ctx context.Context, request protocol.InspectRequest) (in inspection, err error) {
	in.Run, in.Later = request.Run, request.Cursor != ""
	if in.Inspection, err = client.Ask[protocol.Inspection](ctx, s.c, topology.APIInspect, request); err != nil {
		return in, err
	}
	for _, f := range in.Failures.Items {
		name, details := nameOf(f.Event)
		in.Calls = append(in.Calls, failedCall{f, name, details})
	}
	slices.SortStableFunc(in.Calls, func(a, b failedCall) int { // those of one visit's work in the order of their items
		return cmp.Or(b.Visit-a.Visit, a.rank()-b.rank())
	})
	return in, nil
}

// rank puts undos first, and last what has been retried since.
func (c failedCall) rank() (rank int) {
	if c.Index != nil {
		rank = 1 + *c.Index
	}
	if c.Retried {
		rank += 1 << 30
	}
	return rank
}
