package toolset

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/approval"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset/mcpclient"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// Tools returns the tools in the order of their entries. It starts or connects to MCP servers that
// are not running; their tools are named ENTRY__TOOL, and go on working after a server is restarted.
// The text of a tool's error has no secret of the environment in it, and no hidden text.
func (s *Set) Tools(ctx context.Context, terms map[string]Terms) ([]Tool, error) {
	lists := make([][]Tool, len(s.sources))
	var group errgroup.Group
	for i, from := range s.sources {
		group.Go(func() (err error) {
			if lists[i], err = from.tools(ctx, terms[from.entry.Name]); err != nil {
				err = fmt.Errorf("tool %s: %w", from.entry.Name, err)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, secret.Environment().Error(err)
	}
	return slices.Concat(lists...), nil
}

// tools holds an entry's tools to its own terms and to the run's, which are those of the revision that it began with.
func (from source) tools(ctx context.Context, terms Terms) (tools []Tool, err error) {
	gates, err := from.gates(terms.NeedsApproval)
	if err != nil {
		return nil, err
	}
	hidden := slices.Sorted(maps.Keys(terms.Hidden))
	switch {
	case from.entry.Type == spec.ToolAgent:
		tools, hidden = []Tool{agentTool(from.entry, terms.ToolTerms)}, slices.Sorted(maps.Keys(from.entry.With))
	case from.server != nil:
		if tools, err = from.served(ctx); err != nil {
			return nil, err
		}
	default:
		tools = []Tool{{Tool: from.tool}}
	}
	for name := range from.entry.With {
		if !slices.Contains(hidden, name) {
			return nil, stageworker.Final(fmt.Errorf("its with has %q, which the run's revision lacks: apply the entry, and migrate the run", name))
		}
	}
	for i := range tools {
		t := &tools[i]
		t.own, t.gates, t.hidden = cmp.Or(t.own, t.Name), gates, hidden
		if from.server != nil {
			t.hidden = taken(t.Parameters, hidden)
		}
		if len(t.hidden) > 0 {
			t.Parameters = without(t.Parameters, t.hidden)
		}
		if t.Run != nil {
			t.Run = completing(t.Run, t.hidden, terms.Hidden)
		}
	}
	return tools, nil
}

func (from source) gates(ofRun string) (gates []*approval.Gate, err error) {
	if from.gate != nil {
		gates = append(gates, from.gate)
	}
	if ofRun == "" || ofRun == from.entry.NeedsApproval {
		return gates, nil
	}
	other, err := approval.New(ofRun)
	return append(gates, other), err
}

func (from source) served(ctx context.Context) (tools []Tool, err error) {
	offered, err := from.server.Tools(ctx)
	if err == nil && from.entry.Only != nil {
		offered, err = choose(offered, from.entry.Only)
	}
	if err != nil {
		return nil, err
	}
	var all []json.RawMessage
	for _, t := range offered {
		all = append(all, t.Parameters)
		tools = append(tools, Tool{own: t.Name, Tool: tool.Tool{
			Name: from.entry.Name + spec.ToolSeparator + t.Name, Parameters: t.Parameters, ReadOnly: t.ReadOnly,
			Description: strings.TrimSpace(from.entry.Description + "\n\n" + t.Description),
			Run: func(ctx context.Context, call tool.Call) (string, error) {
				return from.server.Call(ctx, t.Name, call.Arguments, call.Key)
			},
		}})
	}
	return tools, checkHidden(from.entry.With, all...)
}

// choose keeps the tools that an entry's only names.
func choose(offered []mcpclient.Tool, only []string) (chosen []mcpclient.Tool, err error) {
	var names []string
	for _, t := range offered {
		names = append(names, t.Name)
		if slices.Contains(only, t.Name) {
			chosen = append(chosen, t)
		}
	}
	for _, name := range only {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("only names %q, which its server does not have: it has %s", name, codec.Cut(cmp.Or(strings.Join(names, ", "), "no tools"), 2000))
		}
	}
	return chosen, nil
}
