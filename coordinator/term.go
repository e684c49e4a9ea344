package coordinator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/archiver"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/inbox"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/outbox"
	"github.com/stagebell/stagebell/coordinator/internal/purge"
	"github.com/stagebell/stagebell/coordinator/internal/queues"
	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/coordinator/internal/schedules"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/coordinator/internal/timers"
	"github.com/stagebell/stagebell/coordinator/internal/triggers"
	"github.com/stagebell/stagebell/coordinator/internal/watch"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
)

// term wires the parts that last for one spell of the lead. They do not know it, nor the coordinator.
type term struct {
	service.Leader
	leases   *engine.Leases
	outbox   *outbox.Outbox
	watch    *watch.Watch
	timers   *timers.Timers
	triggers *triggers.Triggers
}

// found is how a term finds the streams that it relies on.
type found struct{ inbox, bucket, queue streams.State }

func (c *Coordinator) lead(elected *election.Term) {
	defer elected.Wait()
	c.door.Excuse(c.tasks, nil)
	states, err := c.prepare(elected)
	if err != nil {
		elected.End(err)
		return
	}
	t := c.newTerm(elected, states)
	c.service.Lead(&t.Leader)
	defer c.service.Lead(nil)
	if err := c.begin(t, states); err != nil {
		elected.End(err)
		return
	}
	c.term.Store(t)
	defer c.term.Store(nil)
	c.config.Log.Info().Msg("leading")
	c.led.Do(func() { close(c.leading) })
	<-elected.Done()
}

func (c *Coordinator) prepare(ctx context.Context) (found, error) {
	c.store.DropCache()
	if err := errors.Join(c.store.Prepare(ctx), c.catalog.Refresh(ctx), c.service.Pauses.Refresh(ctx)); err != nil {
		return found{}, err
	}
	lost, err := c.store.Mend(ctx)
	if err != nil {
		return found{}, err
	} else if lost > 0 {
		c.config.Log.Error().Uint64("entries", lost).Msg("the bucket has lost acknowledged writes; going on with what the archive has")
	}
	return c.look(ctx)
}

func (c *Coordinator) look(ctx context.Context) (found, error) {
	inbox, errInbox := c.clock.Set(ctx)
	bucket, errBucket := c.store.Runs.State(ctx)
	queue, errQueue := c.store.Queue.State(ctx)
	return found{inbox, bucket, queue}, errors.Join(errInbox, errBucket, errQueue)
}

func (c *Coordinator) newTerm(elected *election.Term, states found) *term {
	t, tasks := new(term), elected.Group
	var lastTurn time.Time
	if states.bucket.Messages > 0 {
		lastTurn = time.Now()
	}
	t.Term, t.Table, t.leases = elected, live.New(), engine.NewLeases(c.config.Lease)
	t.Admission = admission.New(admission.Parts{
		Tasks: tasks, Table: t.Table, Pauses: c.service.Pauses, Now: c.clock.Now, Since: lastTurn,
		Post: func(run string, in engine.Input, slow func(), done func(engine.Verdict)) {
			t.Runs.Post(run, runs.Mail{Input: in, Slow: slow, Done: done})
		},
		Send: func(s *admission.Summon, to string, number uint64) {
			if elected.Seated() {
				t.Queues.Send(s, to, number)
			}
		},
		Policy: func(machine string) (*compiled.Concurrency, error) { return c.service.Concurrency(tasks, machine) },
	})
	t.Log = c.store.NewLog(tasks, states.bucket, elected.Confirm)
	t.outbox = outbox.New(tasks, c.store, c.events, elected.Confirm)
	t.Queues = queues.New(queues.Parts{
		Tasks: tasks, Conn: c.conn, Namespace: c.ns, Clock: c.clock, Store: c.store, Catalog: c.catalog, Roster: c.service.Roster,
		Calls: t.Admission.Calls, Pauses: c.service.Pauses, Lease: c.config.Lease, Fail: func(run string, in engine.Input) { t.Runs.Send(run, in, nil) },
	})
	steps := c.engine(tasks)
	steps.Leases, steps.Env.Paused = t.leases, c.service.Pauses.Has
	steps.Turn = func(run string, claim reducer.Write, now time.Time) time.Duration {
		t.Queues.Bounds(claim.Agent)
		return t.Admission.Calls.Claim(run, claim, now)
	}
	t.Runs = runs.New(runs.Parts{
		Term: elected, Clock: c.clock, Store: c.store, Log: t.Log, Catalog: c.catalog, Engine: steps, Table: t.Table, Costly: c.costly,
		Admission: t.Admission, Queues: t.Queues, Outbox: t.outbox, Committed: c.committed, Began: states.bucket.Last,
		Stored: func(record *stored.Record) { t.triggers.Notice(record) },
	})
	steps.Takes = t.Runs.Takes
	t.Inbox = inbox.New(inbox.Parts{
		Tasks: tasks, Stream: c.store.Inbox, Namespace: c.ns, Clock: c.clock, Table: t.Table, Refusals: c.service.Refusals,
		Keys: t.Admission.Keys, Send: t.Runs.Send, Record: steps.Record,
	}, states.inbox)
	t.triggers = triggers.New(triggers.Parts{
		Term: elected, Namespace: c.ns, Clock: c.clock, Store: c.store, Catalog: c.catalog, Tray: c.tray, Receipts: c.receipts, Env: steps.Env,
		Admission: t.Admission, Inbox: t.Inbox, Refusals: c.service.Refusals, Sync: func(ctx context.Context) error { return t.Archiver.Sync(ctx) },
	})
	t.watch = &watch.Watch{
		Term: elected, Store: c.store, Log: t.Log, Table: t.Table, Outbox: t.outbox, Admission: t.Admission, Minded: t.Runs.Minds, Triggers: t.triggers,
	}
	t.timers = &timers.Timers{Tasks: tasks, Clock: c.clock, Table: t.Table, Inbox: t.Inbox, Admission: t.Admission}
	upkeep := &store.Upkeep{Store: c.store}
	t.Archiver = archiver.Start(archiver.Parts{
		Term: elected, Store: c.store, Log: t.Log, Upkeep: upkeep, Table: t.Table, Runs: t.Runs,
		Dealt: func() uint64 { return t.watch.Place().Seq }, Recall: t.watch.Recall,
	})
	t.Purges = purge.Start(purge.Parts{
		Term: elected, Clock: c.clock, Store: c.store, Log: t.Log, Upkeep: upkeep, Archiver: t.Archiver, Admission: t.Admission,
		Inbox: t.Inbox, Triggers: t.triggers, Refusals: c.service.Refusals, Env: steps.Env, Roll: c.election.Roll,
	})
	return t
}

func (c *Coordinator) begin(t *term, states found) error {
	if err := cmp.Or(t.Log.Measure(t.Term), t.watch.Start(states.bucket)); err != nil {
		return err
	}
	tasks := t.Term.Group
	t.Term.Keep(t)
	tasks.Go(t.Inbox.Run)
	tasks.Go(t.triggers.Run)
	tasks.Go(func() {
		t.triggers.AwaitBacklog() // an answer that came in time, while nobody led, beats its run's deadline
		t.timers.Run()
	})
	tasks.Go(func() { t.openKeys(states) })
	tasks.Go((&schedules.Schedules{Tasks: tasks, Clock: c.clock, Store: c.store, Catalog: c.catalog, Admission: t.Admission}).Run)
	tasks.Every(time.Second, func() { c.keepHouse(t, states) })
	if states.bucket.Replicas > 1 {
		t.Queues.MendLeaderless()
	}
	if !c.config.Alone { // only now, since all of the above may have taken longer than a worker is given to be heard
		t.leases.Begin(c.clock.Now())
	}
	return errors.Join(t.Queues.HearBounces(), c.door.ServeLeader(&t.Leader), c.conn.FlushTimeout(election.Lease))
}

// openKeys has keys granted once all who may have one, or be first in line for it, are known.
func (t *term) openKeys(began found) {
	select {
	case <-t.Table.Complete():
	case <-t.Term.Done():
	}
	if t.Table.Await(t.Term, began.bucket.Last) == nil && t.Inbox.AwaitTaken(t.Term, began.inbox.Last) == nil && t.Term.Err() == nil {
		t.Term.Setback(t.Admission.Keys.Open(), "reading the machines' policies")
	}
}

// keepHouse does what needs doing about once a second, however many runs there are.
func (c *Coordinator) keepHouse(t *term, began found) {
	t.leases.Sweep(time.Now())
	_ = t.Inbox.Trim(t.Term) // which logs its failure
	now, err := c.look(t.Term)
	switch {
	case errors.Is(err, streams.ErrNoStream):
		t.Term.End(err)
	case err != nil:
	case now.inbox.Created != began.inbox.Created || now.bucket.Created != began.bucket.Created || now.queue.Created != began.queue.Created:
		t.Term.End(errors.New("a stream has been made anew"))
	default:
		t.Queues.Check(now.queue)
	}
	t.Term.Setback(errors.Join(err, c.catalog.Refresh(t.Term), c.service.Pauses.Refresh(t.Term), t.Admission.Keys.Follow()), "checking the streams")
}

// Watched implements [election.Progress].
func (t *term) Watched() stored.Place { return t.watch.Place() }

// Finish implements [election.Progress].
func (t *term) Finish(ctx context.Context) {
	_ = t.Inbox.Trim(ctx)                      // the next leader takes what is left
	_ = t.outbox.Flush(ctx, t.Table.Watched()) // the next leader stores what is left
}
