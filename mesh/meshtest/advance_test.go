package meshtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestAdvanceGoesThroughEveryDeadlineOnTheWay(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	m.Apply(`
fsm:
  name: dunning
  initialState: grace
  context: { paid: { type: bool } }
  states:
    grace: { transitions: [{ toState: remind, after: 7d }] }
    remind: { call: mailer, retry: { attempts: 3, backoff: 1h, maxBackoff: 1h }, transitions: [{ toState: wait }] }
    wait:
      requires: [{ name: paid, from: user }]
      transitions: [{ toState: settled }, { toState: written-off, after: 30d }]
    settled: { terminal: true }
    written-off: { terminal: true }
`)
	m.Handle("mailer", func(_ context.Context, call *stageworker.Call) (result stageworker.Result, err error) {
		if call.Attempt < 3 {
			err = errors.New("the post is closed")
		}
		return result, err
	})
	const day = 24 * time.Hour
	want := func(id, state string) {
		t.Helper()
		if run, err := m.Client().Show(t.Context(), id); err != nil || run.State != state {
			t.Fatalf("want %s in %s, got %s: %v", id, state, schemas.JSON(run), err)
		}
	}
	for _, id := range []string{"late", "never"} {
		if _, err := m.Client().Start(t.Context(), client.Start{Machine: "dunning", ID: id}); err != nil {
			t.Fatal(err)
		}
	}
	m.Advance(7*day - time.Minute)
	want("late", "grace")
	m.Advance(day)
	want("late", "wait")
	if _, err := m.Conn().Request("stagebell.answer.late.paid", []byte("yes"), time.Minute); err != nil {
		t.Fatal(err)
	}
	m.Advance(31 * day)
	want("late", "settled")
	want("never", "written-off")
}

func TestAdvanceOutlastsARestart(t *testing.T) {
	t.Parallel()
	config := mesh.Config{Dir: t.TempDir()}
	m := meshtest.Start(t, config)
	m.Apply(`
fsm:
  name: ask
  initialState: wait
  context: { ok: { type: bool } }
  states:
    wait: { requires: [{ name: ok, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true }
`)
	m.Advance(time.Hour)
	_, errStart := m.Client().Start(t.Context(), client.Start{Machine: "ask", ID: "r"})
	if err := errors.Join(errStart, m.Close()); err != nil {
		t.Fatal(err)
	}
	m = meshtest.Start(t, config)
	if err := m.Client().Answer(t.Context(), client.Answer{Run: "r", Context: map[string]any{"ok": true}}); err != nil {
		t.Error(err)
	}
}
