package admission

import (
	"fmt"
	"testing"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// gate is an admission whose posts finish when the test says so.
type gate struct {
	*Admission
	table *live.Table
	out   []posted
}

type posted struct {
	run  string
	in   engine.Input
	done func(engine.Verdict)
}

func newGate(t *testing.T) *gate {
	g := &gate{table: live.New()}
	tasks := task.NewGroup(t.Context(), zerolog.Nop())
	g.Admission = New(Parts{Tasks: tasks, Table: g.table, Post: func(run string, in engine.Input, _ func(), done func(engine.Verdict)) {
		g.out = append(g.out, posted{run, in, done})
	}})
	return g
}

func starts(root string, depth, n int) (posts []reducer.Post) {
	for i := range n {
		parent := &stored.Parent{Run: root, Root: root, Token: fmt.Sprint("t-", i+1), Depth: depth}
		posts = append(posts, reducer.Post{Run: fmt.Sprint(root, "-", depth, "-", i), Message: reducer.Start{Parent: parent}})
	}
	return posts
}

// next finishes one post, and returns the one that takes its place.
func (g *gate) next() posted {
	first := g.out[0]
	g.out = g.out[1:]
	first.done(engine.Verdict{})
	return g.out[len(g.out)-1]
}

func TestTreesTakeTurnsAndEachGoesDepthFirst(t *testing.T) {
	g := newGate(t)
	g.Forward("wide", 0, starts("wide", 1, 10*pace), 0)
	g.Forward("wide", 0, starts("wide", 2, 1), 0)
	g.Forward("small", 0, starts("small", 1, 2), 0)
	if len(g.out) != pace {
		t.Fatalf("%d are out", len(g.out))
	}
	for _, want := range []string{"wide-2-0", "small-1-0", fmt.Sprint("wide-1-", pace), "small-1-1"} {
		if got := g.next().run; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestATreeIsFailedAtItsLimit(t *testing.T) {
	g := newGate(t)
	for i := range schemas.MaxOpenRuns - pace - 1 {
		g.table.Update(fmt.Sprint("open", i), 1, 1, stored.Head{Status: schemas.StatusWaiting, Parent: "root", Root: "root"})
	}
	g.Forward("root", 0, starts("root", 1, pace), 0)
	g.Forward("root", 0, starts("root", 1, pace), pace) // a recovery's repeats open nothing more
	if got := g.next(); got.run != "root-1-0" {
		t.Fatalf("within the limit, got %+v", got)
	}
	g.Forward("root", 0, starts("root", 2, 2), 0)
	if fail, _ := g.next().in.Message.(reducer.Fail); fail.Kind != schemas.KindRunLimit {
		t.Errorf("past the limit, got %+v", g.out[len(g.out)-1])
	}
}

func TestAStartInATreeThatIsEndingIsDropped(t *testing.T) {
	g := newGate(t)
	g.table.Update("root", 5, 5, stored.Head{Flags: stored.Ending})
	g.table.Advance(5)
	undo := starts("root", 2, 1)
	undo[0].Message.(reducer.Start).Parent.Undo = true
	g.Forward("root", 5, append(starts("root", 1, 3), undo...), 0)
	g.Forward("root", 6, starts("root", 3, 1), 0) // a retry that the table has yet to hear of
	if len(g.out) != 2 || g.out[0].run != "root-2-0" || g.out[1].run != "root-3-0" {
		t.Errorf("these went out: %+v", g.out)
	}
}

func TestATreeAtItsLimitIsStillUndone(t *testing.T) {
	g := newGate(t)
	for i := range schemas.MaxOpenRuns {
		g.table.Update(fmt.Sprint("open", i), 1, 1, stored.Head{Status: schemas.StatusWaiting, Parent: "root", Root: "root"})
	}
	g.table.Update("undo", 2, 2, stored.Head{Status: schemas.StatusRunning, Parent: "open0", Root: "root", Flags: stored.Undo})
	g.table.Update("stage", 3, 3, stored.Head{Status: schemas.StatusRunning, Parent: "undo", Root: "root"})
	undo := starts("open1", 2, 1)
	undo[0].Message.(reducer.Start).Parent.Undo = true
	for _, posts := range [][]reducer.Post{undo, starts("undo", 3, 1), starts("stage", 4, 1)} {
		g.Forward("root", 0, posts, 0)
		if got := g.out[len(g.out)-1]; got.run != posts[0].Run {
			t.Errorf("in place of the start of %s, got %+v", posts[0].Run, got)
		}
	}
	g.Forward("root", 0, starts("open2", 2, 1), 0)
	if got := g.out[len(g.out)-1]; got.run != "open2" {
		t.Errorf("a start that undoes nothing gave %+v", got)
	}
}
