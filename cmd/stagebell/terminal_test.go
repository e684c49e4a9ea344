//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh/meshtest"
)

// console is stagebell at a pseudo-terminal.
type console struct {
	t       *testing.T
	cmd     *exec.Cmd
	tty     *os.File
	chunks  chan string
	printed string
	matched int
}

func runAtTerminal(t *testing.T, definition string, args ...string) *console {
	t.Parallel()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "flow.yaml"), []byte(definition), 0o600); err != nil {
		t.Fatal(err)
	}
	return atTerminal(t, dir, append([]string{"run", "flow.yaml"}, args...)...)
}

func atTerminal(t *testing.T, dir string, args ...string) *console {
	c := &console{t: t, cmd: exec.CommandContext(t.Context(), "stagebell", args...), chunks: make(chan string, 1000)}
	c.cmd.Dir, c.cmd.Env = dir, append(os.Environ(), "XDG_STATE_HOME="+dir, "TERM=xterm")
	var err error
	if c.tty, err = pty.StartWithSize(c.cmd, &pty.Winsize{Rows: 24, Cols: 100}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = c.cmd.Wait()
		c.tty.Close()
	})
	go func() {
		defer close(c.chunks)
		buffer := make([]byte, 4096)
		for n, err := c.tty.Read(buffer); err == nil; n, err = c.tty.Read(buffer) {
			c.chunks <- string(buffer[:n])
		}
	}()
	return c
}

// sees waits for a match after the last one, and then types.
func (c *console) sees(pattern, keys string) {
	c.t.Helper()
	for re, deadline := regexp.MustCompile(pattern), time.After(patience); ; {
		if at := re.FindStringIndex(c.printed[c.matched:]); at != nil {
			c.matched += at[1]
			_, _ = c.tty.WriteString(keys)
			return
		}
		select {
		case chunk, open := <-c.chunks:
			c.printed += chunk
			if open {
				continue
			}
		case <-deadline:
		}
		c.t.Fatalf("no %s after %q in %q", pattern, c.printed[:c.matched], c.printed[c.matched:])
	}
}

func (c *console) exits(want int) {
	c.t.Helper()
	for chunk := range c.chunks {
		c.printed += chunk
	}
	_ = c.cmd.Wait()
	if c.cmd.ProcessState.ExitCode() != want {
		c.t.Fatalf("the exit status is %d, want %d, after %q", c.cmd.ProcessState.ExitCode(), want, c.printed)
	}
}

const payments = `
agents:
  - id: clerk
    type: command
    format: json
    command:
      - sh
      - -c
      - |
        case $(cat) in
        *'"edited":true}'*'"reason":"not twice"'*) echo '{"output": "paid once"}' ;;
        *outcomes*) exit 1 ;;
        *) printf '%s' '{"needs": {"a": {"tool": "pay", "arguments": {"to": "a\u202eb\u001b[2J"}, "schema": {"required": ["to"]}}, "b": {"tool": "pay"}}}' ;;
        esac`

func TestTerminalAsksForApprovals(t *testing.T) {
	c := runAtTerminal(t, payments)
	c.sees(`clerk asks to run pay with \{\s+"to": "a\\u202eb\\u001b\[2J"\s+\}\s+approve \[ARGUMENTS\] or reject \[REASON\]: `, "yes\r")
	c.sees("an approval takes approve, reject", "approve {}\r")
	c.sees("asks to run pay with {}", "reject\r")
	c.sees(`missing property 'to'`, "")
	c.sees(`"to"`, `approve {"to": "ann"}`+"\r")
	c.sees("asks to run pay with {}", "Reject not twice\r")
	c.sees("paid once", "")
	c.exits(0)
}

const lunch = `
fsm:
  name: lunch
  initialState: menu
  context:
    dish:  { type: enum, values: [soup, salad] }
    bread: { type: bool }
    seats: { type: int }
    wish:  { type: string }
  states:
    menu: { call: cook, transitions: [{ toState: order }] }
    order:
      requires:
        - { name: dish, from: user, label: "Today: {{ output }}" }
        - { name: bread, from: user }
        - { name: seats, from: user }
        - { name: wish, from: user, required: false }
      transitions: [{ toState: end }]
    end: { terminal: true, output: "{{ context.dish }}/{{ context.bread }}/{{ context.seats }}/{{ context.wish }}/{{ input }}" }
agents:
  - { id: cook, type: command, command: [cat] }
`

func TestQuestions(t *testing.T) {
	c := runAtTerminal(t, lunch, "\x1b]0;leeks\a")
	c.sees(`✓ +[\d.]+m?s  menu: cook`, "")
	c.sees(`Today: \\u001b\]0;leeks\\u0007\s+1\) soup\s+2\) salad\s+dish: `, "stew\r")
	c.sees(`one of soup, salad, not "stew"\s+dish: `, "2\r")
	c.sees(`bread \(yes/no\): `, "\r")
	c.sees(`bread is required`, "n\r")
	c.sees(`seats \(int\): `, "two\r2\r\r")
	c.sees(`salad/false/2//\\u001b\]0;leeks`, "")
	c.exits(0)
	if strings.Contains(c.printed, "\x1b]") {
		t.Errorf("the input's escape sequence is in %q", c.printed)
	}
}

func TestAProgramsPrintsStandAboveAQuestionWithItsSchema(t *testing.T) {
	c := runAtTerminal(t, `
agents:
  - id: count
    type: command
    format: jsonl
    command: [sh, -c, 'read -r call; printf "counting\033[2J\n"; echo "$call" | sed "s/,.*/}/"; read -r call']
fsm:
  name: stock
  initialState: count
  context: { boxes: { type: int, schema: { minimum: 1 } } }
  states:
    count: { call: count, transitions: [{ toState: ask }] }
    ask: { requires: [{ name: boxes, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true }`)
	c.sees(`count: counting\\u001b\[2J`, "")
	c.sees(`It must fit the JSON Schema \{"minimum":1\}\s+boxes \(int\): `, "2\r")
	c.exits(0)
}

func TestCtrlDLeavesTheRunWaiting(t *testing.T) {
	c := runAtTerminal(t, lunch, "--id", "noon")
	c.sees(`dish: `, "\x04")
	c.sees(`--id noon --answer dish=VALUE`, "")
	c.exits(exitParked)
}

func TestCtrlCAtAQuestion(t *testing.T) {
	c := runAtTerminal(t, lunch)
	c.sees(`dish: `, "so\x03")
	c.sees(`The run is kept`, "")
	c.exits(exitInterrupted)
}

func TestARunningStageIsShownUntilCtrlC(t *testing.T) {
	c := runAtTerminal(t, `agents: [{ id: nap, type: command, command: [sleep, "600"] }]`)
	c.sees(`[⠀-⣿] +[\d.]+m?s  .*nap`, "")
	c.sees(`\x1b\[J[⠀-⣿] +[\d.]+m?s  .*nap`, "\x03")
	c.sees(`To resume it`, "")
	c.exits(exitInterrupted)
}

func TestATimerDropsTheQuestionAndWhatWasTypedForIt(t *testing.T) {
	c := runAtTerminal(t, `
fsm:
  name: quiz
  initialState: quick
  context: { first: { type: string }, second: { type: string } }
  states:
    quick: { requires: [{ name: first, from: user }], transitions: [{ toState: end }, { toState: slow, after: 2s }] }
    slow:  { requires: [{ name: second, from: user }], transitions: [{ toState: end }] }
    end:   { terminal: true }
`)
	c.sees(`first: `, "half")
	c.sees(`no longer waits`, "")
	c.sees(`second: `, "whole\r")
	c.sees(`\{"second":"whole"\}`, "")
	c.exits(0)
}

func TestFiltersActOnlyOnWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	m.Apply(lunch)
	start := func(id string) {
		if _, err := m.Client().Start(t.Context(), client.Start{Machine: "lunch", ID: id}); err != nil {
			t.Fatal(err)
		}
	}
	start("first")
	start("second")
	cancel := func() *console {
		return atTerminal(t, t.TempDir(), "cancel", "--machine", "lunch", "--server", m.URL())
	}
	for _, keys := range []string{"\r", "no\r", "\x04"} {
		c := cancel()
		c.sees(`2 live runs match.\s+Cancel 2 runs\? \[y/N\] `, keys)
		c.sees(`nothing was done`, "")
		c.exits(exitFailed)
	}
	c := cancel()
	c.sees(`Cancel 2 runs\? `, "")
	start("late")
	c.sees(``, "Y\r")
	c.sees(`(?s)cancelled run first.*cancelled run second.*cancelled 2 runs`, "")
	c.exits(0)
	if run, err := m.Client().Show(t.Context(), "late"); err != nil || run.Status.Ended() {
		t.Errorf("the run that started after the count: %+v, %v", run, err)
	}
}
