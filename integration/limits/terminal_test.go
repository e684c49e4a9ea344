//go:build linux

package limits

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/creack/pty"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// hostile sets the title, moves the cursor, clears the screen and turns the text round. Its name comes
// last, so that where the name shows, the rest has been printed.
func hostile(name string) string { return "\x1b]0;t\a\x1b[9;9H\u009b2J\r\b\x7f\u202e<" + name + ">" }

// ownCodes are what run draws its progress with.
var ownCodes = regexp.MustCompile(`\r?\x1b\[(\d*[AJKm]|\?(25|7)[hl])|\r+\n`)

// atTerminal starts a command whose three streams are a terminal. What it returns reads until the
// command has printed some texts, ends the command if it is to be stopped, and checks all that it printed.
func atTerminal(t *testing.T, args ...string) (shows func(stop bool, texts ...string)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	cmd := program(ctx, t, args...)
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 500})
	check(t, err)
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // only what it prints matters
		tty.Close()
	})
	screen, printed := bufio.NewReader(tty), ""
	return func(stop bool, texts ...string) {
		t.Helper()
		for _, text := range texts {
			for !strings.Contains(printed, text) {
				c, err := screen.ReadByte()
				printed += string([]byte{c})
				if err != nil {
					t.Fatalf("%q does not show %s in %q", args, text, printed)
				}
			}
		}
		if !stop {
			return
		}
		cancel()
		rest, _ := io.ReadAll(screen) // a terminal ends with an error
		printed += string(rest)
		plain := strings.ReplaceAll(printed, "\r\n", "\n")
		if args[0] == "run" {
			plain = ownCodes.ReplaceAllString(printed, "")
		}
		drives := func(c rune) bool { return c != '\n' && c != '\t' && unicode.IsControl(c) || c == '\u202e' }
		if strings.ContainsFunc(plain, drives) || strings.Contains(plain, "\x9b") && !utf8.ValidString(plain) {
			t.Errorf("%q let a control character through: %q", args, printed)
		}
	}
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	quoted := func(name string) string { return fmt.Sprintf("%+q", hostile(name)) }
	flow := define(t, `
fsm:
  name: form
  initialState: copy
  context:
    note: { type: string, input: true }
    scan: { type: blob, input: true }
    pick: { type: enum, values: [`+quoted("choice")+`] }
  states:
    copy:
      call: copier
      onExit: [{ emit: { type: noted, data: `+quoted("data")+` } }]
      transitions: [{ toState: ask }]
    ask:
      requires: [{ name: pick, from: user, label: `+quoted("label")+` }]
      transitions: [{ toState: done }]
    done: { terminal: true }
agents:
  - { id: copier, type: command, command: [cat] }
  - { id: breaker, type: command, command: [sh, -c, "cat >&2; exit 1"] }`)
	faulty := rig.Write(t, t.TempDir(), hostile("file")+".yaml", "fsm: { "+quoted("key")+": 1 }")
	typed := define(t, "fsm: { name: m, initialState: s, states: { s: { terminal: true, onEnter: [{ emit: { type: "+quoted("type")+" } }] } } }")
	drawn := define(t, "fsm: { name: m, initialState: s, states: { e: { terminal: true }, s: { transitions: [{ toState: e, guards: [\"input == '\\x9b\\x1b[9;9H<guard>'\"] }] } } }")

	address := rig.Address(t)
	serve := atTerminal(t, "serve", flow, "--listen", address, "--http", "off", "--data", t.TempDir()+"/"+hostile("folder"))
	serve(false, "<folder>", rig.Ready)
	m := rig.At(t, "nats://"+address)
	on := func(args ...string) []string { return append(args, "--server", m.URL) }
	tail := atTerminal(t, on("tail")...)
	tail(false, "listening")

	ctx, c := m.Client()
	nc := m.Conn()
	_, err := c.Start(ctx, client.Start{
		Machine: "form", ID: "open", Input: hostile("input"), Thread: hostile("thread"),
		Text: map[string]string{"note": hostile("note"), "scan": hostile("blob") + "\x9b"},
	})
	check(t, err)
	_, err = c.Run(ctx, client.Start{Machine: "breaker", ID: "broken", Input: hostile("error")})
	check(t, err)
	tail(false, "<data>", "<error>", "waiting")
	check(t, nc.Publish(ns.Event("form", "open", "x"), []byte(schemas.JSON(schemas.Event{V: 1, Type: schemas.EventType(hostile("type"))}))))
	check(t, nc.Publish(ns.Tokens("open"), []byte(schemas.JSON(schemas.Token{V: 1, Run: "open", Text: hostile("token")}))))
	check(t, nc.Publish("stagebell.answer.\x1b[9;9H<subject>", []byte(hostile("body")+"\x9b")))
	tail(true, "<type>", "<token>", "refused")
	_, err = nc.RequestWithContext(ctx, topology.Worker(ns, "copier"), []byte(schemas.JSON(schemas.Hello{Worker: "w", Host: hostile("host")})))
	check(t, err)

	for _, c := range []struct {
		args  []string
		shows string
	}{
		{on("workers"), "host"},
		{on("show", "open"), "note label choice"},
		{on("show", "open", "--json"), "thread note"},
		{on("show", "open", "--field", "note"), "note"},
		{on("show", "open", "--field", "scan"), "blob"},
		{on("show", "broken"), "error"},
		{on("wait", "broken"), "error"},
		{on("history", "open"), "data"},
		{on("history", "broken", "--json"), "error"},
		{on("tail", "broken"), "error"},
		{on("list", "--refused"), "subject body"},
		{on("list", "--refused", "--json"), "subject"},
		{on("answer", "open", "pick="+hostile("answer")), "answer choice"},
		{on("start", "copier", hostile("output"), "--wait"), "output"},
		{on("start", "copier", hostile("output"), "--wait", "--json"), "output"},
		{on("start", "form", "--file", "note="+hostile("path")), "path"},
		{on("apply", faulty), "file key"},
		{[]string{"check", faulty}, "file key"},
		{[]string{"check", faulty, "--json"}, "file key"},
		{[]string{"check", typed}, "type"},
		{[]string{"worker", flow, "--agent", hostile("agent")}, "agent"},
		{[]string{"list", "--" + hostile("flag")}, "flag"},
		{[]string{"run", flow, "--machine", "form", hostile("input")}, "label choice"},
		{[]string{"run", flow, "--machine", "breaker", hostile("error")}, "error"},
	} {
		var texts []string
		for name := range strings.FieldsSeq(c.shows) {
			texts = append(texts, "<"+name+">")
		}
		atTerminal(t, c.args...)(true, texts...)
	}
	for _, format := range []string{"mermaid", "dot", "svg"} {
		atTerminal(t, "graph", drawn, "--format", format)(true, "guard")
	}
	serve(true)
}
