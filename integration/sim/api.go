package sim

import (
	"context"
	"encoding/json"
	"errors"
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
	body := []byte(schemas.JSON(request))
	m.logf(about, "a client asks for %s %.200s", endpoint, body)
	m.goes(func() func() {
		err := persist(m.client, topology.API(ns, endpoint), body)
		return func() {
			m.trace.about = about
			m.logf(about, "the reply to %s of %s is %v", endpoint, short(about), err)
			must(schemas.CodeOf(err) != schemas.CodeInvalid, intact, "a request is taken for invalid: %v", err)
			done(err)
		}
	})
}

func persist(conn bus.Conn, subject string, body []byte) error {
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		reply, err := bus.Request(context.Background(), conn, subject, body, 3*time.Second)
		refusal := new(schemas.APIError)
		switch {
		case errors.Is(err, nats.ErrConnectionClosed):
			return err
		case err != nil:
		case reply.Header.Get(protocol.CodeHeader) == "":
			return nil
		case json.Unmarshal(reply.Data, refusal) != nil || refusal.Code != schemas.CodeUnavailable:
			return refusal
		}
		time.Sleep(pause)
	}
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
