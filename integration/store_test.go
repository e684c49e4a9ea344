//go:build unix

package integration

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
)

func TestSecondProcessOnAStoreIsRefused(t *testing.T) {
	t.Parallel()
	p, store := rig.NewPipeline(t), t.TempDir()
	m := rig.Embedded(t, store, p.Dir)

	second := rig.Stagebell(t, "serve", "--listen", rig.Address(t), "--data", store).Try(t)
	if second.Status != 1 || !strings.Contains(second.Stderr, store+": another process has it open") {
		t.Errorf("the second process ended with %+v", second)
	}
	wantCompleted(t, m, p, startRuns(t, m, p, 1)...)
}

func TestInputWaitsForACoordinator(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	m.Coordinator(p.Dir).Expect(rig.Leading).Kill()

	ids, nc := []string{"early-1", "early-2", "early-3"}, m.Conn()
	for _, id := range ids {
		if _, err := nc.Request("stagebell.input."+p.Machine+"."+id, []byte(id), rig.Patience); err != nil {
			t.Fatal(err)
		}
	}
	m.Servers[0].Restart().Expect(rig.ServerReady)
	m.Coordinator()
	m.Worker(p.Dir)

	p.AwaitBegan("wash", len(ids))
	wantCompleted(t, m, p, ids...)
	wantCalls(t, p, len(ids), rig.Stages...)
}

// Nothing but the watch tells a coordinator of these records: the test asks for neither run before
// its last stage has begun.
func TestWatchAdvancesAnotherProgramsRecord(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	coordinator := m.Coordinator(p.Dir).Expect(rig.Leading)
	m.Worker(p.Dir)
	js, err := jetstream.New(m.Conn())
	if err != nil {
		t.Fatal(err)
	}
	bucket, err := js.KeyValue(t.Context(), "stagebell_runs")
	if err != nil {
		t.Fatal(err)
	}
	put := func(id string) {
		record := map[string]any{"v": 1, "id": id, "machine": p.Machine, "input": map[string]any{"v": id}}
		if _, err := bucket.Create(t.Context(), id, codec.Pack(record)); err != nil {
			t.Fatal(err)
		}
	}

	put("while-up")
	p.AwaitBegan("fold", 1)
	wantCompleted(t, m, p, "while-up")

	coordinator.Kill()
	put("while-down")
	coordinator.Restart()
	p.AwaitBegan("fold", 2)
	wantCompleted(t, m, p, "while-down")
	wantCalls(t, p, 2, rig.Stages...)
}
