//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// newsroom's scout fails once, and its writer, in a child run, stops in mid-sentence until it is let go.
func newsroom(t *testing.T) (m *meshtest.Mesh, letGo func()) {
	t.Parallel()
	m = meshtest.New(t)
	m.Apply(`fsm: {name: draft, initialState: pen, states: {pen: {call: writer, transitions: [{toState: end}]}, end: {terminal: true}}}`)
	m.Apply(`
fsm:
  name: story
  initialState: look
  states:
    look: {call: scout, retry: {attempts: 2, backoff: 1ms}, transitions: [{toState: write}]}
    write: {call: draft, transitions: [{toState: end}]}
    end: {terminal: true}`)
	request := schemas.Usage{Requests: 1, InputTokens: 100, OutputTokens: 20, CacheReadTokens: 60, CacheWriteTokens: 5, Cost: 0.001}
	m.Handle("scout", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if call.Attempt == 1 {
			return stageworker.Result{}, errors.Join(call.Spend(request), errors.New("lost the trail"))
		}
		trace := &schemas.Trace{Version: "5f1c09", Tools: []string{"grep", "fetch", "fetch"}}
		return stageworker.Result{Trace: trace}, call.Spend(request.Plus(request))
	})
	held, letGo := context.WithCancel(t.Context())
	m.Handle("writer", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		call.Stream("Dog \x1b[2Jbites")
		<-held.Done()
		call.Stream(" man.\nMore soon.")
		return stageworker.Result{}, call.Spend(request)
	})
	return m, letGo
}

func expectText(t *testing.T, text []byte, err error, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if err != nil || !regexp.MustCompile("(?m)"+pattern).Match(text) {
			t.Errorf("no %s in\n%s\n%v", pattern, text, err)
		}
	}
}

func TestUsageIsShown(t *testing.T) {
	m, letGo := newsroom(t)
	letGo()
	id := m.Run("story", "").ID
	expect := func(command, format string, patterns ...string) {
		t.Helper()
		out, err := exec.CommandContext(t.Context(), "stagebell", command, id, "--server", m.URL(), "--json="+format).CombinedOutput()
		expectText(t, out, err, patterns...)
	}
	expect("show", "false", `^look +scout +2 \(1 failed\) +3 +300 \(180 from cache, 15 to cache\) +60 +0\.003 +5f1c09 +fetch×2 grep\n`+
		`write +draft +1 +1 +100 \(.*\) +20 +0\.001 +- +-\n\(total\) +- +- +4 +400 \(240 from cache, 20 to cache\) +80 +0\.004 `)
	expect("show", "true", `"usage":\{"requests":4,.*"cacheReadTokens":240,"cacheWriteTokens":20,"cost":0\.004\}`, `"stages":\[\{"state":"look","agent":"scout","attempts":2,"failed":1,`+
		`"usage":\{"requests":3,.*"tools":\{"fetch":2,"grep":1\},"versions":\["5f1c09"\]\},\{"state":"write"`)
	expect("history", "false", `retrying .*1 request, 100 tokens in \(60 from cache, 5 to cache\), 20 out, cost 0\.001, .*lost the trail`,
		`written .*2 requests, 200 tokens in \(.*\), 40 out, cost 0\.002, tools grep fetch×2, version 5f1c09`,
		`completed .*in total 4 requests, 400 tokens in \(.*\), 80 out, cost 0\.004`)
	expect("history", "true", `"retrying".*"usage":\{"requests":1,`, `"trace":\{"version":"5f1c09","tools":\["grep","fetch","fetch"\]\}`)
}

func TestTailShowsTokensOfChildRunsLive(t *testing.T) {
	for flag, patterns := range map[string][]string{
		"--json=false": {`draft  token      pen  agent writer\n  │ Dog \\u001b\[2Jbites`, ` man\.\n  │ More soon\.\n.* draft  written `},
		"--json":       {`^\{"type":"token","v":1,"run":"\w+","root":"scoop","machine":"draft","state":"pen","agent":"writer","call":".+","text":" man\.\\nMore soon\."\}$`},
	} {
		t.Run(flag, func(t *testing.T) {
			m, letGo := newsroom(t)
			m.Apply(`fsm: {name: desk, initialState: tip, context: {tip: {type: string}}, states: {
  tip: {requires: [{name: tip, from: user}], transitions: [{toState: go}]},
  go: {call: story, input: now, transitions: [{toState: end}]}, end: {terminal: true}}}`)
			_, errStart := m.Client().Start(t.Context(), client.Start{Machine: "desk", ID: "scoop"})
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			cmd := exec.CommandContext(ctx, "stagebell", "tail", "scoop", flag, "--server", m.URL())
			pipe, errPipe := cmd.StdoutPipe()
			if err := errors.Join(errStart, errPipe, cmd.Start()); err != nil {
				t.Fatal(err)
			}
			var printed []byte
			out := bufio.NewReader(pipe)
			await := func(pattern string) {
				for re := regexp.MustCompile(pattern); !re.Match(printed); {
					c, err := out.ReadByte()
					printed = append(printed, c)
					if err != nil {
						t.Fatalf("no %s in\n%s", pattern, printed)
					}
				}
			}
			await("waiting")
			if err := m.Client().Answer(ctx, client.Answer{Run: "scoop", Text: map[string]string{"tip": "a dog"}}); err != nil {
				t.Fatal(err)
			}
			await("bites")
			letGo()
			rest, err := io.ReadAll(out)
			expectText(t, append(printed, rest...), errors.Join(err, cmd.Wait()), patterns...)
		})
	}
}
