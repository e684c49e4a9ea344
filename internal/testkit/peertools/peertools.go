// Package peertools gives tests the independent programs that package.json pins, and a real model server.
//
// `make peertools` installs the first outside the checkout. They are looked for in the folder that
// STAGEBELL_PEERTOOLS names, then where that command puts them, then on the PATH.
package peertools

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stagebell/stagebell/internal/natstest"
)

// MCPServer returns the command of the MCP reference server. It speaks over standard input and output:
// its HTTP modes listen on every interface.
func MCPServer(t testing.TB) []string {
	t.Helper()
	return []string{program(t, "mcp-server-everything"), "stdio"}
}

// Dir returns the folder that holds node_modules, for a script that imports these packages.
func Dir(t testing.TB, packages ...string) string {
	t.Helper()
	natstest.Program(t, "node")
	for _, name := range append(packages, ".") {
		if _, err := os.Stat(filepath.Join(home, "node_modules", name)); err != nil {
			natstest.Missing(t, filepath.Join("node_modules", name)+" is not installed: run make peertools")
		}
	}
	return home
}

// home is read before any test can change the environment.
var home = func() string {
	user, _ := os.UserHomeDir()
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(user, ".cache"))
	return cmp.Or(os.Getenv("STAGEBELL_PEERTOOLS"), filepath.Join(cache, "stagebell-peertools"))
}()

func program(t testing.TB, name string) string {
	t.Helper()
	natstest.Program(t, "node")
	for _, place := range []string{filepath.Join(home, "node_modules", ".bin", name), name} {
		if path, err := exec.LookPath(place); err == nil {
			return path
		}
	}
	natstest.Missing(t, name+" is not installed: run make peertools")
	return ""
}

// MCPConformance returns the command of the MCP conformance suite, which needs Node 22.
func MCPConformance(t testing.TB) string {
	t.Helper()
	if exec.Command(natstest.Program(t, "node"), "-e", "process.exit(fs.globSync ? 0 : 1)").Run() != nil {
		natstest.Missing(t, "the node on the PATH is older than 22")
	}
	return program(t, "conformance")
}
