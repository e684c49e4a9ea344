package command_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/command"
)

// lines answers each call by running its input as Python. It notes its starts and its end in the file log.
const lines = `
import json, os, sys, time
def note(text: str) -> None:
    with open("log", "a") as log: print(text, file=log)
def say(call: dict, **parts: object) -> None: print(json.dumps({"id": call["id"], **parts}))
note("start")
held: list[dict] = []
for line in sys.stdin:
    call = json.loads(line)
    if call.get("cancel"):
        note("cancel %s" % (call["id"] == held[-1]["id"]))
        say(call, output="late")
    else:
        exec(call["input"])
note("end")
`

const once = `
fsm: {name: once, initialState: work, states: {work: {call: lines, transitions: [{toState: end}]}, end: {terminal: true}}}
---
fsm: {name: hasty, initialState: work, states: {work: {call: lines, timeout: 100ms, transitions: [{toState: end}]}, end: {terminal: true}}}`

func newLines(t *testing.T) desk {
	t.Helper()
	d := newDesk(t)
	d.Apply(once)
	d.serve("lines", "jsonl", natstest.Program(t, "python3"), "-c", lines)
	return d
}

func (d desk) log() string {
	text, _ := os.ReadFile(filepath.Join(d.dir, "log"))
	return strings.Join(strings.Fields(string(text)), " ")
}

func (d desk) history(run *schemas.Run) (events []schemas.Event) {
	d.t.Helper()
	for e, err := range d.Client().History(d.t.Context(), run.ID) {
		if err != nil {
			d.t.Fatal(err)
		}
		events = append(events, e)
	}
	return events
}

func TestJSONLHasManyCallsAtOnceAndAnswersInAnyOrder(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	var runs sync.WaitGroup
	for i := range 20 {
		input := "held.append(call)\nif len(held) == 20: [say(c, output=c['input'], data=c['key']) for c in reversed(held)] # " + strings.Repeat("é", i*9000)
		runs.Go(func() {
			if run, err := d.Client().Run(t.Context(), client.Start{Machine: "once", Input: input}); err != nil || run.Output == nil || *run.Output != input {
				t.Errorf("call %d got another's answer, or %v", i, err)
			}
		})
	}
	runs.Wait()
	if d.log() != "start" {
		t.Errorf("the program's log is %q", d.log())
	}
}

func TestJSONLStreams(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	updates, err := d.Client().FollowTokens(t.Context(), "s1")
	if err != nil {
		t.Fatal(err)
	}
	input := `say(call, stream="one "); say(call, stream="two", output="both")`
	if run, err := d.Client().Run(t.Context(), client.Start{Machine: "once", ID: "s1", Input: input}); err != nil || output(t, run) != "both" {
		t.Fatal(run, err)
	}
	var text string
	for update, err := range updates {
		if err != nil {
			t.Fatal(err)
		}
		if update.Token != nil {
			text += update.Token.Text
		}
		if len(text) >= len("one two") {
			break
		}
	}
	if text != "one two" {
		t.Errorf("got %q", text)
	}
}

func TestJSONLIsToldOfACancel(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	output(t, d.Run("once", `say(call)`))
	failure(t, d.Run("hasty", "held.append(call)"), schemas.KindTimeout)
	if got := output(t, d.Run("once", `say(call, output="next")`)); got != "next" || d.log() != "start cancel True" {
		t.Errorf("got %q, and the log %q", got, d.log())
	}
}

func TestJSONLThatDiesLosesItsCallsAndIsStartedAgain(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	run := d.Run("once", `say(call, output=call["attempt"]) if open("log").read().count("start") > 1 else sys.exit("out of cheese")`)
	lost := slices.DeleteFunc(d.history(run), func(e schemas.Event) bool { return e.Type != schemas.EventLost })
	if output(t, run) != "1" || len(lost) != 1 || !strings.Contains(lost[0].Reason, "out of cheese") {
		t.Errorf("got the attempt %s, after %s", *run.Output, schemas.JSON(lost))
	}
}

func TestJSONLCallThatKillsItsProgramFailsAlone(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	var others sync.WaitGroup
	poisoned, over := context.WithCancel(t.Context())
	for range 8 {
		others.Go(func() {
			for poisoned.Err() == nil {
				if run, err := d.Client().Run(t.Context(), client.Start{Machine: "once", Input: `say(call)`}); err != nil || run.Error != nil {
					t.Errorf("a healthy call got %s, %v", schemas.JSON(run), err)
				}
			}
		})
	}
	run := d.Run("once", `note("poison"); sys.exit("bad record")`)
	over()
	others.Wait()
	if got := failure(t, run, schemas.KindWorkerLost); !strings.Contains(got, "bad record") || strings.Count(d.log(), "poison") > 5 {
		t.Errorf("got %q, and the log %q", got, d.log())
	}
}

func TestJSONLThatHangsIsStartedAgain(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	output(t, d.Run("once", `say(call)`))
	for range 3 {
		failure(t, d.Run("hasty", "time.sleep(600)"), schemas.KindTimeout)
	}
	if output(t, d.Run("once", `say(call)`)); d.log() != "start start" {
		t.Errorf("the log is %q", d.log())
	}
}

func TestJSONLLinesThatAreNoUse(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	for _, c := range []struct {
		input, want string
		starts      int
	}{
		{`say(call, data=float("nan"))`, "NaN", 1}, {`say(call, result=1)`, `"result" is unknown`, 1},
		{`print(json.dumps({"data": float("inf"), "id": call["id"]}))`, "Infinity", 1}, {`print({"id": call["id"], "output": 1})`, "{'id'", 1},
		{`print("working", end=""); say(call, output=1)`, "it printed: working{", 1}, {`print(json.dumps({"id": call["id"]}, indent=2))`, "one line", 1},
		{`print('{"output": 1}')`, "has no id", 1}, {`while True: sys.stdout.write("x" * 65536)`, "64 MiB", 2},
		{`print('{"id": 1, "output": 1}')`, "has no id", 3},
	} {
		if got := failure(t, d.Run("once", c.input), schemas.KindInvalidOutput); !strings.Contains(got, c.want) || strings.Count(d.log(), "start") != c.starts {
			t.Errorf("%+v: got %q, and the log %q", c, got, d.log())
		}
	}
	d.serve("lines", "jsonl", "./absent")
	if got := failure(t, d.Run("once", ""), schemas.KindFailed); !strings.Contains(got, "not found") {
		t.Errorf("got %q", got)
	}
}

func TestJSONLMayLogToStandardOutput(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	for _, noise := range []string{
		`print("Loading the model")`, `print("{}")`, `print([1])`, `print(call)`, `print("took", call["id"])`, `sys.stdout.buffer.write(b"\xff\n")`,
		`print('{"level": 50, "error": "slow"}')`, `print(json.dumps({"level": 30, "call": call["id"], "data": 1}))`,
		`[print(json.dumps({"id": n, "data": "an order"})) for n in range(20)]`,
	} {
		if got := output(t, d.Run("once", noise+`; say(call, output="fine")`)); got != "fine" || d.log() != "start" {
			t.Errorf("%s: got %q, and the log %q", noise, got, d.log())
		}
	}
}

func TestJSONLEndsWithItsWorker(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.Apply(once)
	h, err := command.New(schemas.Agent{ID: "lines", Command: []string{natstest.Program(t, "python3"), "-c", lines}, Format: "jsonl", Dir: d.dir})
	w := stageworker.New(d.Conn(), stageworker.Config{})
	w.Handle("lines", h)
	serving, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		_, _ = d.Client().Run(t.Context(), client.Start{Machine: "once", Input: "say(call)"})
	}()
	if err = cmp.Or(err, w.Run(serving)); err != nil || d.log() != "start end" {
		t.Errorf("got %v, and the log %q", err, d.log())
	}
}

func TestBothJSONFormatsHaveErrorsUsageAndFiles(t *testing.T) {
	t.Parallel()
	python := natstest.Program(t, "python3")
	const script = `
import json, sys
for line in sys.stdin:
    call = json.loads(line)
    out, scan = {"id": call["id"]} if "id" in call else {}, call["context"]["scan"]
    if call["input"] == "read":
        out.update(output=open(scan["path"], "rb").read()[-2:].hex(), data=scan["path"], set={"copy": scan})
    else:
        out.update(error={"code": 402, "message": "declined", "final": call["attempt"] == 2})
    print(json.dumps({**out, "usage": {"inputTokens": 7, "cost": 0.25}}))
    if "error" in out and "id" not in out: sys.exit(1)
`
	for _, format := range []string{"json", "jsonl"} {
		d := newDesk(t)
		d.Apply(`
fsm:
  name: scanner
  initialState: work
  context: {scan: {type: blob, input: true}, copy: {type: blob}}
  states:
    work: {call: reader, writes: [copy], retry: {attempts: 5, backoff: 0s}, transitions: [{toState: end}]}
    end: {terminal: true, output: "{{ output }} {{ context.copy.size }} {{ data }}"}`)
		d.serve("reader", format, python, "-c", script)
		run := func(input string) *schemas.Run {
			scan := strings.NewReader(strings.Repeat("\xff\xd8", 400_000))
			run, err := d.Client().Run(t.Context(), client.Start{Machine: "scanner", Input: input, Files: map[string]io.Reader{"scan": scan}})
			if err != nil {
				t.Fatal(err)
			}
			return run
		}
		read := run("read")
		path, whole := strings.CutPrefix(output(t, read), "ffd8 800000 ")
		if _, err := os.Stat(filepath.Dir(path)); !whole || !os.IsNotExist(err) || read.Usage != (schemas.Usage{InputTokens: 7, Cost: 0.25}) {
			t.Errorf("%s: got %s, and %v of the file's folder", format, schemas.JSON(read), err)
		}
		if refused := run("pay"); failure(t, refused, schemas.KindFailed) != "declined" || refused.Error.Code != "402" || refused.Usage.InputTokens != 14 {
			t.Errorf("%s: got %s", format, schemas.JSON(refused))
		}
	}
}

func TestJSONLStandardErrorGoesToTheWorkersLog(t *testing.T) {
	const key = "first-line-of-a-key\nsecond-line-of-it"
	t.Setenv("SIGNING_KEY", key)
	d := newDesk(t)
	d.Apply(once)
	h, err := command.New(schemas.Agent{ID: "lines", Command: []string{natstest.Program(t, "python3"), "-c", lines}, Format: "jsonl", Dir: d.dir})
	var log bytes.Buffer
	w := stageworker.New(d.Conn(), stageworker.Config{Log: zerolog.New(zerolog.SyncWriter(&log))})
	w.Handle("lines", h)
	serving, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		const input = `print("signing with", os.environ["SIGNING_KEY"], "\n\n" + "x" * 100000, "\nno line feed", end="", file=sys.stderr); say(call)`
		_, _ = d.Client().Run(t.Context(), client.Start{Machine: "once", Input: input})
	}()
	if err = cmp.Or(err, w.Run(serving)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, entry := range regexp.MustCompile(`"agent":"lines","line":"(.*?)"`).FindAllStringSubmatch(log.String(), -1) {
		got = append(got, entry[1])
	}
	if want := []string{"signing with ***", "***", "…" + strings.Repeat("x", 2046), "no line feed"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestABlobTakesBase64(t *testing.T) {
	t.Parallel()
	d := newLines(t)
	d.Apply(`
fsm:
  name: draw
  initialState: work
  context: {image: {type: blob}, about: {type: map}}
  states:
    work: {call: lines, writes: [image, about], transitions: [{toState: end}]}
    end: {terminal: true, output: "{{ context.image.size }} {{ context.about }}"}`)
	if got := output(t, d.Run("draw", `say(call, set={"image": {"base64": "/9j/"}, "about": {"base64": "?"}})`)); got != `3 {"base64":"?"}` {
		t.Errorf("got %s", got)
	}
	if got := failure(t, d.Run("draw", `say(call, set={"image": {"base64": "?"}})`), schemas.KindInvalidOutput); !strings.Contains(got, "field image: illegal base64") {
		t.Errorf("got %s", got)
	}
}
