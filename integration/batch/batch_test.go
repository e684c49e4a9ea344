//go:build unix

package batch

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestMain(m *testing.M) { rig.Main(m) }

const definition = `
fsm:
  name: stamp
  initialState: press
  context: { n: { type: int, input: true } }
  states:
    press: { call: stamper, input: "{{ input }} {{ context.n }}", transitions: [{ toState: done }] }
    done: { terminal: true }`

// serve starts a mesh, and a worker in this process.
func serve(t testing.TB, handler stageworker.Handler) *rig.Mesh {
	m := rig.Embedded(t, t.TempDir(), rig.Write(t, t.TempDir(), "stamp.yaml", definition))
	w := stageworker.New(m.Conn(), stageworker.Config{})
	w.Handle("stamper", handler)
	var serving sync.WaitGroup
	serving.Go(func() { _ = w.Run(t.Context()) })
	t.Cleanup(func() {
		w.Abort()
		serving.Wait()
	})
	select {
	case <-w.Ready():
	case <-time.After(rig.Patience):
		t.Fatal("the worker is not ready")
	}
	return m
}

// distinct is how many rows of a table differ; the rest repeat them.
const distinct = 9_000

func table(t testing.TB, rows int) string {
	var text strings.Builder
	text.WriteString("input,n\n")
	for i := range rows {
		fmt.Fprintf(&text, "row,%d\n", i%distinct)
	}
	return rig.Write(t, t.TempDir(), "rows.csv", text.String())
}

func TestKilledHalfwayRepeatsNothing(t *testing.T) {
	const rows = 10_000
	var mu sync.Mutex
	ledger, calls := map[string][]string{}, 0 // each run's inputs
	halfway, killed := make(chan struct{}), make(chan struct{})
	m := serve(t, func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, err := call.Input()
		mu.Lock()
		calls++
		n := calls
		ledger[call.Run] = append(ledger[call.Run], input)
		mu.Unlock()
		if n == rows/2 {
			close(halfway)
		}
		if n >= rows/2 { // so the kill finds rows under way
			select {
			case <-killed:
			case <-ctx.Done():
			}
		}
		return stageworker.Result{Output: "stamped " + input}, err
	})
	output := filepath.Join(t.TempDir(), "results.csv")
	batch := m.Stagebell("batch", "stamp", table(t, rows), "--output", output).Start(t, "the batch")
	select {
	case <-halfway:
	case <-time.After(rig.Patience):
		t.Fatal("the batch has not come halfway")
	}
	batch.Kill()
	if written := strings.Count(rig.Read(t, output), "\n"); written < rows/4 || written > rows/2 {
		t.Errorf("the killed batch had written %d lines", written)
	}
	close(killed)
	batch.Restart().Wait()

	results, err := csv.NewReader(strings.NewReader(rig.Read(t, output))).ReadAll()
	mu.Lock()
	defer mu.Unlock()
	if err != nil || len(results) != rows+1 || calls != rows {
		t.Fatalf("%d lines of results after %d calls: %v", len(results), calls, err)
	}
	for i, cells := range results[1:] {
		n, run := i%distinct, cells[5]
		got := fmt.Sprint(strings.Join(cells[:5], ","), ledger[run])
		if want := fmt.Sprintf("row,%d,completed,stamped row %[1]d,[row %[1]d]", n); got != want {
			t.Fatalf("row %d and the calls of its run %s are %s, want %s", i, run, got, want)
		}
		delete(ledger, run) // no other row may have it
	}
}

func TestSavedFilesOnStandardInput(t *testing.T) {
	m := serve(t, stageworker.Text(func(_ context.Context, input string) (string, error) { return input, nil }))
	const results = `input,n,status,output,error,run\nZoë,4,completed,Zoë 4,,batch-\w+\n$`
	for _, c := range []struct{ text, flags, want string }{
		{"input,n\nZoë,4\n", "--format csv", "^" + results},
		{"\ufeffinput,n\r\nZoë,4\r\n", "--format csv", "^\ufeff" + results},
		{"Stamps\ninput,n\nZo\xeb,4\n", "--format csv --encoding cp1252", "^\ufeff" + results},
		{"\ufeff" + `[{"input":"Zoë","n":4}]`, "--format json", `^\{"line":1,.*"output":"Zoë 4"`},
		{rig.Read(t, filepath.Join(rig.Root(t), "cmd/stagebell/internal/batch/testdata/orders.xlsx")), "--format xlsx --sheet April", "^\ufeffinput,status.*\nrug,completed"},
	} {
		batch := m.Stagebell(append([]string{"batch", "stamp", "-"}, strings.Fields(c.flags)...)...)
		batch.Stdin = c.text
		path := filepath.Join(t.TempDir(), "results")
		rig.Command{Path: "sh", Args: append([]string{"-c", `"$@" >"$0"`, path, batch.Path}, batch.Args...), Stdin: c.text}.Output(t)
		saved := rig.Read(t, path)
		if !regexp.MustCompile(c.want).MatchString(saved) {
			t.Errorf("%s: the file has %q, want %q", c.flags, saved, c.want)
		}
		if piped := batch.Output(t); piped != codec.Unmarked(saved) {
			t.Errorf("%s: a pipe gets %q", c.flags, piped)
		}
	}
}

func TestBarShowsFailuresAndCost(t *testing.T) {
	seen, letGo := context.WithCancel(t.Context())
	defer letGo()
	m := serve(t, func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		switch input, _ := call.Input(); input {
		case "row 1":
			return stageworker.Result{}, stageworker.Final(io.ErrNoProgress)
		case "row 3":
			<-seen.Done()
		}
		return stageworker.Result{}, call.Spend(schemas.Usage{Requests: 1, InputTokens: 10, Cost: 0.25})
	})
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, rig.Built(t, "stagebell"), "batch", "stamp", table(t, 4), "--server", m.URL)
	cmd.Env = []string{"TERM=xterm", "HOME=" + t.TempDir()}
	tty, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer tty.Close()
	bar := regexp.MustCompile(`█{15}░{5} 3 of 4 rows, 1 failed, 20 tokens, cost 0\.5`)
	var screen []byte
	chunk := make([]byte, 4096)
	for n, err := tty.Read(chunk); err == nil; n, err = tty.Read(chunk) {
		screen = append(screen, chunk[:n]...)
		if bar.Match(screen) {
			letGo()
		}
	}
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 1 || !regexp.MustCompile(`\r\x1b\[K[^█░]*row,3,completed[^█░]*\n`).Match(screen) {
		t.Errorf("%s, after %q", cmd.ProcessState, screen)
	}
}

// BenchmarkRows times the whole command, on rows of one stage that does no work.
func BenchmarkRows(b *testing.B) {
	const rows = 5_000
	m := serve(b, stageworker.Text(func(_ context.Context, input string) (string, error) { return input, nil }))
	path, labels := table(b, rows), 0
	run := func(b *testing.B, window string) {
		out := m.Stagebell("batch", "stamp", path, "--window", window, "--id", fmt.Sprint("b", labels)).Output(b)
		if n := strings.Count(out, ",completed,"); n != rows {
			b.Fatalf("%d rows completed", n)
		}
	}
	for _, c := range []struct {
		name, window string
		fresh        int
	}{{"window=32", "32", 1}, {"window=256", "256", 1}, {"collect", "32", 0}} {
		b.Run(c.name, func(b *testing.B) {
			run(b, c.window)
			for b.Loop() {
				labels += c.fresh
				run(b, c.window)
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
