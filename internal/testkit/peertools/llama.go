package peertools

import (
	"cmp"
	_ "embed" // for the script
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/natstest"
)

//go:embed tiny_model.py
var tinyModelScript string

// TinyModel calls Tool for as long as its prompt lacks Until, and then gives Answer. Offered no tools, it answers at
// once. Any other text costs about a token a byte.
type TinyModel struct {
	// Tool must be among those that are offered, or the server aborts.
	Tool string
	// Arguments is JSON. The default is {}.
	Arguments string
	// Answer is two tokens.
	Answer string
	// Until is the marker. The default is any result of a tool.
	Until string
	// Window is in tokens. The default is 4,096.
	Window int
}

// Llama makes the model, serves it with llama.cpp's server until the test ends, and returns its address,
// http://127.0.0.1:PORT. Under /v1 it speaks Chat Completions, Responses and Messages, one request at a time.
func Llama(t testing.TB, model TinyModel) string {
	t.Helper()
	server, path := natstest.Program(t, "llama-server"), filepath.Join(t.TempDir(), "tiny.gguf")
	write := exec.Command(pythonWithGGUF(t, server), "-", path, "--tool="+model.Tool, "--arguments="+cmp.Or(model.Arguments, "{}"), "--answer="+model.Answer)
	if model.Until != "" {
		write.Args = append(write.Args, "--until="+model.Until)
	}
	write.Stdin = strings.NewReader(tinyModelScript)
	if output, err := write.CombinedOutput(); err != nil {
		t.Fatalf("making the model: %v\n%s", err, output)
	}
	window := strconv.Itoa(cmp.Or(model.Window, 4096))
	return serve(t, server, []string{"--model", path, "--ctx-size", window, "--parallel", "1", "--threads", "1", "--offline", "--no-webui"})
}

// pythonWithGGUF looks first beside the server, where a conda environment has it.
func pythonWithGGUF(t testing.TB, server string) string {
	t.Helper()
	server, _ = filepath.EvalSymlinks(server)
	for _, python := range []string{filepath.Join(filepath.Dir(server), "python3"), "python3"} {
		if exec.Command(python, "-c", "import gguf").Run() == nil {
			return python
		}
	}
	natstest.Missing(t, "no python3 with the package gguf is beside llama-server or on the PATH")
	return ""
}
