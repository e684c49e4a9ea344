package batch

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/stageworker"
)

// runAll runs a table through the agent "echo", and returns the results as CSV.
func runAll(t *testing.T, b Batch, table string, echo func(input string)) []string {
	m := meshtest.New(t)
	m.Apply(`fsm: {name: relay, initialState: say, states: {say: {call: echo, transitions: [{toState: end}]}, end: {terminal: true}}}`)
	m.Handle("echo", stageworker.Text(func(_ context.Context, input string) (string, error) {
		echo(input)
		return input + "!", nil
	}))
	f, err := Open(strings.NewReader(table), Reading{Callee: &compiled.Callee{Name: "relay"}, Format: CSV})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var out strings.Builder
	b.Client, b.Stalled = m.Client(), func(string) {}
	if err := b.Run(t.Context(), f, NewWriter(&out, f, CSV, 0)); err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(out.String()), "\n")[1:]
}

func TestRowsPassASlowOneWithinTheWindow(t *testing.T) {
	const window, rows = 3, 40
	table := "input\n"
	for i := range rows {
		table += fmt.Sprintln(i)
	}
	var began, ended atomic.Int32
	full, others := make(chan struct{}), make(chan struct{})
	results := runAll(t, Batch{Window: window, Ended: func(*Result) {
		if ended.Add(1) == rows-1 {
			close(others)
		}
	}}, table, func(input string) {
		n := began.Add(1)
		if out := n - ended.Load(); out > window {
			t.Errorf("%d rows are under way", out)
		}
		if n == window {
			close(full)
		}
		<-full
		if input == "0" {
			<-others
		}
	})
	for i := range rows {
		if want := fmt.Sprintf("%d,completed,%[1]d!,,batch-", i); !strings.HasPrefix(results[i], want) {
			t.Errorf("got %s, want %s", results[i], want)
		}
	}
}

func TestRowsOfAThreadRunInTurn(t *testing.T) {
	table, want := "input,thread\n", []string{}
	for i := range 30 {
		table += fmt.Sprintf("a%02d,a\nother,t%[1]d\n", i)
		want = append(want, fmt.Sprintf("a%02d", i), "ended")
	}
	var mu sync.Mutex
	var got []string
	note := func(text string, when bool) {
		mu.Lock()
		defer mu.Unlock()
		if when {
			got = append(got, text)
		}
	}
	runAll(t, Batch{Window: 8, Ended: func(r *Result) { note("ended", r.Run.Thread == "a") }}, table, func(input string) { note(input, input != "other") })
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestProgressWithoutATerminalIsPlainLines(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	p := NewProgress(w, "rows.csv", 1, func(t Tally) string { return fmt.Sprint(t.Done, " done, ", t.Invalid, " invalid") })
	p.Stalled("no worker")
	p.Stalled("no worker")
	p.Ended(&Result{Line: 4, Fault: fmt.Errorf("bad %s", "\x1b[2J")})
	p.Show()
	p.Close()
	w.Close()
	if got, _ := io.ReadAll(r); string(got) != "waiting: no worker\nrows.csv: line 4: bad \\u001b[2J\n1 done, 1 invalid\n" {
		t.Errorf("got %q", got)
	}
}
