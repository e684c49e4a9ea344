package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// maxRefusedBody is what still fits in a message as base64.
const maxRefusedBody = 640 << 10

// refuse keeps a message that could not be applied, and unless its run's history has done so, says so in an
// event. An id, if there is one, stops a message that is taken twice from being kept twice.
func (l *leader) refuse(r schemas.Refusal, cause error, id string, inHistory bool) error {
	r.V, r.Body = schemas.Version, r.Body[:min(len(r.Body), maxRefusedBody)]
	r.Reason = strings.ToValidUTF8(schemas.Cut(cause.Error(), schemas.MaxErrorBytes), "\uFFFD")
	var options []jetstream.PublishOpt
	if id != "" {
		options = append(options, jetstream.WithMsgID(id))
	}
	err := l.persist(l.ctx, "keeping a refused message", func() error {
		_, err := l.store.JetStream().Publish(l.ctx, l.ns.Refused(), encodeJSON(&r), options...)
		if errors.Is(err, jetstream.ErrNoStreamResponse) {
			err = errors.Join(err, l.store.Prepare(l.ctx))
		}
		return err
	})
	if err == nil && !inHistory {
		if l.config.Monitor != nil {
			l.config.Monitor.RefusedMessage()
		}
		l.publishEvent(&schemas.Event{
			V: schemas.Version, Type: schemas.EventRefused, Time: l.clock.now(), Reason: r.Reason,
			Run: cmp.Or(r.Run, subjects.Unknown), Machine: cmp.Or(r.Machine, subjects.Unknown),
		})
	}
	return err
}

// explain gives a letter's refusal its code, and words that name the run.
func (a *actor) explain(refusal error) *schemas.APIError {
	if errors.Is(refusal, reducer.ErrNoRun) {
		return noSuchRun(a.id)
	}
	if coded, ok := errors.AsType[*schemas.APIError](refusal); ok {
		return coded
	}
	return &schemas.APIError{Code: schemas.CodeRefused, Message: refusal.Error()}
}

func noSuchRun(run string) *schemas.APIError {
	return &schemas.APIError{Code: schemas.CodeNotFound, Message: fmt.Sprintf("there is no run %q", run)}
}

func (c *Coordinator) listRefused(ctx context.Context, request *schemas.PageRequest) (*schemas.Page[schemas.Refusal], error) {
	info, err := c.store.Info(ctx, c.ns.RefusedStream())
	if err != nil {
		return nil, err
	}
	seq := info.State.LastSeq
	if request.Cursor != "" {
		from, err := strconv.ParseUint(request.Cursor, 10, 64)
		if err != nil {
			return nil, errCursor
		}
		seq = min(seq, from)
	}
	page := newPager[schemas.Refusal](request)
	for ; seq >= max(info.State.FirstSeq, 1); seq-- {
		stored, err := c.store.Read(ctx, c.ns.RefusedStream(), kvcontext.Query{Seq: seq})
		if err != nil {
			return nil, err
		}
		var r schemas.Refusal
		if json.Unmarshal(stored.Data, &r) == nil && !page.add(r, strconv.FormatUint(seq, 10)) {
			break
		}
	}
	return &page.Page, nil
}
