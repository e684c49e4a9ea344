package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

func open(t *testing.T) *Log {
	t.Helper()
	t.Parallel()
	opened, err := kvcontext.Open(t.Context(), natstest.Connect(t, natstest.Server(t).ClientURL()), subjects.Default, kvcontext.Options{})
	if err != nil {
		t.Fatal(err)
	}
	tasks := task.NewGroup(t.Context(), zerolog.Nop())
	s := New(tasks, opened, subjects.Default)
	if err := s.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s.NewLog(tasks, streams.State{}, func() error { return nil })
}

func put(t *testing.T, l *Log, run string, base uint64, state string) (uint64, error) {
	record := &stored.Record{V: stored.Format, ID: run, State: state}
	return commitAndWait(l, Next{Run: run, Base: Base{Seq: base}, Head: stored.HeadOf(record), Record: codec.Pack(record), Setback: func(err error) { t.Log(err) }})
}

func commitAndWait(l *Log, next Next) (seq uint64, err error) {
	outcome := make(chan error)
	if err := l.Commit(next, func(at uint64, err error) { seq = at; outcome <- err }); err != nil {
		return 0, err
	}
	err = <-outcome
	return seq, err
}

func TestEachRoundOfRivalsHasOneWinner(t *testing.T) {
	l := open(t)
	const runs, rivals, rounds = 30, 3, 10
	var wg sync.WaitGroup
	for i := range runs {
		wg.Go(func() {
			run := fmt.Sprint("r", i)
			var base atomic.Uint64
			var winners []string
			for round := range rounds {
				var rivalry sync.WaitGroup
				from, won := base.Load(), make(chan string, rivals)
				for rival := range rivals {
					rivalry.Go(func() {
						state := fmt.Sprint(round, "-", rival)
						if seq, err := put(t, l, run, from, state); err == nil {
							base.Store(seq)
							won <- state
						} else if !errors.Is(err, streams.ErrConflict) {
							t.Error(err)
						}
					})
				}
				rivalry.Wait()
				if len(won) != 1 {
					t.Errorf("%s, round %d: %d winners", run, round, len(won))
					return
				}
				winners = append(winners, <-won)
			}
			var stored []string
			for revision, err := range l.store.Revisions(t.Context(), run, 0, base.Load()) {
				if err != nil {
					t.Error(err)
					return
				}
				stored = append(stored, revision.Record.State)
			}
			if !slices.Equal(stored, winners) {
				t.Errorf("%s has the revisions %v, want %v", run, stored, winners)
			}
		})
	}
	wg.Wait()
}

func TestABatchGivesEachWriteItsOwnSequence(t *testing.T) {
	s := open(t).store
	writes := make([]streams.Write, 100)
	for i := range writes {
		writes[i] = streams.Write{Subject: topology.Record(s.ns, fmt.Sprint("r", i)), Compare: true, Data: []byte{byte(i)}}
	}
	for i, ack := range s.Runs.Append(t.Context(), writes) {
		m, err := s.Runs.Get(t.Context(), streams.Query{Seq: ack.Seq})
		if ack.Err != nil || err != nil || !bytes.Equal(m.Data, writes[i].Data) {
			t.Errorf("write %d has the sequence %d, which holds %v (%v, %v)", i, ack.Seq, m.Data, ack.Err, err)
		}
	}
	for i, ack := range s.Runs.Append(t.Context(), writes) {
		if !errors.Is(ack.Err, streams.ErrConflict) {
			t.Errorf("stale write %d gave %v", i, ack.Err)
		}
	}
}

func TestAnUploadedPartNeverChanges(t *testing.T) {
	s := open(t).store
	for _, data := range []string{"first", "first", "other"} {
		if err := s.Offer(t.Context(), "root", "u1", 0, []byte(data)); (err != nil) != (data == "other") {
			t.Fatalf("%s gave %v", data, err)
		}
	}
	s.DropCache()
	if data, err := s.Loader(t.Context(), stored.Tree{Root: "root", Life: "l"})("u1", 0); string(data) != "first" {
		t.Errorf("the part is %q, %v", data, err)
	}
	for _, place := range [][2]string{{"another", "u1"}, {"root", "*"}, {"root", "u2"}} {
		if _, err := s.Loader(t.Context(), stored.Tree{Root: place[0], Life: "l"})(place[1], 0); !errors.Is(err, schemas.ErrNoValue) {
			t.Errorf("%v gave %v", place, err)
		}
	}
}

func TestAStoreThatIsTooNewIsRefused(t *testing.T) {
	s := open(t).store
	_, err := Append(t.Context(), s.Meta, streams.Write{Subject: topology.Meta(s.ns, formatKey), Data: fmt.Append(nil, stored.Format+1)})
	if err = cmp.Or(err, s.Prepare(t.Context())); !errors.Is(err, streams.ErrIncompatible) {
		t.Errorf("a newer store gave %v", err)
	}
}

func TestALogThatIsBehindTheBucketMakesNoRunUnlessItStillLeads(t *testing.T) {
	current := open(t)
	s, tasks := current.store, task.NewGroup(t.Context(), zerolog.Nop())
	frozen := s.NewLog(tasks, streams.State{}, func() error {
		tasks.End(nil)
		return tasks.Err()
	})
	seq, err := put(t, current, "run", 0, "first")
	if err = cmp.Or(err, current.Trim(t.Context(), seq)); err != nil {
		t.Fatal(err)
	}
	var racing sync.WaitGroup
	for _, run := range []string{"a", "run", "b"} { // whichever of them comes second in a round has the bucket's true end
		racing.Go(func() {
			if _, err := put(t, frozen, run, 0, "again"); err == nil {
				t.Errorf("a leader that has been deposed has started %s", run)
			}
		})
	}
	racing.Wait()
	if state, err := s.Runs.State(t.Context()); err != nil || state.Last != seq {
		t.Errorf("the bucket ends at %d, %v", state.Last, err)
	}
}
