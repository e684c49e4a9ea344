//go:build unix

package integration

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

var fencedBlock = regexp.MustCompile("(?ms)^```\\w*\n(.*?)^```$")

func TestREADMEsFirstCommandPrintsWhatItShows(t *testing.T) {
	t.Parallel()
	blocks := fencedBlock.FindAllStringSubmatch(rig.Read(t, filepath.Join(rig.Root(t), "README.md")), 2)
	if len(blocks) < 2 {
		t.Fatal("the README lacks a command, or its output")
	}
	shell := rig.Command{Path: "sh", Args: []string{"-c", blocks[0][1]}, Env: []string{"GOENV=" + rig.Go(t, "env", "GOENV")}}
	if got := shell.Output(t); got != blocks[1][1] {
		t.Errorf("it prints\n%s\nand the README shows\n%s", got, blocks[1][1])
	}
}

func review(t *testing.T, text string, flags ...string) schemas.Run {
	t.Helper()
	command := rig.Stagebell(t, append([]string{"run", "examples/review", "-", "--json"}, flags...)...)
	command.Stdin = text
	result := command.Try(t)
	runs := jsonLines[schemas.Run](t, result.Stdout)
	if len(runs) != 1 {
		t.Fatalf("it ended with %+v", result)
	}
	return runs[0]
}

func TestReviewExample(t *testing.T) {
	t.Parallel()
	const markdown = "# In order to build\n\n```sh\nmake   all  # prior to tests\n\n\nmake test\n```\n\n" +
		"- prior to one\n- two\n\n\tutilize(it)\n\n| a  | prior to |\n\nSay `in order to` or \"prior to\" in Prior To Dawn."
	for name, c := range map[string]struct {
		in, want string // an empty want is the input
		flags    []string
		reworks  int
		open     bool // notes are left
	}{
		"plain already": {in: "Nothing to do."},
		"wordy": {
			in:   "In order to rest, we utilize chairs (on a daily basis).",
			want: "To rest, we use chairs (every day).", reworks: 1,
		},
		"wordy, then long, then still long": {
			in:    "We met prior to noon, and we ate a lunch; it was very good, but it cost too much.",
			want:  "We met before noon. And we ate a lunch. It was very good. But it cost\ntoo much.",
			flags: []string{"--set", "maxWords=6"}, reworks: 3,
		},
		"no safe place to split": {
			in: "If it rains all day, and we stay indoors, we buy tea, jam, and a loaf.",
			want: "If it rains all day, and we stay indoors, we buy tea, jam, and a loaf.\n\nLeft for the author:\n" +
				"Split the sentence of 16 words that starts 'If it rains all day, and'.",
			flags: []string{"--set", "maxWords=10"}, reworks: 1, open: true,
		},
		"saved on Windows": {
			in:   "\ufeff\r\nThis  first line was wrapped by some editor, just prior\r\nto its end. \r\n \r\n\r\nYours,\r\nthe\tauthor\r\n\r\n",
			want: "This first line was wrapped by some editor, just before its end.\n\nYours,\nthe author", reworks: 1,
		},
		"pasted from a page":     {in: "Call\u00a0prior\u00a0to noon.", want: "Call before noon.", reworks: 1},
		"carriage returns alone": {in: "One.\r\rTwo.\r", want: "One.\n\nTwo."},
		"markdown":               {in: markdown + "\n\nPrior to that, no.", want: markdown + "\n\nBefore that, no.", reworks: 1},
		"what looks like code": {
			in:   `Prior to C:\new\\ "draft":"x" %s {{ input }} $(id) <a&b> \u0022 \`,
			want: `Before C:\new\\ "draft":"x" %s {{ input }} $(id) <a&b> \u0022 \`, reworks: 1,
		},
		"wrapped by characters": {
			in:   strings.Repeat("Привет, мир. ", 6),
			want: strings.Repeat("Привет, мир. ", 5) + "Привет,\nмир.",
		},
		"no spaces": {in: strings.Repeat("今日は晴れです。", 30) + "🙂"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, state := c.want, "approved"
			if want == "" {
				want = c.in
			}
			if c.open {
				state = "unresolved"
			}
			run := review(t, c.in, c.flags...)
			if run.Status != schemas.StatusCompleted || run.State != state || *run.Output != want {
				t.Fatalf("want %q in %s, got %s", want, state, schemas.JSON(run))
			}
			if reworks := slices.DeleteFunc(run.Path, func(s string) bool { return s != "rework" }); len(reworks) != c.reworks {
				t.Errorf("it took %d reworks, want %d", len(reworks), c.reworks)
			}
		})
	}
}

func TestReviewExampleSaysWhenThereIsNoText(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "\ufeff \t\r\n\u00a0"} {
		if run := review(t, text); run.Status != schemas.StatusFailed || run.Error.Message != "There is no text to review" {
			t.Errorf("%q gave %s", text, schemas.JSON(run))
		}
	}
}

func TestReviewExampleTakesMoreThanAMessageHolds(t *testing.T) {
	t.Parallel()
	const paragraphs = 30_000
	run := review(t, strings.Repeat("Sweep the stage prior to every performance.\n\n", paragraphs))
	want := strings.TrimSpace(strings.Repeat("Sweep the stage before every performance.\n\n", paragraphs))
	if run.Output == nil || *run.Output != want {
		t.Errorf("got %s", codec.Cut(schemas.JSON(run), 500))
	}
}
