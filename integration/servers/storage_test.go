//go:build unix

package servers

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const keeper = `
fsm:
  name: keep
  initialState: done
  states: { done: { terminal: true, output: "{{ input }}" } }
`

func filler(id string, size int) string { return id + strings.Repeat(".", size) }

// fill starts runs until one is refused, which must be for want of room, and returns the ids of the others.
func fill(t *testing.T, m *rig.Mesh, prefix string, size int, cause string) (ids []string) {
	t.Helper()
	impatient := must(client.New(m.Conn(), client.Config{Patience: 3 * time.Second}))(t)
	for len(ids) < 5000 {
		id := fmt.Sprint(prefix, len(ids))
		if _, err := impatient.Start(t.Context(), client.Start{Machine: "keep", ID: id, Input: filler(id, size)}); err != nil {
			if schemas.CodeOf(err) != schemas.CodeUnavailable || !strings.Contains(err.Error(), cause) {
				t.Fatalf("want %q, got %v", cause, err)
			}
			return ids
		}
		ids = append(ids, id)
	}
	t.Fatal("nothing was refused")
	return nil
}

func wantKept(t *testing.T, m *rig.Mesh, ids []string, size int) {
	t.Helper()
	ctx, c := m.Client()
	for _, id := range ids {
		if run := must(c.Show(ctx, id))(t); run.Output == nil || *run.Output != filler(id, size) {
			t.Fatalf("run %s is not whole", id)
		}
	}
}

// wantTotal checks that every stream has a limit, and that they add up to a total.
func wantTotal(t *testing.T, m *rig.Mesh, total int64) {
	t.Helper()
	var sum int64
	for name, info := range streams(t, m) {
		if info.Config.MaxBytes <= 0 || info.Config.MaxMsgSize != -1 {
			t.Errorf("%s has the limits %d and %d", name, info.Config.MaxBytes, info.Config.MaxMsgSize)
		}
		sum += info.Config.MaxBytes
	}
	if sum > total || sum < total-1000 {
		t.Errorf("the limits add up to %d, want %d", sum, total)
	}
}

func TestAQuotaIsToldToEveryoneAndWorkGoesOnOnceItIsRaised(t *testing.T) {
	t.Parallel()
	const quota = "the storage is full: the account's quota is used up: raise its max_file"
	m := rig.Server(t, account("max_file: 2MB"))
	js := must(jetstream.New(m.Conn()))(t)
	ballast := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ballast"}))(t)
	p := serve(m, define(t, keeper)).Start(t, "serve").Expect(rig.Ready).Expect(rig.Leading)
	must(js.Publish(t.Context(), "ballast", make([]byte, 1000<<10)))(t)
	ids := fill(t, m, "run", 100<<10, quota)
	p.Expect(quota)

	// With not a byte left, not even the leader's seat can be written.
	for size := 1 << 20; size > 0; {
		if _, err := js.Publish(t.Context(), "ballast", make([]byte, size/2)); err != nil {
			size /= 2
		}
	}
	p.Expect("no longer leading").Expect("standing for leader failed")
	wantRefusal(t, m.Stagebell("start", "keep", "x"), quota)
	wantKept(t, m, ids, 100<<10)

	check(t, ballast.Purge(t.Context()))
	m.Stagebell("start", "keep", "x", "--wait").Output(t)
}

func TestSIGTERMEndsAServeWhoseResultsHaveNoRoom(t *testing.T) {
	t.Parallel()
	m := rig.Server(t, account("max_file: 2MB"))
	p := serve(m, define(t, "agents: [{ id: noise, type: command, command: [sh, -c, 'yes | head -c 5000000'] }]")).Start(t, "serve").Expect(rig.Ready)
	m.Stagebell("start", "noise").Output(t)
	p.Expect("the mesh cannot store")
	p.Signal(syscall.SIGTERM)
	p.Wait()
}

func TestMaxBytesAllowsAHostedAccount(t *testing.T) {
	t.Parallel()
	m, flow := rig.Server(t, account("max_mem: 0, max_file: 100MB, max_bytes_required: true, max_streams: 12, max_consumers: 10")), define(t, echo)
	p := serve(m, flow, "--max-bytes", "100MiB").Start(t, "serve").Expect(rig.Ready)
	echoes(t, m, "first", 10)
	wantTotal(t, m, 100<<20)
	p.Stop()

	// The mesh keeps its total, also for a stream that is made anew.
	check(t, must(jetstream.New(m.Conn()))(t).DeleteStream(t.Context(), topology.SummonStream(subjects.Default)))
	p = serve(m, flow).Start(t, "serve with no flag").Expect(rig.Ready)
	echoes(t, m, "second", 1)
	wantTotal(t, m, 100<<20)
	p.Stop()
	wantRefusal(t, serve(m, flow, "--max-bytes", "none"), "wants a limit on every stream")
}

func TestMaxBytesKeepsToTheLargestStreamThatAnAccountAllows(t *testing.T) {
	t.Parallel()
	m := rig.Server(t, account("max_file: 1GB, max_bytes_required: true, disk_max_stream_bytes: 10MB"))
	serve(m, define(t, echo), "--max-bytes", "500MB").Start(t, "serve").Expect(rig.Ready)
	echoes(t, m, "run", 1)
}

func TestMaxBytesChangesOnAStoreThatExistsAndDropsNothing(t *testing.T) {
	t.Parallel()
	const size, share = 300 << 10, "share of --max-bytes is used up"
	store, flow := t.TempDir(), define(t, keeper)
	m := rig.Embedded(t, store, flow, "--max-bytes", "20MiB")
	wantTotal(t, m, 20<<20)
	ids := fill(t, m, "first", size, share)
	m.Servers[0].Expect(share).Stop()

	// A restart divides what the other streams have left free.
	m = rig.Embedded(t, store, flow)
	more := fill(t, m, "second", size, share)
	if len(more) < 3 {
		t.Errorf("only %d more runs fit", len(more))
	}
	ids = append(ids, more...)
	wantTotal(t, m, 20<<20)
	m.Servers[0].Stop()

	wantRefusal(t, rig.Stagebell(t, "serve", "--data", store, "--listen", rig.Address(t), "--http", "off", "--max-bytes", "12MiB"), "this mesh needs more than")
	m = rig.Embedded(t, store, flow, "--max-bytes", "none")
	for name, info := range streams(t, m) {
		if info.Config.MaxBytes != -1 {
			t.Errorf("%s still has the limit %d", name, info.Config.MaxBytes)
		}
	}
	wantKept(t, m, ids, size)
}

// A server deletes the oldest messages of a stream whose limit falls below what it holds.
func TestALimitThatIsSetUnderLoadDropsNothing(t *testing.T) {
	t.Parallel()
	const size = 400 << 10
	for name, servers := range map[string]func(testing.TB) *rig.Mesh{"one node": rig.Single, "three": rig.Cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := servers(t)
			m.Coordinator(define(t, keeper)).Expect(rig.Leading)
			ctx, c := m.Client()
			writing, stop := context.WithCancel(ctx)
			var writers sync.WaitGroup
			kept := make([][]string, 4)
			for w := range kept {
				writers.Go(func() {
					for i := 0; writing.Err() == nil; i++ {
						id := fmt.Sprint(w, "-", i)
						if _, err := c.Start(writing, client.Start{Machine: "keep", ID: id, Input: filler(id, size)}); err == nil {
							kept[w] = append(kept[w], id)
						}
					}
				})
			}
			// The least total that is taken leaves each stream the least to spare.
			rig.Await(t, "a limit to be set", func() bool {
				held := streams(t, m)[topology.ValueStream(subjects.Default)].State.Bytes
				standby := serve(m, "--max-bytes", fmt.Sprint(held+24<<20)).Start(t, "the standby")
				rig.Await(t, "the standby's verdict", func() bool {
					return strings.Contains(standby.Log(), rig.Ready) || strings.Contains(standby.Log(), "needs more than")
				})
				return strings.Contains(standby.Log(), rig.Ready)
			})
			stop()
			writers.Wait()
			if state := streams(t, m)[topology.ValueStream(subjects.Default)].State; state.FirstSeq != 1 {
				t.Errorf("the values begin at %d", state.FirstSeq)
			}
			for _, ids := range kept {
				wantKept(t, m, ids, size)
			}
		})
	}
}
