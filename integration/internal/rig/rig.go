//go:build unix

// Package rig runs meshes as real processes on loopback, for tests that kill, freeze and restart them.
//
// Whatever a test starts is killed when the test ends, and its log is shown if the test has failed.
// A package that uses the rig calls [Main] from its TestMain.
package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is far more than any should take, so that a busy machine fails no test.
const Patience = 90 * time.Second

const (
	stagebellPackage = "github.com/stagebell/stagebell/cmd/stagebell"
	serverPackage    = "github.com/nats-io/nats-server/v2" // a tool in go.mod
)

var binaries string

// Main runs a package's tests, and then removes the programs that were built for them.
func Main(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "stagebell-rig-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// Built returns the path of "stagebell" or "nats-server". The first call builds both.
func Built(t testing.TB, program string) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binaries, program)
}

var build = sync.OnceValue(func() error {
	if err := openSources(stagebellPackage); err != nil {
		return err
	}
	_, err := goCommand("build", "-buildvcs=false", "-o", binaries, stagebellPackage, serverPackage)
	return err
})

// openSources comes before every build: go test repeats a cached result unless something that the test
// itself opened has changed.
func openSources(pkg string) error {
	if binaries == "" {
		return errors.New("TestMain must call rig.Main")
	}
	dirs, err := goCommand("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", pkg)
	if err != nil {
		return err
	}
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return nil
}

// Root returns the folder of the module.
func Root(t testing.TB) string {
	t.Helper()
	file, err := moduleFile()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(file)
}

var moduleFile = sync.OnceValues(func() (string, error) { return goCommand("env", "GOMOD") })

// Go runs the go command, and returns what it prints.
func Go(t testing.TB, args ...string) string {
	t.Helper()
	out, err := goCommand(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func goCommand(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// Address returns a loopback HOST:PORT that stays free for the test, also while its process is down.
// The port is below those that the kernel gives to connections, and holding its UDP twin keeps other
// tests, in any process, from choosing it.
func Address(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 20_000+rand.IntN(10_000))
		twin, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { twin.Close() })
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

// Await returns once a condition holds, such as one on a file that another process writes.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", Patience, what)
		}
	}
}

// Read returns a file's content.
func Read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Write makes a file, and returns its path.
func Write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
