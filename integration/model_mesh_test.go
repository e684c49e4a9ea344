//go:build unix

package integration

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

func TestWorkerKilledBetweenTwoToolCalls(t *testing.T) {
	t.Parallel()
	dir, last := t.TempDir(), make(chan chatRequest, 9)
	model := chatServer(t, func(w http.ResponseWriter, _ *http.Request, request chatRequest) {
		if len(request.Messages) == 1 {
			chatEnd(w, "charge", "ship")
			return
		}
		last <- request
		chatText(w, "sent")
		chatEnd(w)
	})
	rig.Write(t, dir, "f.yaml", `
agents:
  - id: clerk
    type: react
    model: `+model+`
    tools:
      - { name: charge, type: command, command: [sh, -c, 'echo $STAGEBELL_KEY >> charged; echo receipt-$((6*7))'] }
      - { name: ship, type: command, command: [sh, -c, 'echo $STAGEBELL_KEY >> shipped; until [ -e go ]; do sleep 0.05; done; echo parcel'] }`)
	shipped, store := rig.Write(t, dir, "shipped", ""), t.TempDir()
	m := rig.Embedded(t, store, dir, "--no-workers", "--lease", "2s")
	first := modelWorker(t, m, dir)
	ctx, c := m.Client()
	id, err := c.Start(ctx, client.Start{Machine: "clerk", Input: "an order"})
	if err != nil {
		t.Fatal(err)
	}
	rig.Await(t, "the first tool's result to be saved", func() bool {
		return rig.Read(t, shipped) != "" && strings.Contains(storedBytes(store), "receipt-42")
	})

	first.Kill()
	rig.Write(t, dir, "go", "")
	modelWorker(t, m, dir)

	if run, err := c.Wait(ctx, id); err != nil || run.Status != schemas.StatusCompleted || run.Usage.Requests > 2 {
		t.Fatalf("got %s, %v", schemas.JSON(run), err)
	}
	charges, shipments := strings.Fields(rig.Read(t, filepath.Join(dir, "charged"))), strings.Fields(rig.Read(t, shipped))
	if len(charges) != 1 || len(shipments) != 2 || shipments[0] != shipments[1] || shipments[0] == charges[0] {
		t.Errorf("the keys of the charges are %v, and of the shipments %v", charges, shipments)
	}
	const want = "[{user an order  []} {assistant   [{charge} {ship}]} {tool receipt-42 charge []} {tool parcel ship []}]"
	if got := fmt.Sprint((<-last).Messages); got != want || len(last) > 0 {
		t.Errorf("the provider got %s and %d more, want %s", got, len(last), want)
	}
}

// storedBytes is all that is in a store's files, as far as a running server lets them be read.
func storedBytes(store string) string {
	var all strings.Builder
	_ = filepath.WalkDir(store, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		all.Write(data)
		return nil
	})
	return all.String()
}

// crowd is a machine that calls a pipeline of the agent "voice", n times at once.
func crowd(n int, policy, model string) string {
	return fmt.Sprintf(`
fsm:
  name: crowd
  initialState: speak
  policy: { %s }
  states:
    speak: { forEach: "[%s]", call: child, concurrency: %d, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: child, type: sequential, sub_agents: [voice] }
  - { id: voice, type: react, model: %s }`, policy, strings.Repeat("0,", n-1)+"0", n, model)
}

// gathering returns a function that holds its callers until there are n, and the count of them.
func gathering(n int64) (arrive func(*http.Request), count *atomic.Int64) {
	count, all := new(atomic.Int64), make(chan struct{})
	return func(r *http.Request) {
		if count.Add(1) == n {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
	}, count
}

func TestChildrenOvershootABudgetByOneRequestEach(t *testing.T) {
	t.Parallel()
	const children, paidFor = 50, 120
	arrive, requests := gathering(children)
	dir := t.TempDir()
	rig.Write(t, dir, "f.yaml", crowd(children, fmt.Sprintf("budget: { tokens: %d }", 100*paidFor),
		chatServer(t, func(w http.ResponseWriter, r *http.Request, _ chatRequest) {
			arrive(r)
			chatEnd(w, "more")
		})))
	m := rig.Embedded(t, t.TempDir(), dir, "--no-workers")
	worker := modelWorker(t, m, dir)
	ctx, c := m.Client()
	run, err := c.Run(ctx, client.Start{Machine: "crowd"})
	if err != nil || run.Error == nil || run.Error.Kind != schemas.KindBudget || !strings.Contains(run.Error.Message, "policy.budget.tokens") {
		t.Fatalf("got %s, %v", schemas.JSON(run), err)
	}
	worker.Stop()
	if n := requests.Load(); n <= paidFor || n > paidFor+children {
		t.Errorf("the provider had %d requests, and the budget pays for %d", n, paidFor)
	}
}

func TestNoKeyOrPromptCrossesTheMesh(t *testing.T) {
	t.Parallel()
	const prompt = "Guard-the-cellar-door"
	dir, store := t.TempDir(), t.TempDir()
	model := chatServer(t, func(w http.ResponseWriter, r *http.Request, request chatRequest) {
		if len(request.Messages) == 2 {
			chatText(w, "Looking.")
			chatEnd(w, "tell", "fail")
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":{"message":"revoked: %s"}}`, r.Header.Get("Authorization"))
	})
	rig.Write(t, dir, "f.yaml", `
agents:
  - id: keeper
    type: supervisor
    model: `+model+`
    system_prompt: `+prompt+`
    sub_agents: [nobody]
    tools:
      - { name: tell, type: command, command: [sh, -c, 'echo told $MODEL_PASS'] }
      - { name: fail, type: command, command: [sh, -c, 'echo failed $MODEL_PASS >&2; exit 1'] }`)
	m := rig.Embedded(t, store, dir, "--no-workers")
	nc := m.Conn()
	all, err := nc.SubscribeSync(">")
	if err != nil || nc.Flush() != nil {
		t.Fatal(err)
	}
	worker := modelWorker(t, m, dir)
	result := m.Stagebell("start", "keeper", "x", "--id", "r", "--wait").Try(t)
	worker.Stop()
	m.Servers[0].Stop()

	var traffic strings.Builder
	for n, _, _ := all.Pending(); n > 0; n-- {
		if msg, err := all.NextMsg(rig.Patience); err == nil {
			fmt.Fprintln(&traffic, msg.Subject, msg.Header, string(msg.Data))
		}
	}
	for place, c := range map[string]struct{ text, proof string }{
		"the error":   {result.Stdout + result.Stderr, "revoked: "},
		"the traffic": {traffic.String(), "failed ***"},
		"the store":   {storedBytes(store), "told ***"},
		"the logs":    {worker.Log() + m.Servers[0].Log(), rig.Ready},
	} {
		if !strings.Contains(c.text, c.proof) || strings.Contains(c.text, modelKey) || strings.Contains(c.text, prompt) {
			t.Errorf("%s should have %q, and neither key nor prompt:\n%q", place, c.proof, codec.Cut(c.text, 4000))
		}
	}
}

// BenchmarkModelStreams holds 1,000 streams open at once in one worker, each for 200 pieces of text,
// and reports that process's peak resident memory.
func BenchmarkModelStreams(b *testing.B) {
	const streams, pieces, limitMB = 1000, 200, 300
	if _, err := os.Stat("/proc/self/status"); err != nil {
		b.Skip("peak memory is read from /proc")
	}
	var peakMB float64
	for b.Loop() {
		begin, _ := gathering(streams)
		end, _ := gathering(streams)
		dir := b.TempDir()
		rig.Write(b, dir, "f.yaml", crowd(streams, "", chatServer(b, func(w http.ResponseWriter, r *http.Request, _ chatRequest) {
			chatText(w, "Well,")
			begin(r)
			for range pieces {
				chatText(w, " and so")
				time.Sleep(20 * time.Millisecond)
			}
			end(r)
			chatEnd(w)
		})))
		m := rig.Embedded(b, b.TempDir(), dir, "--no-workers")
		worker := modelWorker(b, m, dir, "--concurrency", strconv.Itoa(streams))
		ctx, c := m.Client()
		run, err := c.Run(ctx, client.Start{Machine: "crowd"})
		if err != nil || run.Status != schemas.StatusCompleted || strings.Count(*run.Output, " and so") != streams*pieces {
			b.Fatalf("got %s, %v", codec.Cut(schemas.JSON(run), 500), err)
		}
		kib, _ := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(rig.Read(b, fmt.Sprintf("/proc/%d/status", worker.PID())))[1], 64)
		peakMB = max(peakMB, kib*1024/1e6)
	}
	b.ReportMetric(peakMB, "peak-MB")
	if peakMB >= limitMB {
		b.Errorf("the worker's peak was %.0f MB, and must be under %d", peakMB, limitMB)
	}
}
