//go:build linux

package limits

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func program(ctx context.Context, t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, rig.Built(t, "stagebell"), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "TMPDIR=" + cmd.Dir, "TERM=xterm"}
	return cmd
}

// expectation is how a command must end: with a text in what it prints, and within some MiB.
type expectation struct {
	status int
	text   string
	mib    int64
}

// of runs the command. Linux counts this process's own peak into a child's, so these tests hold nothing large.
func (want expectation) of(t *testing.T, stdin io.Reader, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	cmd := program(ctx, t, args...)
	cmd.Stdin = stdin
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != want.status || !strings.Contains(string(out), want.text) {
		t.Fatalf("%q: want status %d and %q, got %v:\n%s", args, want.status, want.text, err, out[max(0, len(out)-2000):])
	}
	within(t, args[0], cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10, want.mib)
}

func within(t *testing.T, what string, peak, most int64) {
	t.Helper()
	t.Logf("%s took %d MiB at its peak", what, peak)
	if peak > most {
		t.Errorf("that is more than %d MiB", most)
	}
}

func peakMiB(t testing.TB, p *rig.Process) (peak int64) {
	t.Helper()
	_, line, _ := strings.Cut(rig.Read(t, fmt.Sprintf("/proc/%d/status", p.PID())), "VmHWM:")
	_, err := fmt.Sscan(line, &peak)
	check(t, err)
	return peak >> 10
}

// endless repeats a text for ever.
func endless(text string) io.Reader { return &cycle{text: text} }

type cycle struct {
	text string
	next int
}

func (c *cycle) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = c.text[c.next]
		c.next++
		if c.next == len(c.text) {
			c.next = 0
		}
	}
	return len(p), nil
}

func textOf(size int64) io.Reader { return io.LimitReader(endless("x"), size) }

// sparse makes a file of zeros that takes no room.
func sparse(t *testing.T, size int64) string {
	t.Helper()
	path := rig.Write(t, t.TempDir(), "sparse", "")
	check(t, os.Truncate(path, size))
	return path
}

func define(t testing.TB, yaml string) string { return rig.Write(t, t.TempDir(), "flow.yaml", yaml) }

// unsynced starts a server that does not wait for the disk, so that a flood can be queued in a moment.
func unsynced(t testing.TB) *rig.Mesh {
	t.Helper()
	address := rig.Address(t)
	config := rig.Write(t, t.TempDir(), "nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n", address, filepath.Join(t.TempDir(), "store")))
	server := rig.Command{Path: rig.Built(t, "nats-server"), Args: []string{"--config", config}}
	return rig.At(t, "nats://"+address, server.Start(t, "the server").Expect(rig.ServerReady))
}

// coordinator has two processors, since the number of costly runs at a time goes by them.
func coordinator(t testing.TB, m *rig.Mesh, args ...string) *rig.Process {
	t.Helper()
	serve := m.Stagebell(append([]string{"serve", "--no-workers", "--trust-sync", "--http", "off"}, args...)...)
	serve.Env = append(serve.Env, "GOMAXPROCS=2")
	return serve.Start(t, "the coordinator").Expect(rig.Ready).Expect(rig.Leading)
}

func jetStream(t testing.TB, m *rig.Mesh) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(m.Conn())
	check(t, err)
	return js
}

func stateOf(t testing.TB, js jetstream.JetStream, stream string) jetstream.StreamState {
	t.Helper()
	found, err := js.Stream(t.Context(), stream)
	check(t, err)
	return found.CachedInfo().State
}
