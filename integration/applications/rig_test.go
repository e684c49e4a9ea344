//go:build unix

package applications

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// example is the path of a file or folder in examples.
func example(t *testing.T, path string) string {
	t.Helper()
	return filepath.Join(rig.Root(t), "examples", path)
}

// demo is an application's one command, with the stagebell of this checkout.
func demo(t *testing.T, application string) rig.Command {
	t.Helper()
	path := filepath.Dir(rig.Built(t, "stagebell")) + string(os.PathListSeparator) + os.Getenv("PATH")
	return rig.Command{Path: natstest.Program(t, "sh"), Args: []string{example(t, application+"/demo.sh")}, Env: []string{"PATH=" + path}}
}

// checkDemo runs a demo that ends by itself. It must print each line of the text blocks in the application's README.
func checkDemo(t *testing.T, application string) {
	t.Helper()
	output := demo(t, application).Output(t)
	blocks := regexp.MustCompile("(?s)```text\n(.*?)```").FindAllStringSubmatch(rig.Read(t, example(t, application+"/README.md")), -1)
	if blocks == nil {
		t.Fatal("the README shows no output")
	}
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			pattern := strings.NewReplacer(`\.\.\.`, `.*`, " ", " +").Replace(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")))
			if !regexp.MustCompile(pattern).MatchString(output) {
				t.Errorf("the README shows %q, and the demo prints\n%s", line, output)
			}
		}
	}
}

// scriptedModel starts a script that calls scripted_model.serve, on a port that it keeps through restarts.
func scriptedModel(t *testing.T, script string, env ...string) (model *rig.Process, baseURL string) {
	t.Helper()
	address := rig.Address(t)
	_, port, _ := strings.Cut(address, ":")
	command := rig.Command{
		Path: natstest.Program(t, "python3"), Args: []string{"-B", script, port},
		Env: append(env, "PYTHONPATH="+example(t, "standin")),
	}
	return command.Start(t, "the model").Expect("ready"), "http://" + address + "/v1"
}

// crash is kill -9 of all the processes. Only then are they started again.
func crash(processes ...*rig.Process) {
	for _, p := range processes {
		p.Kill()
	}
	for _, p := range processes {
		p.Restart()
	}
}

// checkSize holds an application to under 150 lines of definitions and 100 of code, comments and empty lines
// included. Besides its tests and README, only the files and folders that are named as exempt do not count.
func checkSize(t *testing.T, application string, exempt ...string) {
	t.Helper()
	dir := example(t, application)
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	var yaml, code int
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains(exempt, name) || name == "README.md" || strings.HasSuffix(name, ".test.yaml") || name[0] == '.' || name == "__pycache__" {
			continue
		}
		lines := strings.Count(rig.Read(t, filepath.Join(dir, name)), "\n")
		if filepath.Ext(name) == ".yaml" {
			yaml += lines
		} else {
			code += lines
		}
	}
	if yaml == 0 || yaml >= 150 || code >= 100 {
		t.Errorf("%s has %d lines of YAML and %d of code", application, yaml, code)
	}
}
