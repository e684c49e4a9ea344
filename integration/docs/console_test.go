//go:build unix

package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// exchange is a command of a console block, and what it is shown to print.
type exchange struct{ command, output string }

func (p page) exchanges() (all []exchange) {
	for _, text := range p.code("console") {
		for _, part := range strings.Split("\n"+text, "\n$ ")[1:] {
			command, output, _ := strings.Cut(part, "\n")
			all = append(all, exchange{command, strings.TrimSuffix(output, "\n")})
		}
	}
	return all
}

func (e exchange) shows(stdout string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(e.output), `\.\.\.`, `.*`)
	return regexp.MustCompile(`(?s)^` + pattern + `\n?$`).MatchString(stdout)
}

// console is a reader's terminal, but with ports and a state folder of its own.
type console struct {
	dir, address, http, state string
	env                       []string // goes over the rest
}

func (c console) shell(t *testing.T, line string) rig.Command {
	line = strings.NewReplacer("localhost:4280", c.http, "127.0.0.1:4280", c.http).Replace(line)
	return rig.Command{Path: "sh", Args: []string{"-c", `cd "$0" || exit; ` + line, c.dir}, Env: append([]string{
		"PATH=" + filepath.Dir(rig.Built(t, "stagebell")) + ":" + os.Getenv("PATH"),
		"NATS_URL=nats://" + c.address, "XDG_STATE_HOME=" + c.state, "STAGEBELL_URL=http://" + c.http,
	}, c.env...)}
}

func (c console) play(t *testing.T, e exchange) {
	if line, background := strings.CutSuffix(e.command, " &"); background {
		if strings.HasPrefix(line, "stagebell serve") {
			line += " --listen " + c.address + " --http " + c.http
		}
		c.shell(t, "exec "+line).Start(t, line).Expect(rig.Ready)
		return
	}
	if name, cat := strings.CutPrefix(e.command, "cat "); cat {
		if _, err := os.Stat(filepath.Join(c.dir, name)); err != nil {
			rig.Write(t, c.dir, name, e.output+"\n")
			return
		}
	}
	// A reader is slower than a run. The test has to look again until the run has come as far.
	looks := strings.HasPrefix(e.command, "stagebell show")
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(100 * time.Millisecond) {
		got := c.shell(t, e.command).Output(t)
		if e.shows(got) {
			return
		}
		if !looks || time.Now().After(deadline) {
			t.Fatalf("$ %s\nprints\n%s\nand the page shows\n%s", e.command, got, e.output)
		}
	}
}

func TestConsoleBlocksPrintWhatTheyShow(t *testing.T) {
	t.Parallel()
	eachPageWith(t, "console", func(t *testing.T, p page) {
		c := console{dir: p.folder(t), address: rig.Address(t), http: rig.Address(t), state: t.TempDir()}
		if strings.Contains(strings.Join(p.code("console"), ""), "import stagebell") {
			c.env = rig.Python(t).Env
		}
		for _, e := range p.exchanges() {
			c.play(t, e)
		}
	})
}
