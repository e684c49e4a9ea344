package reducer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// checkAtRest holds a revision that has just been committed to two promises: a bare tick changes
// nothing, and the stored record has the revision's events.
func checkAtRest(t testing.TB, w *world.World, changes *engine.Ready) {
	record := changes.Record
	t.Helper()
	defer func(onCommit func(*engine.Ready)) { w.OnCommit = onCommit }(w.OnCommit)
	w.OnCommit = func(again *engine.Ready) {
		t.Fatalf("a tick moved a run that was at rest in %s: %+v", record.State, again.Events)
	}
	check(t, w.Apply(record.ID, reducer.Tick{}))

	stored, err := w.Record(record.ID)
	check(t, err)
	events, err := reducer.Events(stored, w.Loader(record.Root()))
	check(t, err)
	if len(events)+len(changes.Events) > 0 && !reflect.DeepEqual(events, changes.Events) {
		t.Fatalf("the record has the events\n%+v, but the revision made\n%+v", events, changes.Events)
	}
}

// TestRandomWalks takes the transcripts' machines through seeded schedules in which anything may come
// late, twice or not at all. Every revision must be at rest, every run must wait for something real,
// and a cancelled tree must end with nothing left over.
func TestRandomWalks(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd != "define" {
				return d.Expected
			}
			set := define(t, d.Input)
			for _, callee := range set.Roots() {
				t.Run(callee.Name, func(t *testing.T) {
					for seed := range uint64(walks) {
						walk(t, set, callee.Name, seed)
					}
				})
			}
			return d.Expected
		})
	})
}

const walks = 15

type walker struct {
	*world.World
	*rand.Rand
	t    *testing.T
	seen []*schemas.Summon
}

func pick[T any](w *walker, from ...T) T { return from[w.IntN(len(from))] }

func walk(t *testing.T, set *machine.Set, name string, seed uint64) {
	w := &walker{World: world.New(set.Callee), Rand: rand.New(rand.NewPCG(seed, 0)), t: t}
	defer func() {
		if t.Failed() {
			t.Logf("seed %d", seed)
		}
	}()
	w.OnCommit = func(changes *engine.Ready) { checkAtRest(t, w.World, changes) }
	start := reducer.Start{Machine: name, Input: schemas.Value{Inline: "go"}, Fields: map[string]reducer.Offer{}}
	if m := set.Callee(name).Machine; m != nil {
		for _, f := range m.Fields {
			if f.Input && f.Validate == nil && w.IntN(4) > 0 {
				start.Fields[f.Name] = reducer.Offer{Value: w.sample(f.Type, f.Values)}
			}
		}
	}
	check(t, w.Apply(root, start))
	for range 40 {
		w.step()
	}
	w.resend()
	w.Flush()
	for _, id := range w.Runs() {
		if view := w.view(id); !view.Status.Ended() && len(view.Waiting) == 0 && view.Due == 0 {
			t.Fatalf("a run of %s is stuck in %s", view.Machine, view.State)
		}
	}

	_ = w.Apply(root, reducer.Cancel{}) // it may have ended
	for round := 0; !w.view(root).Status.Ended(); round++ {
		if round > 1000 {
			t.Fatal("the cancelled run does not end")
		}
		check(t, w.Wait(time.Hour))
		for _, s := range slices.Clone(w.Summons) {
			_ = w.Write(s, protocol.Write{Holder: w.holder(s)})
		}
		for _, q := range w.view(root).Waiting { // a call that undoes may ask
			if spec.IsQuestion(q.Field) {
				_ = w.Apply(q.Run, reducer.Answer{Stamp: w.Now, Fields: map[string]reducer.Offer{q.Field: {Value: schemas.Value{Inline: "approve"}}}})
			}
		}
	}
	for _, id := range w.Runs() {
		if view := w.view(id); !view.Status.Ended() || view.Held {
			t.Fatalf("a run of %s outlives its root", view.Machine)
		}
	}
	var expiry schemas.Time
	if m := set.Callee(name).Machine; m != nil && m.Policy.Retention > 0 {
		expiry = w.view(root).Updated.Add(m.Policy.Retention)
	}
	if len(w.Summons) > 0 || w.Due() != expiry {
		t.Fatalf("%d summons and the timer %d are left over", len(w.Summons), w.Due())
	}
}

func (w *walker) view(id string) *schemas.Run {
	view, err := w.View(id)
	check(w.t, err)
	return view
}

func (w *walker) holder(s *schemas.Summon) string {
	record, err := w.Record(s.Run)
	check(w.t, err)
	if c := reducer.OpenCall(record, s.Token); c != nil {
		return c.Holder
	}
	return ""
}

func (w *walker) resend() {
	for _, id := range w.Runs() {
		check(w.t, w.Resend(id))
	}
}

// step does one thing at random. Refusals are part of the game.
func (w *walker) step() {
	switch n := w.IntN(20); {
	case w.view(root).Status.Ended() && n < 10:
		_ = w.Apply(root, reducer.Retry{Undo: n < 3})
	case n < 6 && len(w.Posts) > 0:
		i := w.IntN(len(w.Posts))
		post := w.Posts[i]
		if n > 0 {
			w.Posts = slices.Delete(w.Posts, i, i+1)
		}
		w.Deliver(post)
	case n < 13 && len(w.Summons) > 0:
		s := pick(w, w.Summons...)
		w.seen = append(w.seen, s)
		_ = w.Write(s, w.write(s))
	case n < 14 && len(w.seen) > 0:
		s := pick(w, w.seen...)
		_ = w.Write(s, w.write(s))
	case n < 17:
		if waits := w.view(root).Waiting; len(waits) > 0 {
			q := pick(w, waits...)
			_ = w.Apply(q.Run, reducer.Answer{Stamp: w.Now, Fields: map[string]reducer.Offer{q.Field: {Value: w.sample(q.Type, q.Values)}}})
		}
	case n < 19:
		w.Now = max(w.Now, w.Due()).Add(pick(w, 0, 0, time.Minute))
		check(w.t, w.Wake())
	default:
		w.Summons, w.Posts = nil, nil
		w.resend()
	}
}

func (w *walker) write(s *schemas.Summon) protocol.Write {
	write := protocol.Write{Holder: w.holder(s), Gated: true, Usage: schemas.Usage{OutputTokens: w.Int64N(30)}}
	switch w.IntN(12) {
	case 0:
		write.Op, write.Holder, write.Again, write.Redelivered = protocol.OpClaim, fmt.Sprint(w.Int()), true, true
	case 1:
		write.Op = pick(w, protocol.OpAlive, protocol.OpRelease)
	case 4, 5:
		write.Needs = []schemas.Need{pick(w, schemas.Need{ID: "q", Ask: "Why?"}, schemas.Need{ID: "a", Tool: "pay"})}
		for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
			write.Needs = append(write.Needs, schemas.Need{ID: name, Call: name})
		}
		write.Needs = write.Needs[w.IntN(len(write.Needs)):]
	case 2, 3:
		write.Error = &schemas.Error{Kind: pick(w, schemas.KindFailed, schemas.KindTimeout)}
	default:
		write.Output, write.Set = &schemas.Value{Inline: pick(w, "true", "false", "true", "false", "7", "")}, map[string]schemas.Value{}
		for _, q := range s.Requires {
			write.Set[q.Name] = w.sample(q.Type, q.Values)
		}
	}
	return write
}

func (w *walker) sample(of schemas.Type, values []string) schemas.Value {
	var plain any
	switch of {
	case schemas.TypeEnum:
		plain = pick(w, values...)
	case schemas.TypeApproval:
		plain = pick(w, "approve", "reject")
	case schemas.TypeBool:
		plain = pick(w, true, false)
	case schemas.TypeInt, schemas.TypeNumber:
		plain = w.Int64N(10)
	case schemas.TypeList:
		plain = []any{"a", "b", "c"}
	case schemas.TypeMap:
		plain = map[string]any{"a": true}
	default:
		plain = pick(w, "text", "more", "")
	}
	return schemas.Value{Inline: plain}
}
