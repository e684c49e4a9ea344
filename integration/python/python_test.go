//go:build unix

// Package python runs the tests of sdk/python, on the package as its wheel installs it.
package python

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestPytest(t *testing.T) {
	python := rig.Python(t)
	pytest := exec.CommandContext(t.Context(), python.Path, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", t.TempDir(), "sdk/python")
	pytest.Dir, pytest.Env = rig.Root(t), append(os.Environ(), python.Env...)
	if out, err := pytest.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTheWheelIsTyped(t *testing.T) {
	const script = "import importlib.resources as r; print((r.files('stagebell') / 'py.typed').is_file())"
	if got := rig.Python(t, "-c", script).Output(t); got != "True\n" {
		t.Errorf("py.typed is there: %s", got)
	}
}
