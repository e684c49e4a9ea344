package stageworker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
)

func TestCheckpointsOutliveAttemptsAndWorkers(t *testing.T) {
	t.Parallel()
	m := newOffice(t, shortLease, "retry: {attempts: 2, backoff: 1ms}")
	entries := [][]byte{
		{0xff, 0}, nil, bytes.Repeat([]byte("a"), schemas.PartBytes-1<<10), bytes.Repeat([]byte("bc"), schemas.PartBytes+1), []byte("last"),
	}
	saved := make(chan struct{})
	first := join(t, m, func(ctx context.Context, c *call) (result, error) {
		if c.Attempt == 1 {
			return result{}, errors.Join(c.Checkpoint(entries[0]), c.Checkpoint(entries[1]), errors.New("try again"))
		}
		for _, entry := range entries[2:] { // without having read the journal
			check(t, c.Checkpoint(entry))
		}
		equal(t, "earlier entries", len(must(c.Checkpoints())), 2)
		close(saved)
		<-ctx.Done()
		return result{}, ctx.Err()
	})
	id := begin(t, m)
	next(t, saved)
	join(t, m, func(_ context.Context, c *call) (result, error) {
		got, err := c.Checkpoints()
		return result{Output: fmt.Sprint(len(got), slices.EqualFunc(got, entries, bytes.Equal))}, err
	})
	first.nc.Close()
	equal(t, "what the next worker read", output(t, must(m.Client().Wait(t.Context(), id))), "5 true")
}

func TestCheckpointsPassBetweenTurnsButNotCalls(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	m.Apply(`
fsm:
  name: office
  initialState: file
  context: {shelf: {type: string}}
  states:
    file: {call: clerk, transitions: [{toState: shelve}]}
    shelve: {requires: [{name: shelf, from: {agent: clerk}}], transitions: [{toState: end}]}
    end: {terminal: true, output: "{{ context.shelf }}"}`)
	m.Handle(agent, func(_ context.Context, c *call) (result, error) {
		if c.Turn == 3 {
			saved, err := c.Checkpoints()
			return result{Output: string(bytes.Join(saved, []byte(",")))}, err
		}
		return result{}, c.Checkpoint(fmt.Append(nil, c.State, c.Turn))
	})
	equal(t, "journal", output(t, m.Run("office", "")), "shelve1,shelve2")
}

func TestARetryWithAnotherInputVoidsTheCheckpoints(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	m.Apply(`
fsm:
  name: office
  initialState: file
  context: {paper: {type: string, default: short}}
  states:
    file: {call: clerk, input: "{{ context.paper }}", transitions: [{toState: end}]}
    end: {terminal: true}`)
	m.Handle(agent, func(_ context.Context, c *call) (result, error) {
		saved := must(c.Checkpoints())
		check(t, c.Checkpoint([]byte(must(c.Input())[:1])))
		check(t, c.Checkpoint([]byte("+")))
		return result{}, fmt.Errorf("found %s", saved)
	})
	id := m.Run("office", "").ID
	for _, step := range []struct{ paper, want string }{
		{"short", "found [s +]"},
		{strings.Repeat("long", 9000), "found []"},
		{strings.Repeat("long", 9000), "found [l +]"},
		{"short", "found []"},
	} {
		check(t, m.Client().Retry(t.Context(), client.Retry{Run: id, Text: map[string]string{"paper": step.paper}}))
		equal(t, "the error", must(m.Client().Wait(t.Context(), id)).Error.Message, step.want)
	}
}

func TestAFreshCallAsksForNoCheckpoints(t *testing.T) {
	t.Parallel()
	m := newOffice(t, 10*time.Minute, "")
	join(t, m, func(_ context.Context, c *call) (result, error) {
		saved, err := c.Checkpoints()
		return result{Output: fmt.Sprint(len(saved))}, errors.Join(err, c.Checkpoint(nil))
	})
	writes := make(chan *nats.Msg, 100)
	must(m.Conn().ChanSubscribe(topology.Write(ns, agent, "*"), writes))
	equal(t, "entries", output(t, m.Run("office", "")), "0")
	for w := (protocol.Write{Op: protocol.OpClaim}); w.Op != protocol.OpResult; {
		w = protocol.Write{}
		check(t, codec.Unpack(next(t, writes).Data, &w))
		equal(t, "is a get", w.Op == protocol.OpGet, false)
	}
}

func TestAResumedCallAsksOnlyForTheCheckpointsThatItsWorkerLacks(t *testing.T) {
	t.Parallel()
	const rounds = 100
	m := newOffice(t, 10*time.Minute, "")
	writes := make(chan *nats.Msg, rounds*rounds)
	must(m.Conn().ChanSubscribe(topology.Write(ns, agent, "*"), writes))
	join(t, m, func(_ context.Context, c *call) (result, error) {
		saved, err := c.Checkpoints()
		if want := counting(c.Resumed); err != nil || fmt.Sprintf("%s", saved) != want || c.Resumed == rounds {
			return result{Output: fmt.Sprintf("%s", saved)}, err
		}
		for _, entry := range saved {
			clear(entry) // they are the handler's own
		}
		tooLong := schemas.Need{ID: "q", Ask: strings.Repeat("?", schemas.MaxQuestionBytes)} // so it is met at once
		return result{Needs: []schemas.Need{tooLong}}, c.Checkpoint(fmt.Append(nil, c.Resumed))
	})
	equal(t, "entries", output(t, m.Run("office", "")), counting(rounds))
	check(t, m.Conn().Flush())
	gets := 0
	for len(writes) > 0 {
		var w protocol.Write
		if check(t, codec.Unpack((<-writes).Data, &w)); w.Op == protocol.OpGet {
			gets++
		}
	}
	if gets < rounds || gets > 5*rounds {
		t.Errorf("%d suspensions took %d gets", rounds, gets)
	}
}

func counting(n int) string {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return fmt.Sprint(numbers)
}

func TestALateCheckpointOfAFormerHolderRestartsTheCall(t *testing.T) {
	t.Parallel()
	m := newOffice(t, 0, "")
	writes := make(chan *nats.Msg, 100)
	must(m.Conn().ChanSubscribe(topology.Write(ns, agent, "*"), writes))
	refusals := make(chan error, 1)
	join(t, m, func(_ context.Context, c *call) (result, error) {
		if saved, err := c.Checkpoints(); err != nil || len(saved) > 0 {
			return result{Output: fmt.Sprintf("%s in attempt %d", saved, c.Attempt)}, err
		}
		check(t, c.Checkpoint([]byte("one")))
		var late protocol.Write
		for late.Op != protocol.OpPut {
			check(t, codec.Unpack((<-writes).Data, &late))
		}
		late.Part, late.Bytes = 1, codec.Pack(map[string]any{"v": 1, "holder": "former", "data": []byte("two")})
		must(m.Conn().Request(topology.Write(ns, agent, c.Run), codec.Pack(&late), patience))
		refusals <- c.Checkpoint([]byte("two"))
		return result{Output: "went on regardless"}, nil
	})
	run := m.Run("office", "")
	contains(t, fmt.Sprint(next(t, refusals)), "former holder")
	equal(t, "output", output(t, run), "[one two] in attempt 1")
	equal(t, "losses", losses(t, m, run.ID), 0)
}

func TestAWorkerDropsTheCheckpointsThatARestoreHasTakenBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, time.Minute)
	r.serve(1, func(_ context.Context, c *call) (result, error) {
		saved, err := c.Checkpoints()
		return result{Output: string(bytes.Join(saved, nil))}, err
	})
	for i, stored := range []string{strings.Repeat("a", 30), strings.Repeat("a", 20), strings.Repeat("a", 5) + strings.Repeat("b", 20)} {
		r.summon(func(s *schemas.Summon) { s.Resumed = i + 1 })
		w := next(t, r.writes)
		for ; w.Op != protocol.OpResult; w = next(t, r.writes) {
			switch {
			case w.Op != protocol.OpGet:
				w.reply(protocol.VerdictGo)
			case w.Part >= len(stored):
				w.reply(protocol.VerdictInvalid)
			default:
				entry := protocol.JournalEntry{V: schemas.Version, Data: []byte{stored[w.Part]}}
				w.replyWith(protocol.Reply{Verdict: protocol.VerdictGo, Bytes: codec.Pack(&entry)})
			}
		}
		w.reply(protocol.VerdictDone)
		equal(t, "checkpoints", fmt.Sprint(w.Output.Inline), stored)
	}
}
