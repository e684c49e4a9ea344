package inmemory_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

const ns = subjects.Default

// rig has a writer, and a witness who gets whatever is published on "news".
type rig struct {
	*inmemory.Network
	t               *testing.T
	writer, witness *inmemory.Conn
	runs            streams.Stream
	news            chan string
}

func inBubble(t *testing.T, seed uint64, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		n := inmemory.New(inmemory.Config{Seed: seed})
		defer n.Close()
		r := &rig{Network: n, t: t, writer: n.Connect("writer"), witness: n.Connect("witness"), news: make(chan string, 1000)}
		r.runs = r.writer.Streams(ns).Runs
		_, err := r.witness.Listen("news", func(m *nats.Msg) { r.news <- string(m.Data) })
		if err := errors.Join(err, r.runs.Ensure(t.Context())); err != nil {
			t.Fatal(err)
		}
		test(r)
	})
}

func (r *rig) write(run string) error {
	return r.runs.Append(r.t.Context(), []streams.Write{{Subject: topology.Record(ns, run), Data: []byte(run)}})[0].Err
}

func (r *rig) has(run string) bool {
	for {
		m, err := r.witness.Streams(ns).Runs.Get(r.t.Context(), streams.Query{LastFor: topology.Record(ns, run)})
		if err == nil {
			return m.Seq != 0
		}
	}
}

func (r *rig) want(what string, got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestFailedWriteMayBeLostOrStoredOrStoredLate(t *testing.T) {
	inBubble(t, 1, func(r *rig) {
		outcomes := map[string]bool{}
		for i := range 100 {
			run := fmt.Sprint(i)
			r.SetFaults(inmemory.Faults{Unknown: 50})
			err := r.write(run)
			r.SetFaults(inmemory.Faults{})
			time.Sleep(10 * time.Millisecond)
			soon := r.has(run)
			time.Sleep(r.Late() + 10*time.Millisecond)
			outcomes[fmt.Sprint(err == nil, soon, r.has(run))] = true
		}
		r.want("acknowledged, stored soon, and stored in the end", slices.Sorted(maps.Keys(outcomes)),
			[]string{"false false false", "false false true", "false true true", "true true true"})
	})
}

func TestSeedDecidesWhatBefallsMessages(t *testing.T) {
	play := func(seed uint64) (got []string) {
		inBubble(t, seed, func(r *rig) {
			r.SetFaults(inmemory.Faults{Drop: 20, Delay: 20, Repeat: 20})
			for i := range 100 {
				_ = r.writer.Publish("news", fmt.Appendf(nil, "%02d", i))
			}
			time.Sleep(time.Minute)
			for len(r.news) > 0 {
				got = append(got, <-r.news)
			}
		})
		return got
	}
	got := play(1)
	distinct := len(slices.Compact(slices.Sorted(slices.Values(got))))
	if distinct == 100 || distinct == len(got) || slices.IsSorted(got) || !slices.Equal(got, play(1)) || slices.Equal(got, play(2)) {
		t.Errorf("want messages dropped, repeated and out of order, by the seed alone; got %v", got)
	}
}

func TestCrashLetsNothingOut(t *testing.T) {
	inBubble(t, 1, func(r *rig) {
		r.writer.Freeze(time.Second)
		_ = r.writer.Publish("news", []byte("held"))
		time.AfterFunc(time.Millisecond, r.writer.Crash)
		r.want("the write under way", errors.Is(r.write("a"), nats.ErrConnectionClosed), true)
		r.want("a later one", errors.Is(r.write("b"), nats.ErrConnectionClosed), true)
		r.writer.Streams(ns).Queue.Withdraw("news")
		time.Sleep(time.Minute)
		r.want("what got out", []any{len(r.news), r.has("*")}, []any{0, false})
	})
}

func TestFrozenProcessIsHeardOnlyWhenItWakes(t *testing.T) {
	inBubble(t, 1, func(r *rig) {
		r.writer.Freeze(time.Minute)
		_ = r.writer.Publish("news", []byte("old"))
		time.AfterFunc(59*time.Second, func() { r.want("meanwhile", []any{len(r.news), r.has("a")}, []any{0, false}) })
		began := time.Now()
		_ = r.write("a") // it may have timed out
		r.want("the write has waited", time.Since(began) >= time.Minute, true)
		r.want("the message", <-r.news, "old")
	})
}

func TestCutIsSilentAndADisconnectIsNot(t *testing.T) {
	inBubble(t, 1, func(r *rig) {
		r.witness.Cut(time.Minute)
		_, err := bus.Request(r.t.Context(), r.writer, "news", nil, time.Second)
		r.want("when cut off", []any{err, r.witness.Status()}, []any{context.DeadlineExceeded, nats.CONNECTED})
		r.witness.Disconnect(time.Minute)
		_, err = bus.Request(r.t.Context(), r.writer, "news", nil, time.Second)
		r.want("when disconnected", err, nats.ErrNoResponders)
		time.Sleep(2 * time.Minute)
		r.want("messages", len(r.news), 0)
	})
}

func TestPowerCutLosesWhatWasSeenAndNotSynced(t *testing.T) {
	lost := 0
	for seed := range uint64(20) {
		inBubble(t, seed, func(r *rig) {
			listen, stop, _ := r.witness.Streams(ns).Runs.Listen(false)
			defer stop()
			go func() {
				listen(r.t.Context(), nil)
				r.Restart(time.Second)
			}()
			err := r.write("a")
			if !r.has("a") {
				lost++
				r.want("a lost write was acknowledged", err == nil, false)
			}
		})
	}
	if lost == 0 {
		t.Error("no write was seen before it was synced")
	}
}

func TestFollowMissesNothingWhereListenAndPageDo(t *testing.T) {
	inBubble(t, 1, func(r *rig) {
		const count = 100
		runs := r.witness.Streams(ns).Runs
		listen, stop, _ := runs.Listen(false)
		defer stop()
		r.SetFaults(inmemory.Faults{Unknown: 20, Slow: 20, Gap: 20, Stale: 100})
		go func() {
			for stored := 0; stored < count && r.t.Context().Err() == nil; {
				if r.write("a") == nil {
					stored++
				}
			}
		}()
		last := uint64(0)
		r.want("the end", runs.Follow(r.t.Context(), streams.Cursor{}, func(m *streams.Message) bool {
			if m != nil {
				last++
				r.want("the sequence", m.Seq, last)
			}
			return last < count
		}), nil)
		heard := 0
		for m := listen(r.t.Context(), nil); m != nil && m.Seq <= count; m = listen(r.t.Context(), time.After(time.Minute)) {
			heard++
		}
		r.want("Listen has gaps", heard < count, true)
		time.Sleep(time.Hour)
		r.SetFaults(inmemory.Faults{Stale: 100})
		state, _ := runs.State(r.t.Context())
		page, _ := runs.Page(r.t.Context(), topology.Record(ns, "a"), state.Last)
		r.want("a stale page", len(page), 0)
	})
}

func TestRollBackAndLimits(t *testing.T) {
	inBubble(t, 1, func(r *rig) {
		ctx := r.t.Context()
		s := r.writer.Stream(inmemory.StreamConfig{Name: "own", Subjects: []string{"own"}, MaxMessages: 2, MaxAge: time.Hour, MaxBytes: 100})
		add := func(bytes int) error {
			return s.Append(ctx, []streams.Write{{Subject: "own", Data: make([]byte, bytes)}})[0].Err
		}
		span := func() []uint64 {
			state, _ := s.State(ctx)
			return []uint64{state.First, state.Last}
		}
		r.want("the first", errors.Join(s.Ensure(ctx), add(1)), nil)
		old := r.Copy("own")
		r.want("two more", []any{errors.Join(add(1), add(1)), span()}, "[<nil> [2 3]]")
		r.want("too much", errors.Is(add(100), streams.ErrFull), true)
		r.Restart(time.Second, old)
		r.want("rolled back", span(), []int{1, 1})
		r.MoveClock(2 * time.Hour)
		r.want("too old", span(), []int{2, 1})
	})
}
