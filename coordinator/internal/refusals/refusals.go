// Package refusals keeps the messages that could not be applied, and whose senders may never hear of it.
package refusals

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// maxBody is what still fits in a message as base64.
const maxBody = 640 << 10

const (
	idHeader   = "Stagebell-Message"
	runsHeader = "Stagebell-Runs"
)

// Refusals is safe for concurrent use.
type Refusals struct {
	Tasks     *task.Group
	Stream    streams.Stream
	Namespace subjects.Namespace
	// Tell gets an event for each refusal that is in no run's history.
	Tell func(*schemas.Event)
}

// Keep returns once a refusal is stored or, if it never can be, logged. It fails only if ctx ends first.
// An id, if there is one, stops a message that is taken twice from being kept twice. Purging r's run erases it, and
// so does purging any of the others. Unless it is inHistory, which is that of its run, Tell hears of it.
func (rs *Refusals) Keep(ctx context.Context, r schemas.Refusal, cause error, id string, inHistory bool, others ...string) error {
	header := nats.Header{}
	if id != "" {
		header.Set(idHeader, id)
	}
	if len(others) > 0 {
		header.Set(runsHeader, strings.Join(others, " "))
	}
	r.V, r.Body = schemas.Version, r.Body[:min(len(r.Body), maxBody)]
	r.Reason = strings.ToValidUTF8(codec.Cut(cause.Error(), schemas.MaxErrorBytes), "\uFFFD")
	err := rs.Tasks.Persist(ctx, "keeping a refused message", func() error {
		_, err := store.Append(ctx, rs.Stream, streams.Write{Subject: rs.Namespace.Refused(), Header: header, Data: []byte(schemas.JSON(&r)), ID: id})
		if errors.Is(err, streams.ErrNoStream) {
			err = errors.Join(err, rs.Stream.Ensure(ctx))
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return err
	}
	if err != nil {
		rs.Tasks.Setbacks.Error().Err(err).Str("subject", r.Subject).Str("reason", r.Reason).Msg("cannot keep a refused message")
	}
	if !inHistory {
		rs.Tell(&schemas.Event{
			V: schemas.Version, Type: schemas.EventRefused, Reason: r.Reason,
			Run: cmp.Or(r.Run, subjects.Unknown), Machine: cmp.Or(r.Machine, subjects.Unknown),
		})
	}
	return nil
}

// List calls take for each refusal up to a sequence, newest first, until it returns false.
func (rs *Refusals) List(ctx context.Context, from uint64, take func(r schemas.Refusal, seq uint64) bool) error {
	state, err := rs.Stream.State(ctx)
	for seq := min(from, state.Last); err == nil && seq >= max(state.First, 1); seq-- {
		var m streams.Message
		m, err = rs.Stream.Get(ctx, streams.Query{Seq: seq})
		var r schemas.Refusal
		if json.Unmarshal(m.Data, &r) == nil && !take(r, seq) {
			break
		}
	}
	return err
}

// Known tells one message of the inbox from any other.
type Known struct {
	Subject, Run string
	Time         schemas.Time
}

// KnownAs returns that of a refusal.
func KnownAs(r *schemas.Refusal) Known { return Known{r.Subject, r.Run, r.Time} }

// Since returns the messages that have been refused since a time of the server's.
func (rs *Refusals) Since(ctx context.Context, t schemas.Time) (map[Known]bool, error) {
	refused := map[Known]bool{}
	return refused, rs.since(ctx, t, func(m *streams.Message) {
		if r := new(schemas.Refusal); json.Unmarshal(m.Data, r) == nil {
			refused[KnownAs(r)] = true
		}
	})
}

// IDsSince is [Refusals.Since] by the ids that they were kept with.
func (rs *Refusals) IDsSince(ctx context.Context, t schemas.Time) (map[string]bool, error) {
	ids := map[string]bool{}
	return ids, rs.since(ctx, t, func(m *streams.Message) { ids[m.Header.Get(idHeader)] = true })
}

func (rs *Refusals) since(ctx context.Context, t schemas.Time, take func(*streams.Message)) error {
	state, err := rs.Stream.State(ctx)
	if err != nil || state.Messages == 0 {
		return err
	}
	first, err := rs.Stream.Get(ctx, streams.Query{Since: t})
	if err != nil || first.Seq == 0 {
		return err
	}
	return streams.Through(ctx, rs.Stream, streams.Cursor{From: first.Seq}, state.Last, func(m *streams.Message) bool {
		take(m)
		return true
	})
}

// ByRun knows where the refusals for each run are. The zero value knows of none.
type ByRun struct {
	read stored.Place
	runs map[string][]kept
	size int
}

type kept struct {
	seq  uint64
	time schemas.Time
}

// Read adds the refusals that have been kept since the last call.
func (rs *Refusals) Read(ctx context.Context, by *ByRun) error {
	state, err := rs.Stream.State(ctx)
	if err != nil {
		return err
	}
	if by.read.Stream != state.Created || uint64(by.size) > 2*state.Messages+1000 { // most have been dropped from the stream
		*by = ByRun{read: stored.Place{Stream: state.Created}, runs: map[string][]kept{}}
	}
	if state.Messages == 0 || by.read.Seq >= state.Last {
		return nil
	}
	err = streams.Through(ctx, rs.Stream, streams.Cursor{From: by.read.Seq + 1}, state.Last, func(m *streams.Message) bool {
		var r schemas.Refusal
		by.read.Seq = m.Seq
		if json.Unmarshal(m.Data, &r) == nil {
			for run := range strings.FieldsSeq(r.Run + " " + m.Header.Get(runsHeader)) {
				by.runs[run] = append(by.runs[run], kept{m.Seq, r.Time})
			}
			by.size++
		}
		return true
	})
	if err == nil {
		by.read.Seq = max(by.read.Seq, state.Last)
	}
	return err
}

// Erase removes the refusals for a run up to a time, as far as they have been read.
func (rs *Refusals) Erase(ctx context.Context, by *ByRun, run string, until schemas.Time) error {
	for _, k := range by.runs[run] {
		if k.time <= until {
			if err := rs.Stream.Delete(ctx, k.seq); err != nil {
				return err
			}
		}
	}
	return nil
}
