//go:build unix

package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

// startRuns starts n runs, each with its id as its input.
func startRuns(t *testing.T, m *rig.Mesh, p *rig.Pipeline, n int) (ids []string) {
	t.Helper()
	ctx, c := m.Client()
	for i := range n {
		id := fmt.Sprint("load-", i)
		if _, err := c.Start(ctx, client.Start{Machine: p.Machine, ID: id, Input: id}); err != nil {
			t.Fatal(err)
		}
		ids = append(ids, id)
	}
	return ids
}

// wantCompleted waits for runs whose input is their id. Each must have the right result, a history
// that takes one result a stage, and a ledger in which no stage begins after the next has.
func wantCompleted(t *testing.T, m *rig.Mesh, p *rig.Pipeline, ids ...string) {
	t.Helper()
	ctx, c := m.Client()
	for _, id := range ids {
		run, err := c.Wait(ctx, id)
		if err != nil {
			t.Fatalf("run %s: %v", id, err)
		}
		if run.Status != schemas.StatusCompleted || run.Output == nil || *run.Output != p.Output(id) {
			t.Fatalf("want the output %q, got %s", p.Output(id), schemas.JSON(run))
		}
		var written, began []string
		for e, err := range c.History(ctx, id) {
			if err != nil {
				t.Fatal(err)
			}
			if e.Type == schemas.EventWritten {
				written = append(written, e.State)
			}
		}
		if !slices.Equal(written, rig.Stages) {
			t.Errorf("run %s took results in %v", id, written)
		}
		for _, call := range p.Began() {
			if call.Run == id {
				began = append(began, call.Stage)
			}
		}
		if !slices.Equal(slices.Compact(slices.Clone(began)), rig.Stages) {
			t.Errorf("run %s began %v", id, began)
		}
	}
}

// wantCalls checks how often each of the stages has begun, over all runs.
func wantCalls(t *testing.T, p *rig.Pipeline, n int, stages ...string) {
	t.Helper()
	for _, stage := range stages {
		if calls := p.Began(stage); len(calls) != n {
			t.Errorf("%s began %d times, want %d: %v", stage, len(calls), n, calls)
		}
	}
}

// jsonLines decodes the whole lines of a text that are JSON objects.
func jsonLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "{") || !strings.HasSuffix(line, "\n") {
			continue
		}
		var v T
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		values = append(values, v)
	}
	return values
}
