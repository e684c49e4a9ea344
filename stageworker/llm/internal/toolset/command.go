package toolset

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/internal/process"
	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

const maxOutputBytes = 16 << 20

func command(entry schemas.Tool, dir string, env []string, secrets secret.Set) tool.Tool {
	t := tool.Tool{Name: entry.Name, Description: entry.Description, Parameters: entry.Parameters}
	if len(t.Parameters) == 0 {
		t.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	t.Run = func(ctx context.Context, call tool.Call) (string, error) {
		var stdin bytes.Buffer
		if err := json.Compact(&stdin, call.Arguments); err != nil {
			return "", fmt.Errorf("the arguments: %w", err)
		}
		stdin.WriteByte('\n')
		var stdout output
		env := slices.Concat(env, process.CallEnv(call.Run, call.State, call.Attempt, call.Key))
		err := process.Program{Args: entry.Command, Dir: dir, Stdin: &stdin, Stdout: &stdout, Secrets: secrets, Env: env}.Run(ctx)
		if err != nil {
			return "", err
		}
		if media.KindOf(stdout) != "" && !utf8.Valid(stdout) {
			line, _ := media.Attach(ctx, model.File{Name: "its output", Data: stdout}) // the line says why not
			return line, nil
		}
		if !utf8.Valid(stdout) {
			return "", fmt.Errorf("%s succeeded, but its output cannot be given: %w", entry.Command[0], codec.ErrNotText)
		}
		return strings.TrimSuffix(string(stdout), "\n"), nil
	}
	return t
}

type output []byte

func (o *output) Write(data []byte) (int, error) {
	if len(*o)+len(data) > maxOutputBytes {
		return 0, fmt.Errorf("the program was stopped, since it printed more than %d MiB", maxOutputBytes>>20)
	}
	*o = append(*o, data...)
	return len(data), nil
}
