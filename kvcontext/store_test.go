package kvcontext

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

func open(t *testing.T) *Store {
	t.Helper()
	t.Parallel()
	s, err := Open(t.Context(), natstest.Connect(t, natstest.Server(t).ClientURL()), subjects.Default, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func commit(t *testing.T, s *Store, run string, base uint64, state string) (uint64, error) {
	record := &schemas.Record{V: schemas.StoreFormat, ID: run, State: state}
	return s.Commit(t.Context(), run, base, HeadOf(record, 0), schemas.Pack(record), func(err error) { t.Log(err) })
}

func TestEachRoundOfRivalsHasOneWinner(t *testing.T) {
	s := open(t)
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
						if seq, err := commit(t, s, run, from, state); err == nil {
							base.Store(seq)
							won <- state
						} else if !errors.Is(err, ErrConflict) {
							t.Error(err)
						}
					})
				}
				if rivalry.Wait(); len(won) != 1 {
					t.Errorf("%s, round %d: %d winners", run, round, len(won))
					return
				}
				winners = append(winners, <-won)
			}
			var stored []string
			for revision, err := range s.Revisions(t.Context(), run, 0, base.Load()) {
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
	s := open(t)
	round := make([]*write, 2*minBatch)
	for i := range round {
		round[i] = &write{msg: &nats.Msg{Subject: s.ns.Record(fmt.Sprint("r", i)), Header: expecting(0), Data: []byte{byte(i)}}, done: make(chan struct{})}
	}
	if !s.records.batch(round) {
		t.Fatal("the batch was refused")
	}
	for i, w := range round {
		stored, err := s.Read(t.Context(), s.ns.RunStream(), Query{Seq: w.seq})
		if w.err != nil || err != nil || !bytes.Equal(stored.Data, w.msg.Data) {
			t.Errorf("write %d has the sequence %d, which holds %v (%v, %v)", i, w.seq, stored.Data, w.err, err)
		}
	}
	if s.records.batch(round) {
		t.Error("a batch of stale writes was not refused")
	}
}

func TestAnUploadedPartNeverChanges(t *testing.T) {
	s := open(t)
	for _, data := range []string{"first", "first", "other"} {
		if err := s.Upload(t.Context(), "root", "u1", 0, []byte(data)); (err != nil) != (data == "other") {
			t.Fatalf("%s gave %v", data, err)
		}
	}
	s.cache = newCache()
	if data, err := s.Loader(t.Context(), "root")("u1", 0); string(data) != "first" {
		t.Errorf("the part is %q, %v", data, err)
	}
	for _, place := range [][2]string{{"another", "u1"}, {"root", "*"}, {"root", "u2"}} {
		if _, err := s.Loader(t.Context(), place[0])(place[1], 0); !errors.Is(err, schemas.ErrNoValue) {
			t.Errorf("%v gave %v", place, err)
		}
	}
}

func TestWhatIsTooOldOrTooNewIsRefused(t *testing.T) {
	s := open(t)
	for version, ok := range map[string]bool{"2.9.20": false, "2.13.9": false, "1.99.0": false, "2.14.0": true, "2.15.3-RC.1": true, "3.0.0": true} {
		if err := checkServer(version); errors.Is(err, ErrIncompatible) == ok {
			t.Errorf("server %s gave %v", version, err)
		}
	}
	if _, err := s.meta.PutString(t.Context(), formatKey, fmt.Sprint(schemas.StoreFormat+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), s.nc, s.ns, 0); !errors.Is(err, ErrIncompatible) {
		t.Errorf("a newer store gave %v", err)
	}
}

func TestAHeadSurvivesItsHeader(t *testing.T) {
	want := Head{Writer: "w", Machine: "a.b", State: "s", Status: schemas.StatusWaiting, Started: 1 << 50, Due: 7, Summons: 1000, Flags: HasParent | Announces}
	if got, ok := parseHead(want.String()); !ok || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, ok := parseHead("w,m,s,running"); ok {
		t.Error("half a head was read")
	}
}
