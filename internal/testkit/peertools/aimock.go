package peertools

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Models starts aimock as a model provider until the test ends, and returns its address,
// http://127.0.0.1:PORT. Anthropic's base URL is that, and OpenAI's adds /v1. The fixtures are the JSON
// of aimock's fixture file, {"fixtures": […]}, and a request that matches none fails.
// GET /__aimock/journal lists the requests so far.
func Models(t testing.TB, fixtures string, flags ...string) string {
	t.Helper()
	return serve(t, program(t, "llmock"), append([]string{"--strict", "--fixtures", file(t, fixtures)}, flags...))
}

// Aimock is like [Models], but takes the JSON of aimock's configuration file, which can also set up
// an A2A agent under /a2a.
func Aimock(t testing.TB, config string) string {
	t.Helper()
	return serve(t, program(t, "aimock"), []string{"--config", file(t, config)})
}

func file(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "aimock.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// serve starts a program on a free port, and returns the address that it prints.
func serve(t testing.TB, name string, args []string) string {
	t.Helper()
	cmd := exec.Command(name, append(args, "--host", "127.0.0.1", "--port", "0")...)
	output, err := cmd.StdoutPipe()
	if err == nil {
		cmd.Stderr = cmd.Stdout
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	kill := func() { _ = cmd.Process.Kill() }
	t.Cleanup(func() {
		kill()
		_ = cmd.Wait()
	})
	defer time.AfterFunc(time.Minute, kill).Stop()

	var printed []string
	for lines := bufio.NewScanner(output); lines.Scan(); printed = append(printed, lines.Text()) {
		if _, address, ready := strings.Cut(lines.Text(), "listening on "); ready {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return address
		}
	}
	t.Fatalf("%s did not start:\n%s", name, strings.Join(printed, "\n"))
	return ""
}
