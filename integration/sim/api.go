package sim

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// ask makes a request of the API until it has a final reply, and hands that to done: nil, or a [*schemas.APIError].
// About is the run that it concerns.
func (m *mesh) ask(about string, endpoint topology.Endpoint, request any, done func(error)) {
	m.read(about, endpoint, request, new(json.RawMessage), done)
}

// read is ask for a request whose reply matters.
func (m *mesh) read(about string, endpoint topology.Endpoint, request, reply any, done func(error)) {
	m.readAs("", about, endpoint, request, reply, done)
}

// readAs is read for a submitter, unless that is empty.
func (m *mesh) readAs(submitter, about string, endpoint topology.Endpoint, request, reply any, done func(error)) {
	subject := topology.API(ns, endpoint)
	if submitter != "" {
		subject = topology.SubmitterAPI(ns, submitter, endpoint)
	}
	body := []byte(schemas.JSON(request))
	m.logf(about, "a client asks for %s %.200s", endpoint, body)
	m.goes(func() func() {
		err := persist(m.client, subject, body, reply)
		return func() {
			m.trace.about = about
			m.logf(about, "the reply to %s of %s is %v", endpoint, short(about), err)
			must(schemas.CodeOf(err) != schemas.CodeInvalid || m.ledger.changedMachine(about), intact, "a request is taken for invalid: %v", err)
			done(err)
		}
	})
}

// changedMachine reports whether an id has been that of runs of two machines. A request for one may not fit the other.
func (l *ledger) changedMachine(id string) bool {
	return slices.ContainsFunc(l.lives[id], func(a *account) bool { return a.record.Machine != l.accounts[id].record.Machine })
}

func persist(conn bus.Conn, subject string, body []byte, result any) error {
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		reply, err := bus.Request(context.Background(), conn, subject, body, 3*time.Second)
		refusal := new(schemas.APIError)
		switch {
		case errors.Is(err, nats.ErrConnectionClosed):
			return err
		case err != nil:
		case reply.Header.Get(protocol.CodeHeader) == "":
			return json.Unmarshal(reply.Data, result)
		case json.Unmarshal(reply.Data, refusal) != nil || refusal.Code != schemas.CodeUnavailable:
			return refusal
		}
		time.Sleep(pause)
	}
}

// pages reads all of a longer answer. Request is called with each cursor, and done gets no items after an error.
func pages[T any](m *mesh, about string, endpoint topology.Endpoint, request func(schemas.PageRequest) any, done func([]T, error)) {
	var all []T
	var next func(cursor string)
	limit := pick(m.dice, 0, 0, 7)
	next = func(cursor string) {
		var page schemas.Page[T]
		m.read(about, endpoint, request(schemas.PageRequest{Limit: limit, Cursor: cursor}), &page, func(err error) {
			all = append(all, page.Items...)
			switch {
			case err != nil:
				done(nil, err)
			case page.Next != "":
				next(page.Next)
			default:
				done(all, nil)
			}
		})
	}
	next("")
}

// meddles reports whether an operator does something now. They soon tire, so that runs come to an end.
func (m *mesh) meddles(percent int) bool {
	const most = 14
	if m.meddled == most || !m.chance(percent) {
		return false
	}
	m.meddled++
	return true
}

// soon is how long somebody takes to act on what they have seen.
func (m *mesh) soon() time.Duration {
	return m.within(pick(m.dice, 50*time.Millisecond, 2*time.Second))
}
