//go:build linux

package limits

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const weighty = `
fsm:
  name: weighty
  initialState: settle
  context:
    items: { type: list, input: true }
    fan: { type: list, input: true }
    ok: { type: bool }
  states:
    settle: { transitions: [{ toState: ask, guards: ["!has(context.fan)"] }, { toState: spread, after: 100ms }] }
    ask: { description: "{{ input }}{{ input.size() }}", requires: [{ name: ok, from: user }], transitions: [{ toState: done }] }
    spread: { forEach: context.fan, call: reader, input: "{{ item }} {{ input }}", transitions: [{ toState: done }] }
    done: { terminal: true }
agents: [{ id: reader, type: external }, { id: echo, type: command, command: [cat] }]
`

// confined starts a whole mesh in a process that dies if it maps more than some MiB.
func confined(t *testing.T, mib int) *rig.Mesh {
	address := rig.Address(t)
	serve := rig.Command{Path: "sh", Env: []string{"GOMAXPROCS=2"}, Args: []string{
		"-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, mib<<10), "sh",
		rig.Built(t, "stagebell"), "serve", define(t, weighty), "--listen", address, "--data", t.TempDir(), "--http", "off",
	}}
	return rig.At(t, "nats://"+address, serve.Start(t, "serve").Expect(rig.Ready))
}

// list is JSON of one item, many times.
func list(item string, n int) io.Reader {
	return io.MultiReader(strings.NewReader("["), io.LimitReader(endless(item+","), int64(n*(len(item)+1)-1)), strings.NewReader("]"))
}

// Nothing starts serve again here, so each request also shows that the one before has not killed it.
func TestWhatDoesNotFitInMemoryIsRefused(t *testing.T) {
	const cause = "the coordinator's memory"
	m := confined(t, 512)
	ctx, c := m.Client()
	for name, items := range map[string]io.Reader{"60 MB of strings": list(`"0123456789"`, 4_600_000), "19 MB of maps": list(`{"a":1}`, 2_400_000)} {
		_, err := c.Start(ctx, client.Start{Machine: "weighty", Files: map[string]io.Reader{"items": items}})
		if err == nil || schemas.CodeOf(err) == schemas.CodeUnavailable || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	const fan = "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]"
	startLarge(t, m, 30e6, "--id", "wide", "--set", "fan="+fan)
	if r := m.Stagebell("wait", "wide").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, cause) {
		t.Errorf("sixteen large inputs gave %+v", r)
	}
	m.Stagebell("start", "echo", "x", "--wait").Output(t)
}

func startLarge(t *testing.T, m *rig.Mesh, size int64, args ...string) {
	cmd := program(t.Context(), t, append([]string{"start", "weighty", "-", "--server", m.URL}, args...)...)
	cmd.Stdin = textOf(size)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestLargeRunsThatFitAloneFitTogether(t *testing.T) {
	m := confined(t, 512)
	ctx, c := m.Client()
	var callers sync.WaitGroup
	for i := range 4 {
		id := fmt.Sprint("text-", i)
		callers.Go(func() {
			startLarge(t, m, 25e6, "--id", id)
			if run, err := c.Peek(ctx, id); err != nil || len(run.Waiting) != 1 || !strings.HasPrefix(run.Waiting[0].Label, "xxx") {
				t.Errorf("showing %s gave %v", id, err)
			}
		})
	}
	callers.Wait()
	for range 4 {
		callers.Go(func() {
			if _, err := c.Start(ctx, client.Start{Machine: "weighty", Files: map[string]io.Reader{"items": list(`{"a":1}`, 150_000)}}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

// A kill in the middle of a large step stands for any death by memory that could not be foreseen.
func TestARunInWhichCoordinatorsKeepDyingFails(t *testing.T) {
	m := rig.Single(t)
	p := coordinator(t, m, define(t, `
fsm:
  name: deadly
  initialState: settle
  states:
    settle: { transitions: [{ toState: done, after: 1s }] }
    done: { terminal: true, output: "{{ input.split('').map(a, input.split('').filter(b, a == b).size()).size() }}" }
`))
	nc := m.Conn()
	tries, err := nc.SubscribeSync(topology.Meta(subjects.Default, "step.r"))
	check(t, err)
	meta, err := jetStream(t, m).KeyValue(t.Context(), "stagebell_meta")
	check(t, err)
	m.Stagebell("start", "deadly", strings.Repeat("x", 3000), "--id", "r").Output(t)
	for crashes := 1; crashes <= 3; crashes++ {
		_, err := tries.NextMsg(rig.Patience)
		check(t, err)
		p.Kill()
		rig.Await(t, "the try to be counted", func() bool {
			entry, err := meta.Get(t.Context(), "step.r")
			return err == nil && strings.Contains(string(entry.Value()), fmt.Sprintf(`"count":%d`, crashes))
		})
		p.Restart()
	}
	if r := m.Stagebell("wait", "r").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "does not fit in the coordinator's memory: 3 coordinators in a row have died in it") {
		t.Errorf("the run gave %+v", r)
	}
	rig.Await(t, "the count to be removed", func() bool {
		_, err := meta.Get(t.Context(), "step.r")
		return err != nil
	})
}
