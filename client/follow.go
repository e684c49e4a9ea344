package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Follow yields every event of a run and its descendants, from the first, and ends when the run
// has. Each run's events come in order, without gaps or doubles, through outages too.
func (c *Client) Follow(ctx context.Context, run string) iter.Seq2[schemas.Event, error] {
	return func(yield func(schemas.Event, error) bool) {
		f := follower{c: c, top: run, yield: yield, runs: map[string]*followed{}, open: map[string]bool{}}
		if err := f.follow(ctx); err != nil && !errors.Is(err, errEnough) {
			yield(schemas.Event{}, err)
		}
	}
}

var errEnough = errors.New("the reader has stopped")

// follower takes events live, and goes to the history for those that it did not get.
type follower struct {
	c     *Client
	top   string
	sub   *nats.Subscription
	root  []byte // the id of top's root, once its first event is known
	yield func(schemas.Event, error) bool
	runs  map[string]*followed
	open  map[string]bool // the runs that have not ended
}

type followed struct {
	seq  int                 // of the last event yielded
	page schemas.PageRequest // the last page of history that was read
}

func (f *follower) follow(ctx context.Context) error {
	if err := apicall.CheckRun(f.top); err != nil {
		return err
	}
	defer f.stopListening()
	f.add(f.top)
	if err := f.advance(ctx); err != nil {
		return err
	}
	for f.open[f.top] {
		err := f.advance(ctx)
		if err != nil && !errors.Is(err, ErrMissedEvents) && schemas.CodeOf(err) != schemas.CodeUnavailable {
			return err
		}
	}
	return f.poll(ctx) // descendants end before their parents, so their histories are whole
}

// advance takes the next live event. It reads the history instead if none comes, or it has only just begun to listen.
func (f *follower) advance(ctx context.Context) (err error) {
	if subject := f.subject(); f.sub == nil || f.sub.Subject != subject {
		f.stopListening()
		if f.sub, err = f.c.nc.SubscribeSync(subject); err != nil {
			return err
		}
		return f.poll(ctx)
	}
	e, err := f.next(ctx)
	if err == nil {
		return f.take(ctx, e)
	} else if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return f.poll(ctx)
	}
	return err
}

// subject is that of all runs' events once the run has a child, since a child's names neither its parent nor its root.
func (f *follower) subject() string {
	if len(f.runs) > 1 {
		return f.c.ns.Event("*", "*", "*")
	}
	return f.c.ns.Event("*", f.top, "*")
}

func (f *follower) stopListening() {
	if f.sub != nil {
		_ = f.sub.Unsubscribe() // it fails only once the connection has closed
	}
}

// next returns the tree's next live event, unless the tree stays quiet for too long.
func (f *follower) next(ctx context.Context) (schemas.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, apicall.Poll)
	defer cancel()
	for {
		e, err := nextEvent(ctx, f.sub, f.mayConcern)
		if err != nil || f.runs[e.Run] != nil || f.runs[e.Parent] != nil || e.Root == f.top {
			return e, err
		}
	}
}

// mayConcern spares a follower the decoding of other trees' events. Each event of a child run names its root.
func (f *follower) mayConcern(msg *nats.Msg) bool {
	const runToken = 3 // NAMESPACE.event.MACHINE.RUN.TYPE
	return bytes.Contains(msg.Data, f.root) || f.runs[topology.Split(msg.Subject)[runToken]] != nil
}

func (f *follower) take(ctx context.Context, e schemas.Event) error {
	f.add(e.Run)
	if e.Seq > f.runs[e.Run].seq+1 {
		if err := f.catchUp(ctx, e.Run); err != nil {
			return err
		}
	}
	_, err := f.offer(e)
	return err
}

func (f *follower) poll(ctx context.Context) error {
	for _, run := range slices.Sorted(maps.Keys(f.open)) {
		if err := f.catchUp(ctx, run); err != nil {
			return err
		}
	}
	return nil
}

// catchUp puts each child's history after the event that started it.
func (f *follower) catchUp(ctx context.Context, run string) error {
	for e, err := range f.c.history(ctx, run, &f.runs[run].page) {
		if schemas.CodeOf(err) == schemas.CodeNotFound && run != f.top {
			return nil
		}
		if err != nil {
			return err
		}
		fresh, err := f.offer(e)
		if fresh && err == nil && e.ChildRun != "" {
			err = f.catchUp(ctx, e.ChildRun)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// offer yields an event if it is its run's next, or is in no history.
func (f *follower) offer(e schemas.Event) (fresh bool, err error) {
	if e.Seq != 0 {
		run := f.runs[e.Run]
		if run == nil || e.Seq != run.seq+1 {
			return false, nil
		}
		run.seq = e.Seq
	}
	if f.root == nil && e.Seq != 0 {
		f.root = []byte(cmp.Or(e.Root, e.Run))
	}
	if e.ChildRun != "" {
		f.add(e.ChildRun)
	}
	if e.Type.Ending() {
		delete(f.open, e.Run)
	} else if e.Type == schemas.EventRepaired && e.From == "" { // a migration leaves a run as ended as it was
		f.open[e.Run] = true
	}
	e.Values, e.Stored, e.Item = nil, nil, "" // so that it is the same, live or not
	if !f.yield(e, nil) {
		return true, errEnough
	}
	return true, nil
}

func (f *follower) add(run string) {
	if f.runs[run] == nil {
		f.runs[run], f.open[run] = new(followed), true
	}
}
