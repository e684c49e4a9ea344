//go:build unix

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stagebell/stagebell/internal/natstest"
)

// Python is the python3 beside the pytest that is on the PATH, with these arguments. By its Env, python3 and stagebell
// are the same for its children, and the package stagebell is one that was installed from a wheel of sdk/python.
func Python(t testing.TB, args ...string) Command {
	t.Helper()
	pytest, err := filepath.EvalSymlinks(natstest.Program(t, "pytest"))
	if err != nil {
		t.Fatal(err)
	}
	python := filepath.Join(filepath.Dir(pytest), "python3")
	wheel.Do(func() { wheel.site, wheel.lacks, wheel.err = installWheel(python, Root(t)) })
	if wheel.lacks {
		natstest.Missing(t, python+" needs version 3.11, httpx, pydantic, pip and setuptools 70.1")
	} else if wheel.err != nil {
		t.Fatal(wheel.err)
	}
	path := filepath.Dir(Built(t, "stagebell")) + ":" + filepath.Dir(python) + ":" + os.Getenv("PATH")
	return Command{Path: python, Args: args, Env: []string{"PATH=" + path, "PYTHONPATH=" + wheel.site, "PYTHONDONTWRITEBYTECODE=1"}}
}

var wheel struct {
	sync.Once
	site  string
	lacks bool
	err   error
}

func installWheel(python, root string) (site string, lacks bool, err error) {
	if exec.Command(python, "-c", "import httpx, pydantic, setuptools.command.bdist_wheel, tomllib").Run() != nil {
		return "", true, nil
	}
	// A build leaves files among its sources. To copy them also has go test notice a change.
	source, wheels, site := filepath.Join(binaries, "python"), filepath.Join(binaries, "wheels"), filepath.Join(binaries, "site")
	if err := os.CopyFS(source, os.DirFS(filepath.Join(root, "sdk", "python"))); err != nil {
		return "", false, err
	}
	for _, args := range [][]string{
		{"wheel", "--no-build-isolation", "--wheel-dir", wheels, source},
		{"install", "--find-links", wheels, "--target", site, "stagebell"},
	} {
		args = append(append([]string{"-m", "pip"}, args...), "--no-index", "--no-deps", "--no-cache-dir")
		if out, err := exec.Command(python, args...).CombinedOutput(); err != nil {
			return "", false, fmt.Errorf("%q: %w\n%s", args, err, out)
		}
	}
	return site, false, nil
}
