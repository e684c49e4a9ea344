//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

// stoppedScript hangs the first time that it works, and has the trap of its second argument until then.
// With "mcp" it is a server whose one tool does that work.
const stoppedScript = `
work() {
	if [ ! -s pid ]; then
		if [ -n "$1" ]; then trap "$1" TERM; fi
		sh -c 'echo $PPID >pid; exec sleep 600'
	fi
}
if [ "$1" != mcp ]; then work "$2"; echo whole; exit; fi
while read -r line; do
	case $line in
	*'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
	*tools/list*) reply='"result":{"tools":[{"name":"work","inputSchema":{"type":"object"}}]}' ;;
	*tools/call*) work "$2"; reply='"result":{"content":[{"type":"text","text":"whole"}]}' ;;
	*'"id"'*) reply='"error":{"code":-32601,"message":"no such method"}' ;;
	*) continue ;;
	esac
	id=${line#*'"id":'}
	echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},$reply}"
done
`

// stoppedAgent defines the agent "job", whose output is "whole" unless its program's end is taken for a failure.
func stoppedAgent(t *testing.T, kind, trap string) string {
	command := fmt.Sprintf("[sh, stopped.sh, %s, %q]", kind, trap)
	if kind == "agent" {
		return "agents: [{ id: job, type: command, command: " + command + " }]"
	}
	tool, name := "{ name: work, type: command, command: "+command+" }", "work"
	if kind == "mcp" {
		tool, name = "{ name: s, type: mcp, command: "+command+" }", "s__work"
	}
	model := chatServer(t, func(w http.ResponseWriter, _ *http.Request, request chatRequest) {
		if len(request.Messages) == 1 {
			chatEnd(w, name)
			return
		}
		chatText(w, request.Messages[len(request.Messages)-1].Content)
		chatEnd(w)
	})
	return "agents: [{ id: job, type: react, timeout: 1m, model: " + model + ", tools: [" + tool + "] }]"
}

func TestSignalToEveryProcessFailsNoCall(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		process, kind, trap string
		signal              syscall.Signal
		programFirst        bool
	}{
		{"worker", "agent", "", syscall.SIGTERM, false},
		{"worker", "agent", "", syscall.SIGINT, true},
		{"worker", "agent", "exit 1", syscall.SIGTERM, false},
		{"worker", "tool", "exit 143", syscall.SIGTERM, true},
		{"worker", "mcp", "exit 0", syscall.SIGTERM, true},
		{"serve", "agent", "", syscall.SIGTERM, true},
		{"serve", "tool", "", syscall.SIGTERM, false},
		{"serve", "mcp", "", syscall.SIGTERM, false},
		{"run", "agent", "", syscall.SIGINT, true},
		{"run", "tool", "", syscall.SIGTERM, true},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			rig.Write(t, dir, "stopped.sh", stoppedScript)
			rig.Write(t, dir, "job.yaml", stoppedAgent(t, c.kind, c.trap))
			pid := rig.Write(t, dir, "pid", "")
			process, resume := startJob(t, c.process, dir)
			rig.Await(t, "the program to start", func() bool { return strings.HasSuffix(rig.Read(t, pid), "\n") })
			group, err := strconv.Atoi(strings.TrimSpace(rig.Read(t, pid)))
			noError(t, err)

			if c.programFirst {
				noError(t, syscall.Kill(-group, c.signal))
				rig.Await(t, "the program to end", func() bool { return syscall.Kill(group, 0) != nil })
				process.Signal(c.signal)
			} else {
				process.Signal(c.signal)
				process.Expect("stopping")
				noError(t, syscall.Kill(-group, c.signal))
			}

			if got := resume(); got != "whole" {
				t.Errorf("got %s", got)
			}
		})
	}
}

// startJob runs the agent "job" in a process of the given kind. Once that has ended, resume starts it again, and
// returns the run's output.
func startJob(t *testing.T, kind, dir string) (process *rig.Process, resume func() string) {
	env := []string{"MODEL_PASS=" + modelKey, "XDG_STATE_HOME=" + t.TempDir()}
	if kind == "run" {
		command := rig.Stagebell(t, "run", dir, "x", "--id", "r")
		command.Env = env
		process = command.Start(t, kind)
		return process, func() string {
			process.Expect("To resume it").Kill()
			return strings.TrimSpace(command.Output(t))
		}
	}
	var m *rig.Mesh
	if kind == "worker" {
		m = rig.Embedded(t, t.TempDir(), dir, "--no-workers")
		process = modelWorker(t, m, dir)
	} else {
		address := rig.Address(t)
		command := rig.Stagebell(t, "serve", dir, "--listen", address, "--http", "off")
		command.Env = env
		process = command.Start(t, kind).Expect(rig.Ready)
		m = rig.At(t, "nats://"+address)
	}
	ctx, c := m.Client()
	id, err := c.Start(ctx, client.Start{Machine: "job", Input: "x"})
	noError(t, err)
	return process, func() string {
		process.Wait()
		process.Restart().Expect(rig.Ready)
		ctx, c := m.Client()
		run, err := c.Wait(ctx, id)
		noError(t, err)
		if run.Status != schemas.StatusCompleted {
			return schemas.JSON(run)
		}
		return *run.Output
	}
}

func TestProgramKilledAloneFailsItsCall(t *testing.T) {
	t.Parallel()
	path := rig.Write(t, t.TempDir(), "job.yaml", `agents: [{ id: job, type: command, timeout: 1s, command: [sh, -c, "kill $$"] }]`)
	if r := rig.Stagebell(t, "run", path, "x").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "signal: terminated") {
		t.Errorf("got %+v", r)
	}
}

func TestCallsWaitForFreeFiles(t *testing.T) {
	t.Parallel()
	const calls = 160
	full := make(chan struct{})
	model := chatServer(t, func(w http.ResponseWriter, r *http.Request, _ chatRequest) {
		select {
		case <-full:
		case <-r.Context().Done():
		}
		w.Header().Set("Connection", "close")
		chatText(w, "said")
		chatEnd(w)
	})
	definition := func(agent string) string {
		return rig.Write(t, t.TempDir(), "many.yaml", fmt.Sprintf(`
fsm:
  name: many
  initialState: all
  states:
    all: { forEach: "[%s0]", call: one, concurrency: %d, transitions: [{ toState: done }] }
    done: { terminal: true, output: all done }
agents: [{ id: one, %s }]`, strings.Repeat("0,", calls-1), calls, agent))
	}
	limited := func(command rig.Command) rig.Command {
		args := append([]string{"-c", `ulimit -n 112 && exec "$0" "$@"`, command.Path}, command.Args...)
		return rig.Command{Path: "sh", Args: args, Env: []string{"MODEL_PASS=" + modelKey}}
	}
	// The server shares the limit, and the last calls wait for longer than their timeout.
	t.Run("programs", func(t *testing.T) {
		t.Parallel()
		path := definition("type: command, timeout: 3s, command: [sleep, '0.2']")
		if got := limited(rig.Stagebell(t, "run", path)).Output(t); got != "all done\n" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("connections", func(t *testing.T) {
		t.Parallel()
		path := definition("type: react, model: " + model)
		m := rig.Embedded(t, t.TempDir(), path, "--no-workers")
		worker := limited(m.Stagebell("worker", path, "--concurrency", "200")).Start(t, "the worker").Expect(rig.Ready)
		m.Stagebell("start", "many", "--id", "r").Output(t)
		worker.Expect("calls wait for files")
		close(full)
		if got := m.Stagebell("wait", "r").Output(t); got != "all done\n" {
			t.Errorf("got %q", got)
		}
	})
}
