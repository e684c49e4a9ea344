//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
)

const fleeting = `
fsm:
  name: fleeting
  initialState: done
  policy: { retention: 100ms }
  states: { done: { terminal: true, output: "{{ input }}" } }
`

// Whole blocks come and go here all the time: values are purged, and the inbox is trimmed.
func TestAKillIsNeverTakenForDamage(t *testing.T) {
	t.Parallel()
	m := rig.Embedded(t, t.TempDir(), rig.Write(t, t.TempDir(), "m.yaml", fleeting))
	ctx, c := m.Client()
	nc := m.Conn()
	ctx, stop := context.WithCancel(ctx)
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for i, size := range []int{10, 10, 3 << 10, 600 << 10, 3 << 20} {
		load.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				input := fmt.Sprint(i, n, strings.Repeat(".", size))
				_, _ = c.Start(ctx, client.Start{Machine: "fleeting", Input: input}) // some are cut short
				_, _ = nc.Request("stagebell.input.fleeting", []byte(input[:min(len(input), 200<<10)]), 100*time.Millisecond)
			}
		})
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 8 {
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond) // the moment of the kill
		m.Servers[0].Restart().Expect(rig.Ready)
	}
}

func TestTheLastAcknowledgedWriteIsMissedAfterAKill(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	m := rig.Embedded(t, store, rig.Write(t, t.TempDir(), "m.yaml", "agents: [{ id: slow, type: external }]"))
	block := filepath.Join(store, "jetstream", "$G", "streams", topology.RunStream(ns), "msgs", "1.blk")
	ctx, c := m.Client()
	must(c.Start(ctx, client.Start{Machine: "slow", ID: "first"}))(t)
	size := must(os.Stat(block))(t).Size()
	must(c.Start(ctx, client.Start{Machine: "slow", ID: "last"}))(t)
	m.Servers[0].Kill()
	check(t, os.Truncate(block, size))

	serve := []string{"serve", "--data", store, "--listen", strings.TrimPrefix(m.URL, "nats://"), "--http", "off"}
	if r := rig.Stagebell(t, serve...).Try(t); r.Status != 1 || !strings.Contains(r.Stderr, block+" is cut short") || !strings.Contains(r.Stderr, "--accept-loss") {
		t.Fatalf("serve gave %+v", r)
	}
	rig.Stagebell(t, append(serve, "--accept-loss")...).Start(t, "serve").Expect("accepting a loss").Expect(rig.Ready).Kill()
	rig.Stagebell(t, serve...).Start(t, "the next serve").Expect(rig.Ready)
	must(c.Show(ctx, "first"))(t)
}

func TestRunRefusesADamagedStore(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	run := rig.Stagebell(t, "run", rig.Write(t, t.TempDir(), "m.yaml", "agents: [{ id: echo, type: command, command: [cat] }]"), "once", "--id", "kept")
	run.Env = []string{"XDG_STATE_HOME=" + state}
	run.Output(t)
	block := filepath.Join(state, "stagebell", "runs", "kept", "jetstream", "$G", "streams", topology.RunStream(ns), "msgs", "1.blk")
	damaged := strings.Replace(rig.Read(t, block), "once", "onze", 1)
	check(t, os.WriteFile(block, []byte(damaged), 0o600))
	if r := run.Try(t); r.Status != 1 || !strings.Contains(r.Stderr, block) || rig.Read(t, block) != damaged {
		t.Errorf("run gave %+v", r)
	}
}
