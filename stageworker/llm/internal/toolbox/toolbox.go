// Package toolbox stands between a model and its tools: their names, their arguments and their results.
package toolbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/stageworker/llm/internal/schema"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// Box holds tools under names that every provider accepts.
type Box struct {
	// Offered is the tools as the model is told of them.
	Offered []model.Tool
	byName  map[string]*tool.Tool
}

const maxName = 64

var unsafeInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// New refuses two tools of one name. A name that providers accept is kept.
func New(tools []tool.Tool) (*Box, error) {
	b, taken := &Box{byName: make(map[string]*tool.Tool, len(tools))}, map[string]bool{}
	for _, t := range tools {
		if taken[t.Name] {
			return nil, fmt.Errorf("two tools are named %q: rename one", t.Name)
		}
		taken[t.Name] = true
	}
	for i, t := range tools {
		name := unsafeInName.ReplaceAllString(t.Name, "_")
		if name == "" || len(name) > maxName || name != t.Name && taken[name] {
			sum := sha256.Sum256([]byte(t.Name))
			name = fmt.Sprintf("%.*s_%x", maxName-13, name, sum[:6])
		}
		parameters := t.Parameters
		if len(parameters) == 0 {
			parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		taken[name], b.byName[name] = true, &tools[i]
		b.Offered = append(b.Offered, model.Tool{Name: name, Description: t.Description, Parameters: parameters})
	}
	return b, nil
}

// Find returns the tool that a call names, and its arguments. The error is for the model.
func (b *Box) Find(call model.Call) (*tool.Tool, map[string]any, error) {
	t := b.byName[call.Name]
	if t == nil {
		names := make([]string, len(b.Offered))
		for i, offered := range b.Offered {
			names[i] = offered.Name
		}
		return nil, nil, fmt.Errorf("there is no tool %q; the tools are: %s", codec.Cut(call.Name, 80), cmp.Or(strings.Join(names, ", "), "none"))
	}
	v, err := codec.ParseJSON([]byte(call.Arguments))
	if err != nil {
		return nil, nil, fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	arguments, isObject := v.(map[string]any)
	if !isObject {
		return nil, nil, errors.New("the arguments must be a JSON object")
	}
	return t, arguments, nil
}

// Validate checks arguments against a tool's parameters. The error is for the model.
func Validate(t *tool.Tool, arguments map[string]any) error {
	// An MCP server may use what Go cannot compile, such as a pattern that looks ahead. It is then the judge.
	parameters, _ := schema.Compile(t.Parameters)
	if err := parameters.Validate(arguments); err != nil {
		return fmt.Errorf("the arguments do not fit the tool's parameters: %w", err)
	}
	return nil
}

// Run calls a tool, and turns a panic into an error. If the tool's program is stopped with the worker, ctx ends.
func Run(ctx context.Context, t *tool.Tool, call tool.Call) (text string, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the tool crashed: %v", value)
		}
	}()
	text, err = t.Run(ctx, call)
	host.Excuse(ctx, err)
	return text, err
}

// Taken in this order, a \u escape that reaches the last branch is half of a character.
var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\[^u]|\\ud[89a-f][0-9a-f]{2}`)

// Clean makes a result text that no provider refuses: valid UTF-8 and, in JSON, whole characters.
func Clean(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.Contains(text, `\u`) || !json.Valid([]byte(text)) {
		return text
	}
	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		if len(escape) == len(`\ud800`) {
			return `\ufffd`
		}
		return escape
	})
}

// Cap keeps the whole characters in the first bytes of a text, and says if that is not all.
func Cap(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return fmt.Sprintf("%s\n[cut: the whole result has %d bytes]", codec.Cut(text, bytes), len(text))
}
