//go:build unix

package javascript

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

const lease = 1500 * time.Millisecond

// scene is a mesh, and a copy of the example that finds its packages without an install in the checkout.
type scene struct {
	*meshtest.Mesh
	t   *testing.T
	ctx context.Context
	dir string
}

func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	packages := peertools.Dir(t, "@nats-io/transport-node", "@msgpack/msgpack")
	dir, example := t.TempDir(), filepath.Join(rig.Root(t), "examples", "javascript")
	must(t, os.Symlink(filepath.Join(packages, "node_modules"), filepath.Join(dir, "node_modules")))
	must(t, os.CopyFS(filepath.Join(dir, "stagebell"), os.DirFS(filepath.Join(example, "stagebell"))))
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	for _, name := range []string{"package.json", "splitter.js", "bill.yaml"} {
		rig.Write(t, dir, name, rig.Read(t, filepath.Join(example, name)))
	}
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return &scene{meshtest.Start(t, mesh.Config{Listen: "127.0.0.1:0", Lease: lease}), t, ctx, dir}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *scene) node(script string) *rig.Process {
	s.t.Helper()
	node := rig.Command{Path: natstest.Program(s.t, "node"), Args: []string{filepath.Join(s.dir, script)}, Env: []string{"NATS_URL=" + s.URL()}}
	return node.Start(s.t, script).Expect("serving")
}

// probe applies the machine "m", whose one state calls probe.js, and starts that worker.
func (s *scene) probe(state, fields, options string) *rig.Process {
	s.t.Helper()
	s.Apply(fmt.Sprintf(`
fsm:
  name: m
  initialState: %[1]s
  context: {%[2]s}
  states:
    %[1]s: {call: probe, transitions: [{toState: end}], %[3]s}
    end: {terminal: true}`, state, fields, options))
	return s.node("probe.js")
}

func (s *scene) complete(start client.Start) *schemas.Run {
	s.t.Helper()
	run, err := s.Client().Run(s.ctx, start)
	must(s.t, err)
	if run.Status != schemas.StatusCompleted {
		s.t.Fatalf("the run is %s: %v", run.Status, run.Error)
	}
	return run
}

// writes returns a function that gives the workers' writes since now.
func (s *scene) writes() func() []protocol.Write {
	s.t.Helper()
	sub, err := s.Conn().SubscribeSync("stagebell.write.>")
	must(s.t, err)
	must(s.t, s.Conn().Flush())
	var seen []protocol.Write
	return func() []protocol.Write {
		must(s.t, s.Conn().Flush())
		for n, _, _ := sub.Pending(); n > 0; n-- {
			msg, err := sub.NextMsgWithContext(s.ctx)
			must(s.t, err)
			var write protocol.Write
			must(s.t, codec.Unpack(msg.Data, &write))
			seen = append(seen, write)
		}
		return seen
	}
}

func (s *scene) awaitEmptyQueues() {
	s.t.Helper()
	rig.Await(s.t, "every summon is acked", func() bool {
		for status, err := range s.Client().Workers(s.ctx) {
			must(s.t, err)
			if status.Queued+status.Running > 0 {
				return false
			}
		}
		return true
	})
}

func TestTheExampleDoesWhatItsReadmeSays(t *testing.T) {
	s := newScene(t)
	s.Apply(rig.Read(t, filepath.Join(s.dir, "bill.yaml")))
	worker := s.node("splitter.js")
	run := s.complete(client.Start{Machine: "bill", Input: "hosts, guests, band", Text: map[string]string{"cents": "10000"}})
	const want = "hosts and guests and band pay 3333 each, with 1 left over"
	if *run.Output != want || !strings.Contains(rig.Read(t, filepath.Join(rig.Root(t), "examples/javascript/README.md")), want) {
		t.Errorf("the output is %q; it and the README should say %q", *run.Output, want)
	}
	s.awaitEmptyQueues()
	worker.Stop()
}

func TestAPlainCallKeepsItsText(t *testing.T) {
	s := newScene(t)
	s.probe("echo", "", "")
	for _, text := range []string{"", "té 🫖\n", "\ufeff" + strings.Repeat("long ", 100)} {
		if run := s.complete(client.Start{Machine: "m", Input: text}); *run.Output != text {
			t.Errorf("%q came back as %q", text, *run.Output)
		}
	}
}

func TestIntegersStayExact(t *testing.T) {
	s := newScene(t)
	s.probe("numbers", "id: {type: int, input: true}, next: {type: int}, all: {type: json}", "writes: [next, all]")
	const id int64 = 1<<53 + 1
	run := s.complete(client.Start{Machine: "m", Context: map[string]any{"id": id}})
	want := schemas.Fields{"id": id, "next": id + 1, "all": []any{id, int64(-1 << 63), int64(1<<63 - 1), int64(1 << 40), int64(0), 0.5}}
	if !reflect.DeepEqual(run.Context, want) {
		t.Errorf("the context is %#v, want %#v", run.Context, want)
	}
}

func TestLargeValuesGoBothWays(t *testing.T) {
	s := newScene(t)
	s.probe("large", "file: {type: blob, input: true}, rows: {type: json, input: true}, copy: {type: blob}, reversed: {type: json}",
		"writes: [copy, reversed]")
	text := strings.Repeat("€", 500_000) // a part ends in the middle of a character
	file, rows := make([]byte, 1_300_000), make([]any, 150_000)
	for i := range file {
		file[i] = byte(i % 251)
	}
	for i := range rows {
		rows[i] = int64(1<<60 + i)
	}
	run := s.complete(client.Start{
		Machine: "m", Input: text, Context: map[string]any{"rows": rows}, Files: map[string]io.Reader{"file": bytes.NewReader(file)},
	})
	if *run.Output != text+text {
		t.Errorf("the output is not the input twice: %d bytes from %d", len(*run.Output), len(text))
	}
	slices.Reverse(rows)
	if !reflect.DeepEqual(run.Context["reversed"], rows) {
		t.Error("the rows did not come back reversed")
	}
	blob, _ := schemas.BlobOf(run.Context["copy"])
	copied, err := io.ReadAll(s.Client().OpenBlob(s.ctx, run.ID, blob))
	must(t, err)
	slices.Reverse(file)
	if !bytes.Equal(copied, file) {
		t.Errorf("the file did not come back reversed: %d bytes from %d", len(copied), len(file))
	}
}

func TestAGrowingListIsReadInOrder(t *testing.T) {
	s := newScene(t)
	s.probe("grow", "rows: {type: list}", "writes: [rows], loop: {max: 12}")
	rows, _ := s.complete(client.Start{Machine: "m"}).Context["rows"].([]any)
	if len(rows) != 12 || !strings.HasPrefix(fmt.Sprint(rows[11]), "11 ") {
		t.Errorf("the last of 12 calls did not see 11 rows: %.8q", rows)
	}
}

func TestFailuresReachTheRun(t *testing.T) {
	for _, c := range []struct {
		state, options string
		kind           schemas.Kind
		message        string
	}{
		{"fail", "retry: {attempts: 5, backoff: 1ms}", schemas.KindFailed, "no luck in attempt 2"},
		{"overflow", "", schemas.KindInvalidOutput, "does not fit a 64-bit integer"},
		{"wait", "timeout: 50ms", schemas.KindTimeout, "no result after 50 ms"},
		{"deaf", "timeout: 50ms", schemas.KindTimeout, "no result after 50 ms"},
	} {
		t.Run(c.state, func(t *testing.T) {
			s := newScene(t)
			s.probe(c.state, "", c.options)
			if got := s.Run("m", "").Error; got == nil || got.Kind != c.kind || !strings.Contains(got.Message, c.message) {
				t.Errorf("the error is %+v, want %s: %s", got, c.kind, c.message)
			}
		})
	}
}

func TestACallThatOutlastsItsLeaseRunsOnce(t *testing.T) {
	s := newScene(t)
	first, second, writes := s.probe("slow", "", ""), s.node("probe.js"), s.writes()
	s.complete(client.Start{Machine: "m", Input: fmt.Sprint(4 * lease.Milliseconds())})
	if n := strings.Count(first.Log()+second.Log(), "began"); n != 1 {
		t.Errorf("the call began %d times", n)
	}
	// Either half of a renewal can keep the call alone, so look for each.
	holders, alive := map[string]bool{}, false
	for _, write := range writes() {
		holders[write.Holder], alive = true, alive || write.Op == protocol.OpAlive
	}
	if len(holders) != 1 || !alive {
		t.Errorf("the summon was delivered %d times; an alive was sent: %v", len(holders), alive)
	}
}

func TestADeadWorkersCallIsClaimed(t *testing.T) {
	s := newScene(t)
	first, writes := s.probe("wait", "", ""), s.writes()
	_, err := s.Client().Start(s.ctx, client.Start{Machine: "m"})
	must(t, err)
	first.Expect("began").Kill()
	s.node("probe.js").Expect("began")
	if !slices.ContainsFunc(writes(), func(w protocol.Write) bool { return w.Op == protocol.OpClaim && w.Again && w.Redelivered }) {
		t.Error("the second worker began without claiming a redelivery")
	}
}

func TestAnAgentWithARateIsClaimedFirst(t *testing.T) {
	s := newScene(t)
	s.Apply("agents: [{id: probe, type: external, limit: {rate: 100/s}}]")
	s.probe("echo", "", "")
	writes := s.writes()
	s.complete(client.Start{Machine: "m", Input: "x"})
	if first := writes()[0]; first.Op != protocol.OpClaim {
		t.Errorf("the first write is %+v", first)
	}
}

func TestACancellationReachesTheHandler(t *testing.T) {
	s := newScene(t)
	worker, writes := s.probe("wait", "", ""), s.writes()
	id, err := s.Client().Start(s.ctx, client.Start{Machine: "m"})
	must(t, err)
	worker.Expect("began")
	must(t, s.Client().Cancel(s.ctx, id))
	worker.Expect("stopped: the call was cancelled")
	rig.Await(t, "the worker confirms that it has stopped", func() bool {
		return slices.ContainsFunc(writes(), func(w protocol.Write) bool { return w.Error != nil && w.Error.Final })
	})
	run, err := s.Client().Wait(s.ctx, id)
	must(t, err)
	if run.Status != schemas.StatusCancelled {
		t.Errorf("the run is %s", run.Status)
	}
}

func TestItWorksBehindALeafNodeWithSmallPulls(t *testing.T) {
	s, link := newScene(t), rig.Address(t)
	hub := rig.Server(t, fmt.Sprintf("jetstream { STORE, domain: hub, limits { max_request_batch: 2 } }\nleafnodes { listen: %q }", link))
	leaf := rig.Server(t, fmt.Sprintf("leafnodes { remotes: [{ url: %q }] }", "nats://"+link))
	hub.Coordinator(filepath.Join(s.dir, "bill.yaml"))
	node := rig.Command{Path: natstest.Program(t, "node"), Args: []string{filepath.Join(s.dir, "splitter.js")}, Env: []string{"NATS_URL=" + leaf.URL}}
	node.Start(t, "splitter.js").Expect("serving")
	if got := hub.Stagebell("start", "bill", "us, them", "--set", "cents=10", "--wait").Output(t); !strings.Contains(got, "pay 5 each") {
		t.Errorf("the output is %q", got)
	}
}
