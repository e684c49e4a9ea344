// Package command serves agents of type command: each call runs a program or, with format jsonl, is a line to one that keeps running.
package command

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/internal/process"
)

// New returns the handler of a command agent. The program is looked for at each call, since an
// earlier stage may be what builds it.
func New(entry schemas.Agent) (stageworker.Handler, error) {
	if len(entry.Command) == 0 || entry.Command[0] == "" {
		return nil, fmt.Errorf("agent %s has no command: give it [program, args…]", entry.ID)
	}
	dir, err := filepath.Abs(entry.Dir)
	if err != nil {
		return nil, fmt.Errorf("agent %s: %w", entry.ID, err)
	}
	var settings setting.Reader
	env := settings.Env(entry.Env)
	if err := settings.Err(); err != nil {
		return nil, setting.Faults("agent "+entry.ID, err)
	}
	a := agent{args: entry.Command, dir: dir, env: env, secrets: settings.Secrets}
	switch entry.Format {
	case "", "text":
		return a.text, nil
	case "json":
		return a.json, nil
	case "jsonl":
		return (&server{agent: a}).handle, nil
	}
	return nil, fmt.Errorf("agent %s has the format %q: use text, json or jsonl", entry.ID, entry.Format)
}

type agent struct {
	args    []string
	dir     string
	env     []string
	secrets secret.Set
}

func (a agent) run(ctx context.Context, call *stageworker.Call, stdin io.Reader, stdout io.Writer) error {
	env := slices.Concat(a.env, process.CallEnv(call.Run, call.State, call.Attempt, call.Key))
	return process.Program{Args: a.args, Dir: a.dir, Stdin: stdin, Stdout: stdout, Secrets: a.secrets, Env: env}.Run(ctx)
}

func (a agent) text(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
	stdout := call.OutputWriter()
	if !call.Binary {
		stdout = &chomp{to: stdout}
	}
	return stageworker.Result{}, a.run(ctx, call, call.InputReader(), stdout)
}

// chomp passes on all but one final newline.
type chomp struct {
	to   io.Writer
	owed bool // a newline, if more comes
}

func (c *chomp) Write(data []byte) (int, error) {
	n := len(data)
	if n == 0 {
		return 0, nil
	}
	if c.owed {
		if _, err := c.to.Write([]byte{'\n'}); err != nil {
			return 0, err
		}
	}
	c.owed = data[n-1] == '\n'
	if c.owed {
		data = data[:n-1]
	}
	if _, err := c.to.Write(data); err != nil {
		return 0, err
	}
	return n, nil
}
