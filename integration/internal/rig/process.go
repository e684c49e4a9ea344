//go:build unix

package rig

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Command is a program to run in the module's folder. It sees none of the user's NATS settings or kept runs.
type Command struct {
	Path  string
	Args  []string
	Env   []string // added to the test's own
	Stdin string
}

// Stagebell is the stagebell command with these arguments.
func Stagebell(t testing.TB, args ...string) Command {
	t.Helper()
	return Command{Path: Built(t, "stagebell"), Args: args}
}

func (c Command) prepare(ctx context.Context, t testing.TB, home string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Path, c.Args...)
	cmd.Dir, cmd.SysProcAttr = Root(t), attributes()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NATS_") })
	cmd.Env = slices.Concat(inherited, []string{"XDG_CONFIG_HOME=" + home, "XDG_DATA_HOME=" + home, "XDG_STATE_HOME=" + home}, c.Env)
	return cmd
}

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Try runs the command to its end.
func (c Command) Try(t testing.TB) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := c.prepare(ctx, t, t.TempDir())
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s did not end by itself: %v\n%s", cmd, err, &stderr)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Output runs a command that must succeed, and returns its standard output.
func (c Command) Output(t testing.TB) string {
	t.Helper()
	r := c.Try(t)
	if r.Status != 0 {
		t.Fatalf("%s %q: exit status %d\n%s%s", c.Path, c.Args, r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Process is a command that runs in the background. Only the test's own goroutine may use it.
type Process struct {
	t         testing.TB
	name      string
	command   Command
	home, log string
	logFrom   int // where the log of its present life begins
	cmd       *exec.Cmd
	exited    chan struct{}
}

// Start starts the command. The name is for messages.
func (c Command) Start(t testing.TB, name string) *Process {
	t.Helper()
	p := &Process{t: t, name: name, command: c, home: t.TempDir(), log: Write(t, t.TempDir(), "log", "")}
	p.start()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			log := Read(t, p.log)
			t.Logf("the log of %s:\n%s", name, log[max(0, len(log)-16<<10):])
		}
	})
	return p
}

func (p *Process) start() {
	p.t.Helper()
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		p.t.Fatal(err)
	}
	defer log.Close()
	p.logFrom = len(Read(p.t, p.log))
	cmd, exited := p.command.prepare(context.Background(), p.t, p.home), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(exited)
	}()
}

// PID is the id of the process in its present life.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP, to the process but not to its children.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("%s: %v", p.name, err)
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may be gone already
	<-p.exited
}

// Stop sends SIGTERM, and is then [Process.Wait].
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Wait()
}

// Wait returns once the process has ended, which must be with status 0.
func (p *Process) Wait() {
	p.t.Helper()
	Await(p.t, p.name+" to end", p.Gone)
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%s: %s", p.name, p.cmd.ProcessState)
	}
}

// Restart kills the process if it still runs, and starts the same command: same address, same store.
func (p *Process) Restart() *Process {
	p.t.Helper()
	p.Kill()
	p.start()
	return p
}

// Log is what the process has printed in its present life.
func (p *Process) Log() string { return Read(p.t, p.log)[p.logFrom:] }

// Expect returns once [Process.Log] has the text.
func (p *Process) Expect(text string) *Process {
	p.t.Helper()
	Await(p.t, p.name+" to print "+text, func() bool {
		p.t.Helper()
		gone := p.Gone()
		found := strings.Contains(p.Log(), text)
		if gone && !found {
			p.t.Fatalf("%s ended (%s) before it printed %q", p.name, p.cmd.ProcessState, text)
		}
		return found
	})
	return p
}

// Gone reports whether the process has ended.
func (p *Process) Gone() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
