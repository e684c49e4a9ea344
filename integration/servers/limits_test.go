//go:build unix

package servers

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

func TestAMeshWorksWithinLimits(t *testing.T) {
	t.Parallel()
	limited := func(limits string) string { return "jetstream { STORE, limits { " + limits + " } }" }
	for name, settings := range map[string]string{
		"small pulls":    limited("max_request_batch: 3"),
		"small batches":  limited("batch { max_msgs: 13, max_inflight_total: 1 }"),
		"few in flight":  limited("max_ack_pending: 2, duplicate_window: 1s"),
		"a tight tenant": account("max_mem: 0, max_file: 1G, max_streams: 12, max_consumers: 2, max_ack_pending: 2"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, flow := rig.Server(t, settings), define(t, "agents: [{ id: echo, type: command, command: [cat], limit: { concurrency: 8 } }]")
			p := serve(m, flow).Start(t, "serve").Expect(rig.Ready)
			echoes(t, m, "before", 100)
			p.Restart().Expect(rig.Ready)
			echoes(t, m, "after", 1)
			ctx, c := m.Client()
			listed := 0
			for _, err := range c.List(ctx, client.Filter{}) {
				check(t, err)
				listed++
			}
			if listed != 103 {
				t.Errorf("%d runs are listed", listed)
			}
			m.Stagebell("backup", filepath.Join(t.TempDir(), "backup")).Output(t)
		})
	}
}

// allBut is the settings of a server whose clients may publish on all but one subject.
func allBut(subject string) string {
	return fmt.Sprintf("jetstream { STORE }\nauthorization { users: [{ user: u, password: p, permissions: { publish: { deny: [%q] } } }] }\nno_auth_user: u", subject)
}

func TestWhatCannotWorkIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings, want string
		flags          []string
	}{
		{settings: "max_payload: 256KB\njetstream { STORE }", want: "set max_payload to 1MB"},
		{settings: account("max_streams: 5"), want: "has room for 5: raise its max_streams"},
		{settings: account("max_consumers: 1"), want: "max_consumers is 1"},
		{settings: account("max_file: 1GB, max_bytes_required: true"), want: "give --max-bytes a size (the account has 1.0 GiB"},
		{settings: account("max_file: 1GB"), flags: []string{"--max-bytes", "1TB"}, want: "no room for --max-bytes"},
		{settings: account("max_file: 1GB"), flags: []string{"--max-bytes", "1MB"}, want: "this mesh needs more than"},
		{settings: "jetstream { STORE }", flags: []string{"--replicas", "3"}, want: "needs a cluster"},
		{settings: allBut("$JS.API.>"), want: `Publish to "$JS.API.INFO"`},
		{settings: allBut("$JS.API.STREAM.CREATE.>"), want: `Publish to "$JS.API.STREAM.CREATE.`},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			wantRefusal(t, serve(rig.Server(t, c.settings), append(c.flags, define(t, echo))...), c.want)
		})
	}
}

func TestWorkersAndClientsNameASmallPayload(t *testing.T) {
	t.Parallel()
	m := rig.Server(t, "max_payload: 256KB")
	wantRefusal(t, m.Stagebell("worker", define(t, echo)), "set max_payload to 1MB")
	start := m.Stagebell("start", "echo", "-")
	start.Stdin = filler("", 1<<20)
	wantRefusal(t, start, "set max_payload to 1MB")
}

func TestAnotherStreamOnTheSubjectsIsNamed(t *testing.T) {
	t.Parallel()
	m := rig.Single(t)
	must(must(jetstream.New(m.Conn()))(t).CreateStream(t.Context(), jetstream.StreamConfig{Name: "MINE", Subjects: []string{"stagebell.input.>"}}))(t)
	wantRefusal(t, serve(m), "another --namespace")
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	t.Parallel()
	t.Run("to write", func(t *testing.T) {
		t.Parallel()
		wantRefusal(t, serve(rig.Server(t, allBut("$KV.>"))), "lack a permission", `"$KV.stagebell_meta.`)
	})
	t.Run("to read", func(t *testing.T) {
		t.Parallel()
		m := rig.Server(t, allBut("$JS.API.CONSUMER.CREATE."+topology.RunStream(subjects.Default)+".>"))
		p := serve(m, define(t, echo)).Start(t, "serve").Expect(rig.Ready)
		echoes(t, m, "run", 0)
		wantRefusal(t, m.Stagebell("backup", filepath.Join(t.TempDir(), "backup")), "lack a permission", "CONSUMER.CREATE")
		p.Restart().Expect("reading a stream failed; trying again error=\"stream KV_stagebell_runs: these credentials lack a permission")
	})
}

func TestAnAgentBeyondTheConsumerLimitIsToldSo(t *testing.T) {
	t.Parallel()
	m := rig.Server(t, account("max_consumers: 2"))
	flow := define(t, "agents: [{ id: a, type: command, command: [cat] }, { id: b, type: command, command: [cat] }, { id: c, type: command, command: [cat] }]")
	coordinator := m.Coordinator(flow)
	m.Stagebell("worker", flow).Start(t, "the worker").Expect("raise its max_consumers")
	coordinator.Expect("raise its max_consumers")
}
