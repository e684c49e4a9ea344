package web

import (
	"context"

	"github.com/stagebell/stagebell/schemas"
)

// Follower is told what happens in a run's tree, one thing at a time. An error ends the following.
type Follower interface {
	Event(*schemas.Event) error
	Token(*schemas.Token) error
	// Rest says that there is nothing more for now. With beat, it is time for a sign of life.
	Rest(beat bool) error
	// End comes last, with nil if the run has ended.
	End(error)
}

// Follow has the page told of a run's tree from now on, until ctx or the run ends. It sees to it that End is called.
func (p *Ports) Follow(ctx context.Context, run string, to Follower) {
	if doors := p.doors.Load(); doors != nil && doors.Follow != nil {
		doors.Follow(ctx, run, to)
	} else {
		to.End(ErrStarting)
	}
}
