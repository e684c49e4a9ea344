package terminal_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

func TestConcurrentCallsKeepTheirOwnLines(t *testing.T) {
	t.Setenv("TERM", "dumb")
	out, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	s := terminal.NewScreen(nil, out)
	say := func(run, text string) { s.Hear(schemas.Token{Run: run, Call: "1", Agent: "poet", Text: text}) }
	s.See(schemas.Event{Type: schemas.EventDelegate, Run: "a", Call: "1", State: "poet", Agent: "poet"})
	say("a", "Roses ")
	say("b", "\x1b[2J\rViolets ")
	say("a", "are red\n✓ and")
	say("b", "are blue\n"+strings.Repeat("é", 40)+" "+strings.Repeat("word ", 10)+"end")
	s.See(schemas.Event{Type: schemas.EventWritten, Run: "a", Call: "1"})
	s.Close()
	want := `  poet │ Roses are red
  poet (2) │ \u001b[2J\u000dViolets are blue
  poet (2) │ ` + strings.Repeat("é", 31) + `
  poet (2) │ ` + strings.Repeat("é", 9) + strings.Repeat(" word", 9) + `
  poet │ ✓ and
✓     0ms  poet
  poet (2) │ word end
`
	if got, _ := os.ReadFile(out.Name()); string(got) != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAResetDropsWhatIsUnfinishedAndMarksWhatHasBeenPrinted(t *testing.T) {
	t.Setenv("TERM", "dumb")
	out, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	s := terminal.NewScreen(nil, out)
	for _, token := range []schemas.Token{
		{Text: "50 euros"}, {Reset: new("")}, {Text: "60\neuros"}, {Reset: new("120 ")}, {Reset: new("120 euros")}, {Tool: "pay", Phase: schemas.ToolBegan},
	} {
		token.Run, token.Call, token.Agent = "a", "1", "clerk"
		s.Hear(token)
	}
	s.Close()
	want := `  clerk │ 60
  clerk │ euros
  clerk ↻ the above is withdrawn
  clerk │ 120 euros
  clerk · tool pay began
`
	if got, _ := os.ReadFile(out.Name()); string(got) != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
