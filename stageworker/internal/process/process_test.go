//go:build unix

package process

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stagebell/stagebell/internal/natstest"
)

// family is a program with a grandchild. Both hold the FIFO "alive" until they die, which no zombie does.
// It first waits for the end of its input, which comes only once its group is tied to its parent.
const family = `trap '' TERM; cat; exec 3>alive; sleep 60 & echo started >&3; sleep 60`

func TestMain(m *testing.M) {
	if dir := os.Getenv("PROCESS_TEST_PARENT"); dir != "" {
		_ = shell(dir, family, io.Discard).Run(context.Background())
		return
	}
	m.Run()
}

func shell(dir, script string, stdout io.Writer) Program {
	return Program{Args: []string{"sh", "-c", script}, Dir: dir, Stdin: strings.NewReader(""), Stdout: stdout}
}

func folder(t *testing.T) string {
	t.Helper()
	natstest.Program(t, "sh")
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// wantFamilyDead waits for the family to start, calls end, and waits for all of it to die.
func wantFamilyDead(t *testing.T, dir string, end func()) {
	t.Helper()
	fifo, err := os.Open(filepath.Join(dir, "alive"))
	if err != nil {
		t.Fatal(err)
	}
	defer fifo.Close()
	if _, err := bufio.NewReader(fifo).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	end()
	dead := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, fifo)
		close(dead)
	}()
	select {
	case <-dead:
	case <-time.After(20 * time.Second):
		t.Fatal("a process has survived")
	}
}

func TestCancelEndsAGroupThatIgnoresTerm(t *testing.T) {
	t.Parallel()
	dir, ended := folder(t), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { ended <- shell(dir, family, io.Discard).Run(ctx) }()
	wantFamilyDead(t, dir, cancel)
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestGroupDiesWithAKilledParent(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a process to its parent")
	}
	dir, parent := folder(t), exec.Command(os.Args[0])
	parent.Env = append(os.Environ(), "PROCESS_TEST_PARENT="+dir)
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	wantFamilyDead(t, dir, func() {
		_ = parent.Process.Kill()
		_ = parent.Wait()
	})
}

// slowWriter is still busy with its first bytes when the pipes are hung up.
type slowWriter struct{ written []byte }

func (w *slowWriter) Write(data []byte) (int, error) {
	if w.written == nil {
		time.Sleep(3 * linger)
	}
	w.written = append(w.written, data...)
	return len(data), nil
}

func TestBackgroundProcessNeitherHangsNorCutsTheOutput(t *testing.T) {
	t.Parallel()
	var stdout slowWriter
	err := shell(folder(t), `sleep 60 & echo $!; sleep 0.05; head -c 10000 /dev/zero`, &stdout).Run(t.Context())
	line, rest, _ := strings.Cut(string(stdout.written), "\n")
	pid, _ := strconv.Atoi(line)
	if pid <= 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Errorf("the background process %q was not left running", line)
	}
	if err != nil || len(rest) != 10000 {
		t.Fatalf("got %d bytes and %v", len(rest), err)
	}
}

func TestProgramNeverSeesTheEndOfABrokenInput(t *testing.T) {
	t.Parallel()
	dir, broken := folder(t), errors.New("broken")
	p := shell(dir, `trap '' TERM; cat; touch whole`, io.Discard)
	p.Stdin = io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))
	if err := p.Run(t.Context()); !errors.Is(err, broken) {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(dir, "whole")); err == nil {
		t.Fatal("the program went on")
	}
}

func TestProgramThatCannotRun(t *testing.T) {
	dir := folder(t)
	for name, mode := range map[string]os.FileMode{"plain": 0o644, "crlf": 0o755} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\r\necho\r\n"), mode); err != nil {
			t.Fatal(err)
		}
	}
	for program, want := range map[string]string{
		"no-such-program": "cannot run no-such-program: it is not found on the PATH",
		"echo hello":      "no shell",
		"plain":           "write ./plain",
		"./absent":        filepath.Join(dir, "absent") + " is not found",
		"./plain":         "is not executable",
		"./crlf":          "CRLF",
	} {
		err := Program{Args: []string{program}, Dir: dir}.Run(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", program, err, want)
		}
	}
}
