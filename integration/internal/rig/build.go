//go:build unix

package rig

import (
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Build returns the path of a main package's program, which is built once for all tests.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	return buildOnce(t, pkg, false)
}

type variant struct {
	pkg    string
	skewed bool
}

var builds sync.Map // of variant to func() (string, error)

func buildOnce(t testing.TB, pkg string, skewed bool) string {
	t.Helper()
	once, _ := builds.LoadOrStore(variant{pkg, skewed}, sync.OnceValues(func() (string, error) {
		if err := openSources(pkg); err != nil {
			return "", err
		}
		dir, err := os.MkdirTemp(binaries, "") //nolint:usetesting // the program outlasts the test that asks first
		if err != nil {
			return "", err
		}
		overlay, path := "", filepath.Join(dir, "program")
		if skewed {
			if overlay, err = clockOverlay(dir); err != nil {
				return "", err
			}
		}
		_, err = goCommand("build", "-buildvcs=false", "-overlay="+overlay, "-o", path, pkg)
		return path, err
	}))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Skew restarts a process with a wall clock that is off by whole seconds.
//
// Go reads the clock without the C library, and a time namespace cannot move the wall clock. So the
// program is built again on a patched time package, which takes minutes until the build cache has it.
func (p *Process) Skew(offset time.Duration) *Process {
	p.t.Helper()
	info, err := buildinfo.ReadFile(p.command.Path)
	if err != nil {
		p.t.Fatal(err)
	}
	p.command.Path = buildOnce(p.t, info.Path, true)
	p.command.Env = append(slices.Clip(p.command.Env), "RIG_CLOCK_SKEW="+offset.String())
	return p.Restart()
}

const skewSource = `package time

import "syscall"

var skew = func() int64 {
	text, _ := syscall.Getenv("RIG_CLOCK_SKEW")
	offset, _ := ParseDuration(text)
	return int64(offset / Second)
}()
`

func clockOverlay(dir string) (path string, err error) {
	timeDir, err := goCommand("list", "-f", "{{.Dir}}", "time")
	if err != nil {
		return "", err
	}
	source, err := os.ReadFile(filepath.Join(timeDir, "time.go"))
	if err != nil {
		return "", err
	}
	const reading = "sec, nsec, mono := runtimeNow()\n"
	if strings.Count(string(source), reading) != 1 {
		return "", fmt.Errorf("this Go's time.Now does not have the line %q to patch", reading)
	}
	replace := map[string]string{}
	for name, text := range map[string]string{"time.go": strings.Replace(string(source), reading, reading+"sec += skew\n", 1), "skew.go": skewSource} {
		replace[filepath.Join(timeDir, name)] = filepath.Join(dir, name)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}
