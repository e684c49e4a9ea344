package command_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/command"
)

type desk struct {
	*meshtest.Mesh
	t   *testing.T
	dir string
}

func newDesk(t *testing.T) desk {
	t.Helper()
	natstest.Program(t, "sh")
	return desk{meshtest.New(t), t, t.TempDir()}
}

func (d desk) serve(id, format string, args ...string) {
	d.t.Helper()
	h, err := command.New(schemas.Agent{ID: id, Command: args, Format: format, Dir: d.dir})
	if err != nil {
		d.t.Fatal(err)
	}
	d.Handle(id, h)
}

// script runs a shell script as the one call of a machine.
func (d desk) script(format, script, input string) *schemas.Run {
	d.t.Helper()
	d.Apply(`fsm: {name: once, initialState: work, states: {work: {call: script, transitions: [{toState: end}]}, end: {terminal: true}}}`)
	d.serve("script", format, "sh", "-c", script)
	return d.Run("once", input)
}

func output(t *testing.T, run *schemas.Run) string {
	t.Helper()
	if run.Status != schemas.StatusCompleted || run.Output == nil {
		t.Fatalf("the run is %s: %v", run.Status, run.Error)
	}
	return *run.Output
}

func failure(t *testing.T, run *schemas.Run, kind schemas.Kind) string {
	t.Helper()
	if run.Error == nil || run.Error.Kind != kind {
		t.Fatalf("the run is %s with %#v, want the kind %s", run.Status, run.Error, kind)
	}
	return run.Error.Message
}

func TestText(t *testing.T) {
	d := newDesk(t)
	large := strings.Repeat("a line of é\n", 300_000)
	for _, c := range []struct{ script, input, want string }{
		{"cat", "one\n\n", "one\n"},
		{"cat", "no newline", "no newline"},
		{"cat", "", ""},
		{"echo a; sleep 0.02; echo; sleep 0.02; echo b", "", "a\n\nb"},
		{"cat", large, large[:len(large)-1]},
		{"echo ignored", large, "ignored"},
		{"head -n 1", large, "a line of é"},
		{"echo noise >&2; echo $STAGEBELL_STATE $STAGEBELL_ATTEMPT ${STAGEBELL_KEY:+key} ${STAGEBELL_RUN:+run}", "", "work 1 key run"},
	} {
		if got := output(t, d.script("", c.script, c.input)); got != c.want {
			t.Errorf("%s: got %d bytes, %.40q; want %d, %.40q", c.script, len(got), got, len(c.want), c.want)
		}
	}
}

func TestOutputThatIsNoUse(t *testing.T) {
	d := newDesk(t)
	for script, want := range map[string]string{
		`printf '\377'`: "UTF-8",
		`head -c 700000 /dev/zero; printf '\377'`: "UTF-8",
		"yes": "64 MiB",
	} {
		if got := failure(t, d.script("", script, ""), schemas.KindInvalidOutput); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestRelativeProgramAndLiteralArguments(t *testing.T) {
	d := newDesk(t)
	if err := os.WriteFile(filepath.Join(d.dir, "show"), []byte("#!/bin/sh\nls\nprintf '[%s]' \"$@\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	d.Apply(`agents: [{id: wrap, type: sequential, sub_agents: [show]}]`)
	d.serve("show", "", "./show", "$HOME *", "{{ input }}")
	if got := output(t, d.Run("wrap", "x")); got != "show\n[$HOME *][{{ input }}]" {
		t.Fatalf("got %q", got)
	}
}

func TestFailureEndsWithTheMaskedTail(t *testing.T) {
	t.Setenv("BANK_TOKEN", "QQZZQQZZ-vault")
	d := newDesk(t)
	got := failure(t, d.script("", `yes $BANK_TOKEN | head -n 100000 >&2; printf 'the till is \377shut\n' >&2; exit 7`, ""), schemas.KindFailed)
	if !strings.Contains(got, "exit status 7") || !strings.HasSuffix(got, "***\nthe till is \ufffdshut") ||
		strings.ContainsAny(got, "QZv") || len(got) > 4096 {
		t.Fatalf("got %q", got)
	}
}

func TestBlobsAreKeptByteForByte(t *testing.T) {
	d := newDesk(t)
	d.Apply(`
fsm:
  name: copier
  initialState: copy
  context: {original: {type: blob, input: true}, copy: {type: blob}}
  states:
    copy: {call: cat, input: "{{ context.original }}", into: copy, transitions: [{toState: end}]}
    end: {terminal: true, output: copied}`)
	d.serve("cat", "", "cat")
	for _, repeats := range []int{1, 400_000} {
		want := bytes.Repeat([]byte("\xff\x00\r\n"), repeats)
		run, err := d.Client().Run(t.Context(), client.Start{Machine: "copier", Files: map[string]io.Reader{"original": bytes.NewReader(want)}})
		if err != nil {
			t.Fatal(err)
		}
		output(t, run)
		blob, _ := schemas.BlobOf(run.Context["copy"])
		if got, err := io.ReadAll(d.Client().OpenBlob(t.Context(), run.ID, blob)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %d bytes and %v, want %d", len(got), err, len(want))
		}
	}
}

func TestJSON(t *testing.T) {
	d := newDesk(t)
	d.Apply(`
fsm:
  name: meter
  initialState: read
  context:
    serial: {type: int, input: true}
    photo: {type: blob, input: true}
    pin: {type: string, input: true, private: true}
    reading: {type: int}
  states:
    read: {description: Read it., requires: [{name: reading, from: {agent: reader}}], transitions: [{toState: end}]}
    end: {terminal: true}`)
	// The first turn's output is no value for the field, so there is a second.
	d.serve("reader", "json", "sh", "-c", `if [ -e first ]; then cat >second; echo '{"set": {"reading": 9223372036854775807}}'
		else cat >first; echo '{"output": "12"}'; fi`)
	run, err := d.Client().Run(t.Context(), client.Start{
		Machine: "meter", ID: "m1", Context: map[string]any{"serial": int64(1<<53 + 1), "pin": "0000"},
		Files: map[string]io.Reader{"photo": strings.NewReader("\xff\xd8")},
	})
	if err != nil || run.Context["reading"] != int64(1<<63-1) {
		t.Fatalf("got %+v and %v", run, err)
	}
	photo, _ := schemas.BlobOf(run.Context["photo"])
	want := `{"run":"m1","state":"read","input":"Read it.","objective":"Read it.",` +
		`"context":{"photo":{"path":"","ref":"` + photo.Ref + `","size":2},"serial":9007199254740993},` +
		`"requires":[{"name":"reading","type":"int","required":true}],"attempt":1,"refused":""}` + "\n"
	if got, _ := os.ReadFile(filepath.Join(d.dir, "first")); regexp.MustCompile(`"path":"[^"]+"`).ReplaceAllString(string(got), `"path":""`) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	second, _ := os.ReadFile(filepath.Join(d.dir, "second"))
	if _, refused, _ := strings.Cut(string(second), `"refused":`); !strings.Contains(refused, "reading") {
		t.Errorf("the second turn got %s", second)
	}
}

func TestJSONOutput(t *testing.T) {
	d := newDesk(t)
	if got := output(t, d.script("json", `printf '\357\273\277{"output": "fine"}\r\n'`, "")); got != "fine" {
		t.Errorf("with a byte order mark and CRLF: got %q", got)
	}
	for printed, want := range map[string]string{
		"":                                    "empty",
		"Traceback":                           "it printed: Traceback",
		"null":                                "not an object",
		`{"reading": 1}`:                      `"reading" is unknown`,
		`{"usage": {"tokens": 1}}`:            "inputTokens",
		`{"usage": {"cost": -1}}`:             "below 0",
		`{"error": {"status": 1}}`:            "code, message and final",
		`{"error": {}, "output": "x"}`:        "beside error",
		`{"set": []}`:                         "set is not an object",
		`{"needs": {}}`:                       "at least one",
		`{"needs": {"a": {"question": "?"}}}`: `the key "question"`,
		`{"needs": {"a": {"arguments": []}}}`: "cannot be []",
		`{"needs": {"a": {"call": "other"}}}`: "may not call",
		`{"needs": {"a": {"ask": "?"}}, "output": "x"}`: "either a result",
		`{"saved": 1}`:                    "either a result",
		`{} {}`:                           "more after",
		`{"data": 123456789012345678901}`: "64 bits",
	} {
		if got := failure(t, d.script("json", "echo '"+printed+"'", ""), schemas.KindInvalidOutput); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", printed, got, want)
		}
	}
}

func TestTimeout(t *testing.T) {
	d := newDesk(t)
	d.Apply(`fsm: {name: hasty, initialState: work, states: {work: {call: nap, timeout: 50ms, transitions: [{toState: end}]}, end: {terminal: true}}}`)
	d.serve("nap", "", "sleep", "600")
	failure(t, d.Run("hasty", ""), schemas.KindTimeout)
}

func TestBadEntry(t *testing.T) {
	for want, entry := range map[string]schemas.Agent{
		"no command": {ID: "a"},
		`"xml"`:      {ID: "a", Command: []string{"cat"}, Format: "xml"},
	} {
		if _, err := command.New(entry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHandlersOwnProgramIsExcused(t *testing.T) {
	d := newDesk(t)
	d.Apply(`fsm: {name: once, initialState: work, states: {work: {call: own, transitions: [{toState: end}]}, end: {terminal: true}}}`)
	serving, stop := context.WithCancel(t.Context())
	defer stop()
	leaving := stageworker.New(d.Conn(), stageworker.Config{})
	leaving.Handle("own", stageworker.Text(func(context.Context, string) (string, error) {
		err := exec.Command("sh", "-c", "kill $$").Run()
		stop()
		return "", fmt.Errorf("converting: %w", err)
	}))
	id, err := d.Client().Start(t.Context(), client.Start{Machine: "once"})
	if err = cmp.Or(err, leaving.Run(serving)); err != nil {
		t.Fatal(err)
	}
	d.serve("own", "", "sh", "-c", "echo attempt $STAGEBELL_ATTEMPT")
	run, err := d.Client().Wait(t.Context(), id)
	if err != nil || output(t, run) != "attempt 1" {
		t.Errorf("got %s, %v", schemas.JSON(run), err)
	}
}
