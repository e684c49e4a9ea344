package batch

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
)

// lookahead is how many windows of results may wait in memory behind a slow row.
const lookahead = 16

// MaxLabelLength leaves room in a run id for the rest of it.
const MaxLabelLength = 64

// Batch says how to run a file's rows.
type Batch struct {
	Client *client.Client
	// Label sets the runs apart from those of the same rows under another.
	Label string
	// Window is the most rows that are under way at once.
	Window int
	// Retry takes on, once, the rows that had failed before the batch began.
	Retry bool
	// Wait keeps a row in the window while it waits for a person or an event.
	Wait bool
	// Ended hears of each result as it comes, and Stalled of what holds a row up, again and again.
	// Both are called concurrently.
	Ended   func(*Result)
	Stalled func(reason string)

	share string // in which the runs take their turns
}

// pending is a row's place in the order. Its result is set before done is closed.
type pending struct {
	result Result
	done   chan struct{}
}

// Run writes every row's result. When it returns early, what it has written is a whole number of rows
// from the first on, and the runs that it has started go on.
func (b *Batch) Run(ctx context.Context, f *File, out *Writer) error {
	b.share = client.NewID()
	group, ctx := errgroup.WithContext(ctx)
	order := make(chan *pending, lookahead*b.Window)
	group.Go(func() error {
		defer close(order)
		return b.dispatch(ctx, group, f, order)
	})
	group.Go(func() error { return cmp.Or(collect(ctx, order, out), out.Flush()) })
	return group.Wait()
}

func (b *Batch) dispatch(ctx context.Context, group *errgroup.Group, f *File, order chan<- *pending) error {
	window := make(chan struct{}, b.Window)
	threads := map[string]*pending{} // the last row of each, while it may be under way
	machine, starting := f.reading.Callee.Machine, make(chan struct{}, 1)
	keyed := machine != nil && machine.Policy.Concurrency != nil
	for r, err := range f.rows(b.Label) {
		if err != nil {
			return err
		}
		p := &pending{Result{Line: r.line, Fault: r.fault, file: r.file, cells: r.cells}, make(chan struct{})}
		if !send(ctx, order, p) || !send(ctx, window, struct{}{}) {
			return ctx.Err()
		}
		// Rows of one thread share a memory, so each must see what the last has left.
		previous := threads[r.start.Thread]
		if r.start.Thread != "" && r.fault == nil {
			threads[r.start.Thread] = p
		}
		if len(threads) > 2*b.Window {
			maps.DeleteFunc(threads, func(_ string, p *pending) bool { return p.isDone() })
		}
		// A key's runs begin in the order of their starts, so there each start waits for the last.
		var started func()
		if keyed && r.fault == nil && (previous == nil || previous.isDone()) {
			if !send(ctx, starting, struct{}{}) {
				return ctx.Err()
			}
			started = sync.OnceFunc(func() { <-starting })
		}
		group.Go(func() error {
			if previous != nil && !previous.await(ctx) {
				return ctx.Err()
			}
			if r.fault == nil {
				if err := b.carryOut(ctx, &r, started, &p.result); err != nil {
					return err
				}
			}
			b.Ended(&p.result)
			close(p.done)
			<-window
			return nil
		})
	}
	return nil
}

// collect flushes whenever it has to wait, so that no result is held back.
func collect(ctx context.Context, order <-chan *pending, out *Writer) error {
	for p := range order {
		if !p.isDone() {
			if err := out.Flush(); err != nil {
				return err
			}
			if !p.await(ctx) {
				return ctx.Err()
			}
		}
		if err := out.write(&p.result); err != nil {
			return err
		}
	}
	return nil
}

func (p *pending) isDone() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *pending) await(ctx context.Context) bool {
	select {
	case <-p.done:
		return true
	case <-ctx.Done():
		return false
	}
}

func send[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
