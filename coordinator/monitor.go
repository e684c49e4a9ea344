package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/schemas"
)

// committed tells of a revision once it is on disk, so that one which lost a conflict counts for nothing.
func (c *Coordinator) committed(change *observe.Change) {
	if monitor := c.config.Monitor; monitor != nil {
		monitor.Committed(change)
	}
	if tracer := observe.Tracing(); tracer != nil {
		tracer.Committed(string(c.ns), change)
	}
}

func (c *Coordinator) refusedMessage(e *schemas.Event) {
	if monitor := c.config.Monitor; monitor != nil {
		monitor.RefusedMessage()
	}
	e.Time = c.clock.Now()
	c.events.Publish(e)
}

func (c *Coordinator) refusedRequest(code schemas.Code) {
	if monitor := c.config.Monitor; monitor != nil {
		monitor.RefusedRequest(code)
	}
}

// monitored is a coordinator as its monitor sees it.
type monitored struct{ c *Coordinator }

// seated returns the term, once it has begun and while its lease runs.
func (m monitored) seated() *term {
	if t := m.c.term.Load(); t != nil && t.Term.Seated() {
		return t
	}
	return nil
}

func (m monitored) Ready() error {
	switch {
	case m.c.tasks.Err() != nil:
		return errors.New("stopping")
	case m.c.conn.Status() != nats.CONNECTED:
		return errors.New("not connected to NATS")
	case m.seated() == nil && !m.c.election.AnotherIsSeated():
		return errors.New("no coordinator leads")
	}
	return nil
}

func (m monitored) Survey(ctx context.Context) (_ *observe.Survey, err error) {
	t := m.seated()
	if t == nil {
		return nil, nil
	}
	survey := &observe.Survey{Ages: map[[2]string]time.Duration{}}
	if t.Archiver.Ready() && t.Archiver.Sync(ctx) == nil {
		counts, _ := m.c.store.Index.Census(ctx, index.Query{}) // the next scrape may do better
		survey.Runs = slices.DeleteFunc(counts, func(c schemas.Count) bool { return c.Status.Ended() })
		oldest, _ := m.c.store.Index.Oldest(ctx) // as above
		for _, o := range oldest {
			place := [2]string{o.Machine, o.State}
			survey.Ages[place] = max(survey.Ages[place], m.c.clock.Now().Sub(o.Started))
		}
	}
	survey.Queues, err = t.Queues.Survey(ctx)
	t.Term.Setback(err, "reading the queues for the metrics")
	return survey, err
}
