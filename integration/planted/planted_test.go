package planted

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var planted = flag.Bool("planted", false, "plant each bug, which takes minutes")

// A judge is a package's tests, and how they report a failure that they have found, with its seed if it has one.
type judge struct {
	pkg, run string
	verdict  *regexp.Regexp
}

var (
	simulator   = judge{"./integration/sim", "^TestSchedules$", regexp.MustCompile(`\d+ of \d+ schedules failed.* -seed (\d+)\n.*`)}
	conformance = judge{"./internal/testkit/conformance", ".", regexp.MustCompile(`--- FAIL: TestStaleWriteIsRefused/memory.*\n.*`)}
)

var bugs = []struct {
	name, file, sound, broken string
	judge
}{
	{
		"a commit skips its comparison", "internal/store/commit.go",
		"Data: record, Compare: true,", "Data: record,", simulator,
	},
	{
		"a deposed leader goes on dispatching", "coordinator/internal/runs/step.go",
		"if !p.Term.Seated() {", "if false {", simulator,
	},
	{
		"an unknown commit is taken for failed", "internal/store/log.go",
		"if c.unsure {\n\t\tnext,", "if false {\n\t\tnext,", simulator,
	},
	{
		"the inbox is trimmed too early", "coordinator/internal/inbox/inbox.go",
		"through = min(through, seq-1)", "through = min(through, seq)", simulator,
	},
	{
		"a gap in the watch is passed over", "internal/store/watch.go",
		"catchUp(m.Seq - 1)", "next = m.Seq", simulator,
	},
	{
		"an outbox entry is lost", "coordinator/internal/watch/watch.go",
		"min(seq, w.Outbox.Oldest()-1,", "min(seq,", simulator,
	},
	{
		"a write has no fence after a trim", "internal/store/log.go",
		"w.Fenced, w.After = len(round) == 0 || len(c.writes) > 1 || w.Last == 0,", "w.Fenced, w.After = len(c.writes) > 1,", simulator,
	},
	{
		"the memory form accepts a stale write", "internal/testkit/inmemory/log.go",
		"w.Subject}).Seq != w.Last:", "w.Subject}).Seq < w.Last:", conformance,
	},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	t.Chdir("../..")
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			source, err := os.ReadFile(bug.file)
			if n := strings.Count(string(source), bug.sound); err != nil || n != 1 {
				t.Fatalf("the bug no longer applies: %s has %q %d times (%v)", bug.file, bug.sound, n, err)
			}
			if !*planted {
				return // it applies, and make planted does the rest
			}
			broken := write(t, "broken.go", []byte(strings.Replace(string(source), bug.sound, bug.broken, 1)))
			overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {bug.file: broken}}) // texts cannot fail
			out, _ := exec.Command("go", "test", "-overlay", write(t, "overlay.json", overlay), "-vet", "off", "-run", bug.run, bug.pkg).CombinedOutput()
			verdict := bug.verdict.FindSubmatch(out)
			if verdict == nil {
				t.Fatalf("it was not caught:\n%s", out[max(len(out)-4000, 0):])
			}
			t.Logf("%s", verdict[0])
			if len(verdict) > 1 {
				if out, err := exec.Command("go", "test", bug.pkg, "-seed", string(verdict[1])).CombinedOutput(); err != nil {
					t.Errorf("that schedule fails without the bug too:\n%s", out[max(len(out)-4000, 0):])
				}
			}
		})
	}
}

func write(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
