//go:build unix

package servers

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestMain(m *testing.M) {
	// The tests mostly wait. A -parallel on the command line still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

const echo = "agents: [{ id: echo, type: command, command: [cat] }]"

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func define(t testing.TB, yaml string) string { return rig.Write(t, t.TempDir(), "flow.yaml", yaml) }

// account is the settings of a server whose every client is in one account, with some limits.
func account(limits string) string {
	return fmt.Sprintf("jetstream { STORE }\naccounts { A { jetstream { %s }, users: [{ user: u, password: p }] } }\nno_auth_user: u", limits)
}

// serve is `stagebell serve` with its agents, on the operator's word that the server syncs.
func serve(m *rig.Mesh, args ...string) rig.Command {
	return m.Stagebell(append([]string{"serve", "--trust-sync", "--http", "off"}, args...)...)
}

// wantRefusal runs a command that must exit by itself, with each text in its last line.
func wantRefusal(t *testing.T, command rig.Command, texts ...string) {
	t.Helper()
	r := command.Try(t)
	lines := strings.Split(strings.TrimSpace(r.Stderr), "\n")
	for _, text := range texts {
		if r.Status != 1 || !strings.Contains(lines[len(lines)-1], text) {
			t.Fatalf("want status 1 and %q, got %+v", text, r)
		}
	}
}

// echoes has runs of the agent echo complete: one that is started by subject, and many at once through the API.
func echoes(t *testing.T, m *rig.Mesh, prefix string, n int) {
	t.Helper()
	ctx, c := m.Client()
	must(m.Conn().RequestWithContext(ctx, "stagebell.input.echo."+prefix, []byte(prefix)))(t)
	ids, failures := []string{prefix}, make(chan error)
	for i := range n {
		id := fmt.Sprint(prefix, "-", i)
		ids = append(ids, id)
		go func() {
			_, err := c.Start(ctx, client.Start{Machine: "echo", ID: id, Input: id})
			failures <- err
		}()
	}
	for range n {
		check(t, <-failures)
	}
	for _, id := range ids {
		if run := must(c.Wait(ctx, id))(t); run.Output == nil || *run.Output != id {
			t.Fatalf("run %s is %+v", id, run)
		}
	}
}

func streams(t *testing.T, m *rig.Mesh) map[string]*jetstream.StreamInfo {
	t.Helper()
	all, list := map[string]*jetstream.StreamInfo{}, must(jetstream.New(m.Conn()))(t).ListStreams(t.Context())
	for info := range list.Info() {
		all[info.Config.Name] = info
	}
	check(t, list.Err())
	return all
}
