package workflow_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/workflow"
)

type step = workflow.Step

func say(text string) workflow.Action {
	return func(context.Context, *step) (string, error) { return text, nil }
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func TestFunctionsRunInOrderAndSeeEachOthersChanges(t *testing.T) {
	t.Parallel()
	w := workflow.New("order")
	log := workflow.NewVar[[]string](w, "log").Private()
	note := func(name string) workflow.Hook {
		return func(_ context.Context, s *step) error {
			log.Add(s, []string{name + ":" + s.Output()})
			return nil
		}
	}
	w.State("work").OnEnter(note("enter")).
		MapInput(func(_ context.Context, s *step) (string, error) { return "mapped " + s.RunInput(), nil }).
		Do(func(_ context.Context, s *step) (string, error) {
			s.SetMeta("seen", s.Input())
			s.SetData(map[string]int{"n": 7})
			return "out", nil
		}).
		MapOutput(note("map")).OnExit(note("exit")).
		When(func(s *step) bool {
			return len(log.Get(s)) == 3 && s.Meta("seen") == "mapped in" && workflow.Data[struct{ N int }](s).N == 7
		}, "right").
		Then("wrong")
	w.End("right").OnEnter(note("end"))
	w.End("wrong")

	result, err := w.Run(t.Context(), "in")
	check(t, err)
	got, _ := log.From(result.Run)
	want(t, "the log", got, []string{"enter:", "map:out", "exit:out", "end:out"})
	want(t, "the output", result.Output, "out")
	want(t, "the verdict in the history", slices.ContainsFunc(result.History, func(e schemas.Event) bool {
		return e.Type == schemas.EventDecided && e.Agent == "order.work.to-right" && *e.Holds
	}), true)
}

func TestVariablesKeepTheirTypes(t *testing.T) {
	t.Parallel()
	type line struct {
		ID   int64     `json:"id"`
		When time.Time `json:"when"`
	}
	first := line{1<<53 + 1, time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}
	raw := bytes.Repeat([]byte{0xff, 0, '\n'}, 400_000)
	w := workflow.New("types")
	id := workflow.NewVar[int64](w, "order-id").Default(1<<53 + 1)
	price := workflow.NewVar[float64](w, "price").Default(2)
	one := workflow.NewVar[line](w, "one").Input()
	many := workflow.NewVar[[]line](w, "many")
	file := workflow.NewVar[[]byte](w, "file").Input()
	kept := workflow.NewVar[[]byte](w, "kept")
	w.State("set").Do(func(_ context.Context, s *step) (string, error) {
		many.Set(s, []line{one.Get(s)})
		many.Add(s, many.Get(s))
		kept.Set(s, file.Get(s))
		one.Clear(s)
		return "", nil
	}).If(id.Is(1<<53+1)+" && "+price.Is(2), "get")
	w.State("get").Do(func(_ context.Context, s *step) (string, error) {
		_, present := one.Lookup(s)
		return fmt.Sprint(id.Get(s), price.Get(s), present, slices.Equal(many.Get(s), []line{first, first}), bytes.Equal(kept.Get(s), raw)), nil
	}).Then("done")
	w.End("done")

	result, err := w.Run(t.Context(), "", one.Of(first), file.Of(raw))
	check(t, err)
	want(t, "the output", result.Output, "9007199254740993 2 false true true")
}

func TestAFailedFunctionStoresNothingAndSaysWhy(t *testing.T) {
	for name, test := range map[string]struct {
		fail func(s *step, amount workflow.Var[int])
		says string
	}{
		"panic":    {func(*step, workflow.Var[int]) { panic("out of ink") }, "out of ink"},
		"place":    {func(*step, workflow.Var[int]) { panic("out of ink") }, "workflow_test.go"},
		"absent":   {func(s *step, amount workflow.Var[int]) { amount.Get(s) }, "amount has no value"},
		"stranger": {func(s *step, _ workflow.Var[int]) { workflow.NewVar[int](workflow.New("other"), "n").Set(s, 1) }, "belongs to other"},
		"no list":  {func(s *step, amount workflow.Var[int]) { amount.Add(s, 1) }, "use Set"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := workflow.New("failing")
			amount, mark := workflow.NewVar[int](w, "amount"), workflow.NewVar[string](w, "mark")
			w.State("try").Do(func(_ context.Context, s *step) (string, error) {
				mark.Set(s, "half done")
				test.fail(s, amount)
				return "", nil
			}).Then("done").OnError("report")
			w.State("report").Do(func(_ context.Context, s *step) (string, error) { return mark.Get(s) + "|" + s.Err().Message, nil }).Then("done")
			w.End("done")
			result, err := w.Run(t.Context(), "")
			check(t, err)
			if !strings.HasPrefix(result.Output, "|") || !strings.Contains(result.Output, test.says) {
				t.Errorf("the report is %q, want %q in it and no mark", result.Output, test.says)
			}
		})
	}
}

func TestFindingsComeAtOnceWithTheirGoLines(t *testing.T) {
	t.Parallel()
	_, _, line, _ := runtime.Caller(0)
	w := workflow.New("faulty")
	verdict := workflow.NewEnum(w, "verdict", "yes", "no").Default("perhaps")
	w.State("a").Do(say("")).If(verdict.Is("yse"), "b").Then("dne")
	w.State("b").Do(say("")).Call("also").When(nil, "done")
	w.End("done")
	yes, nothing := func(*step) bool { return true }, func(context.Context, *step) error { return nil }
	w.State("c").When(yes, "a").When(yes, "a")
	w.State("d").Parallel(workflow.Do("hollow", nil), workflow.Child(nil)).Then("done", workflow.Named("idle"))
	w.State("e").OnExit(nothing).OnExit(nothing).Then("done")
	workflow.NewVar[int](w, "verdict")
	w.State("f").Then("done").Then("a").Retry(-1, 0)
	w.MaxVisits(-1)

	findings := w.Check()
	for text, offset := range map[string]int{
		"perhaps": 2, "yse": 3, "dne": 3, "more than one": 4, "is nil": 4,
		"bound as faulty.c.to-a": 7, "nothing to do": 8, "no Go condition": 8, "OnExit twice": 9,
		"verdict already": 10, fmt.Sprint("on line ", line+11): 11, "attempts is -1": 11, "maxVisits is -1": 1,
	} {
		if !slices.ContainsFunc(findings, func(f machine.Finding) bool {
			return filepath.Base(f.File) == "workflow_test.go" && f.Line == line+offset && strings.Contains(f.Message, text)
		}) {
			t.Errorf("no finding about %q at line %d in:\n%v", text, line+offset, findings)
		}
	}
	if _, err := w.Run(t.Context(), ""); err == nil {
		t.Error("it ran")
	}
}

func TestRunSaysWhatItCannotSupply(t *testing.T) {
	t.Parallel()
	w := workflow.New("needy")
	w.State("ask").Ask(workflow.NewVar[bool](w, "ok"), "").Then("done")
	w.End("done")
	if result, err := w.Run(t.Context(), ""); !errors.Is(err, workflow.ErrWaiting) || result.Run.State != "ask" {
		t.Errorf("got %v", err)
	}
	amount := workflow.NewVar[int](w, "amount")
	if _, err := w.Run(t.Context(), "", amount.Of(1)); err == nil || !strings.Contains(err.Error(), "amount has no use") {
		t.Errorf("got %v", err)
	}
	w.State("ask").After(time.Hour, "tell")
	w.State("tell").Call("mailer").Input("late").Then("done")
	if _, err := w.Run(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "nothing serves mailer") {
		t.Errorf("got %v", err)
	}
}

func TestChildrenBranchesLoopsAndUndoing(t *testing.T) {
	t.Parallel()
	child := workflow.New("child")
	n := workflow.NewVar[int](child, "n").Input()
	child.State("double").Do(func(_ context.Context, s *step) (string, error) {
		n.Set(s, 2*n.Get(s))
		return s.Input() + "+", nil
	}).Loop(10, n.Expr()+" > 20").Then("done")
	child.End("done")

	w := workflow.New("parent").Agent("echo", stageworker.Text(func(_ context.Context, in string) (string, error) { return in, nil }))
	total, undone := workflow.NewVar[int](w, "total"), workflow.NewVar[string](w, "undone")
	w.State("grow").Child(child).
		MapInput(func(_ context.Context, s *step) (string, error) { n.Pass(s, 3); return "x", nil }).
		MapOutput(func(_ context.Context, s *step) error { total.Set(s, workflow.Data[struct{ N int }](s).N); return nil }).
		Undo(func(_ context.Context, s *step) error {
			key, input, finished := s.Undone()
			undone.Set(s, fmt.Sprintf("%s of %s, %t, %t", s.Input(), input, finished, key != "" && key != s.Call().Key))
			return nil
		}).
		Then("fan")
	w.State("fan").Settled().Parallel(
		workflow.Call("echo").Input("{{ context.total }}"),
		workflow.Do("bad", func(context.Context, *step) (string, error) { return "", errors.New("no") }),
	).When(func(s *step) bool {
		branches := workflow.Data[[]workflow.Branch](s)
		return branches[0].Output == "24" && branches[1].Name == "bad" && branches[1].Error.Message == "no"
	}, "give-up")
	w.End("give-up").Fail("as planned")

	result, err := w.Run(t.Context(), "")
	want(t, "the error", fmt.Sprint(err), "as planned")
	want(t, "what was undone", result.Run.Context["undone"], "x+++ of x, true, true")
}

func parked(t *testing.T, m *meshtest.Mesh, name string) string {
	t.Helper()
	id, err := m.Client().Start(t.Context(), client.Start{Machine: name})
	check(t, err)
	_, err = m.Client().Until(t.Context(), id, func(run *schemas.Run) bool { return run.Status == schemas.StatusWaiting })
	check(t, err)
	return id
}

func finish(t *testing.T, m *meshtest.Mesh, id string) string {
	t.Helper()
	check(t, m.Client().Answer(t.Context(), client.Answer{Run: id, Context: map[string]any{"go": true}}))
	run, err := m.Client().Wait(t.Context(), id)
	check(t, err)
	return *run.Output
}

func TestABranchAddedAtRunTimeIsForNewRunsOnly(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	w := workflow.New("growing")
	w.State("wait").Ask(workflow.NewVar[bool](w, "go"), "").Then("plain")
	w.End("plain").Output("plain")
	check(t, w.Apply(t.Context(), m.Client(), m.Worker()))
	old := parked(t, m, "growing")

	w.State("wait").When(func(*step) bool { return true }, "fancy")
	w.State("fancy").Do(say("fancy")).Then("done")
	w.End("done")
	check(t, w.Apply(t.Context(), m.Client(), m.Worker()))
	want(t, "a new run", finish(t, m, parked(t, m, "growing")), "fancy")
	want(t, "the old run", finish(t, m, old), "plain")
}

func TestARedeployedProgramServesOldRunsAndAsksNoConditionTwice(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	build := func(last, output string) *workflow.Workflow {
		w := workflow.New("deployed")
		w.State("sort").When(func(*step) bool { return asked.Add(1) > 0 }, "wait")
		w.State("wait").Ask(workflow.NewVar[bool](w, "go"), "").Then(last)
		w.State(last).Do(say(output)).Then("done")
		w.End("done")
		return w
	}
	config := mesh.Config{Dir: t.TempDir()}
	m := meshtest.Start(t, config)
	check(t, build("reply", "first").Apply(t.Context(), m.Client(), m.Worker()))
	id := parked(t, m, "deployed")
	check(t, m.Close())

	m = meshtest.Start(t, config)
	check(t, build("renamed", "second").Apply(t.Context(), m.Client(), m.Worker()))
	check(t, m.Client().Answer(t.Context(), client.Answer{Run: id, Context: map[string]any{"go": true}}))
	run, err := m.Client().Show(t.Context(), id)
	check(t, err)
	if len(run.Waiting) != 1 || run.Waiting[0].Agent != "deployed.reply.do" || !run.Waiting[0].Unserved {
		t.Errorf("with its function gone, the run waits for %+v", run.Waiting)
	}
	check(t, build("reply", "third").Apply(t.Context(), m.Client(), m.Worker()))
	run, err = m.Client().Wait(t.Context(), id)
	check(t, err)
	want(t, "the output", *run.Output, "third")
	want(t, "how often the condition was asked", asked.Load(), int32(1))
}

func TestTenCopiesShareTheLoad(t *testing.T) {
	t.Parallel()
	const copies = 10
	m := meshtest.New(t)
	var together, serving sync.WaitGroup
	together.Add(copies)
	ctx, stop := context.WithCancel(t.Context())
	defer serving.Wait()
	defer stop()
	for i := range copies {
		w := workflow.New("shared")
		w.State("all").ForEach("lists.range(10)").Do(func(context.Context, *step) (string, error) {
			together.Done()
			together.Wait() // each copy has one slot
			return fmt.Sprint(i), nil
		}).Then("done")
		w.End("done")
		if i == 0 {
			check(t, w.Apply(ctx, m.Client(), stageworker.New(m.Conn(), stageworker.Config{})))
		}
		nc := natstest.Connect(t, m.URL())
		serving.Go(func() {
			if err := w.Serve(ctx, nc, stageworker.Config{Concurrency: 1}); err != nil {
				t.Error(err)
			}
		})
	}
	served := strings.Fields(*m.Run("shared", "").Output)
	slices.Sort(served)
	want(t, "who served", strings.Join(served, ""), "0123456789")
}

func TestSplitKeepsEachUserInOneArm(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	w := workflow.New("trial")
	user := workflow.NewVar[string](w, "user").Input()
	w.State("deal").If(workflow.Split(user, "greeting", 0.25), "b").Then("a")
	w.End("a")
	w.End("b")
	check(t, w.Apply(t.Context(), m.Client(), m.Worker()))
	arms, inB := map[int]string{}, 0
	for i := range 400 {
		run, err := m.Client().Run(t.Context(), client.Start{Machine: "trial", Text: map[string]string{"user": fmt.Sprint(i % 200)}})
		check(t, err)
		arm := run.Path[1]
		if i >= 200 {
			want(t, "the second arm", arm, arms[i%200])
		} else {
			arms[i] = arm
			if arm == "b" {
				inB++
			}
		}
	}
	if inB < 30 || inB > 70 {
		t.Errorf("%d of 200 are in the arm of a quarter", inB)
	}
}

func TestAnOutputThatWentIntoABlobIsItsContent(t *testing.T) {
	t.Parallel()
	w := workflow.New("scans")
	page, cover := workflow.NewVar[[]byte](w, "page"), workflow.NewVar[[]byte](w, "cover")
	var seen []string
	w.State("one").Do(say("première page")).Into(page).MapOutput(func(_ context.Context, s *step) error {
		seen = append(seen, s.Output())
		return nil
	}).Then("two")
	w.State("two").Parallel(workflow.Do("cover", say("\xff\x00")).Into(cover), workflow.Do("title", say("Tides"))).
		MapOutput(func(_ context.Context, s *step) error {
			for _, branch := range workflow.Data[[]workflow.Branch](s) {
				seen = append(seen, branch.Name+" "+branch.Output)
			}
			return nil
		}).Then("done")
	w.End("done")
	_, err := w.Run(t.Context(), "")
	check(t, err)
	want(t, "the outputs", seen, []string{"première page", "cover \xff\x00", "title Tides"})
}

func TestOneProgramAppliesAndAnotherServes(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	w := workflow.New("deployed")
	w.State("work").Do(say("served")).Then("done")
	w.End("done")
	check(t, w.Apply(t.Context(), m.Client(), nil))
	if w.Handle(nil) == nil {
		t.Error("nobody was taken for a worker")
	}
	check(t, w.Handle(m.Worker()))
	want(t, "the output", *m.Run("deployed", "").Output, "served")
}
