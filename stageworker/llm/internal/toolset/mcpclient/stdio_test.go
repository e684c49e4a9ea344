//go:build unix

package mcpclient

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/secret"
)

// TestMain lets the test binary be a server.
func TestMain(m *testing.M) {
	if manner := os.Getenv("BE_A_SERVER_THAT"); manner != "" {
		serveByHand(manner)
		return
	}
	if os.Getenv("BE_A_SERVER") == "" {
		os.Exit(m.Run())
	}
	server := newServer()
	add(server, "pid", func(context.Context, *mcp.CallToolRequest) string { return strconv.Itoa(os.Getpid()) })
	add(server, "die", func(context.Context, *mcp.CallToolRequest) string {
		fmt.Fprintln(os.Stderr, "out of luck with", os.Getenv("PASSED"))
		os.Exit(7)
		return ""
	})
	add(server, "hang", func(context.Context, *mcp.CallToolRequest) string {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		select {}
	})
	add(server, "spawn", func(context.Context, *mcp.CallToolRequest) string {
		return fmt.Sprint(exec.Command("sh", "-c", "exec sleep 600 >alive").Start())
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

func overStdio(t *testing.T, dir string, args ...string) *Client {
	t.Helper()
	if args == nil {
		self, _ := os.Executable()
		args = []string{self}
	}
	c := Stdio(args, dir, []string{"BE_A_SERVER=1", "PASSED=hunter2"}, secret.Set{"hunter2"})
	t.Cleanup(c.Close)
	return c
}

func TestADeadOrHungServerIsAnErrorAndIsRestarted(t *testing.T) {
	for name, want := range map[string]string{"die": "exit status 7: out of luck with ***", "hang": "it answered nothing for 2s"} {
		t.Run(name, func(t *testing.T) {
			c := overStdio(t, "")
			c.silence = 2 * time.Second
			before := use(t, c, "pid")
			if got := use(t, c, name); !strings.Contains(got, "may or may not have taken effect") || !strings.Contains(got, want) {
				t.Error(got)
			}
			after := use(t, c, "pid")
			c.Close()
			for _, text := range []string{before, after} {
				if pid, err := strconv.Atoi(text); err != nil || before == after || syscall.Kill(pid, 0) == nil {
					t.Errorf("the servers were %s and %s, and both should be gone", before, after)
				}
			}
		})
	}
}

func TestCallersShareOneServer(t *testing.T) {
	c := overStdio(t, "")
	pids := make([]string, 20)
	var callers sync.WaitGroup
	for i := range pids {
		callers.Go(func() { pids[i] = use(t, c, "pid") })
	}
	callers.Wait()
	for _, pid := range pids {
		if pid != pids[0] || strings.HasPrefix(pid, "error") {
			t.Fatal(pids)
		}
	}
}

func TestCloseEndsWhatTheServerStarted(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	c := overStdio(t, dir)
	if got := use(t, c, "spawn"); got != "<nil>" {
		t.Fatal(got)
	}
	alive, err := os.Open(filepath.Join(dir, "alive"))
	if err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	c.Close()
	defer time.AfterFunc(30*time.Second, func() { panic("the server's child is still there") }).Stop()
	_, _ = io.Copy(io.Discard, alive)
	if got := use(t, c, "pid"); !strings.Contains(got, errClosed.Error()) {
		t.Error(got)
	}
}

func TestAServerThatDoesNotStart(t *testing.T) {
	for want, args := range map[string][]string{
		"not found on the PATH":        {"no-such-mcp-server"},
		"exit status 2: bad flag":      {"sh", "-c", "echo bad flag >&2; exit 2"},
		"it answered nothing for 1s":   {"sleep", "600"},
		"for 1s, and printed: Welcome": {"sh", "-c", "echo Welcome; sleep 600"},
		"is not available: sh exited":  {"sh", "-c", "true"},
	} {
		c := overStdio(t, "", args...)
		c.silence = time.Second
		if _, err := c.Tools(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", args, err)
		}
	}
}
