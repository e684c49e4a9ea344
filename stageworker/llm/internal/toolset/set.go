// Package toolset makes the tools that an agent's entry lists: commands, MCP servers, web.fetch, Go functions
// and other agents.
package toolset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/stagebell/stagebell/internal/approval"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset/fetch"
	"github.com/stagebell/stagebell/stageworker/llm/internal/toolset/mcpclient"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

const webFetch = "web.fetch"

// Set is the tools of one agent. It is safe for concurrent use.
type Set struct{ sources []source }

// source is what one entry gives: a tool, a server's tools, or a call on the mesh.
type source struct {
	entry  schemas.Tool
	gate   *approval.Gate
	tool   tool.Tool
	server *mcpclient.Client
}

// Open checks entries, reports all that is wrong with them, and starts nothing. Programs run in dir.
// An entry of type function names web.fetch or one of functions; those that no entry names are not offered.
func Open(entries []schemas.Tool, dir string, functions []tool.Tool) (*Set, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	var faults []error
	registered := map[string]tool.Tool{}
	for _, f := range functions {
		if _, taken := registered[f.Name]; taken {
			faults = append(faults, fmt.Errorf("the function %s is registered twice", f.Name))
		}
		registered[f.Name] = f
	}
	s := &Set{}
	for i, entry := range entries {
		from, err := open(entry, dir, registered)
		if err = cmp.Or(err, clash(entries[:i], entry)); err != nil {
			faults = append(faults, setting.Faults("tool "+entry.Name, err))
		}
		s.sources = append(s.sources, from)
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return s, nil
}

func open(entry schemas.Tool, dir string, functions map[string]tool.Tool) (from source, err error) {
	from.entry = entry
	if from.gate, err = approval.New(entry.NeedsApproval); err != nil {
		return from, err
	}
	var settings setting.Reader
	address, headers, env := settings.Secret("url", entry.URL), settings.Headers(entry.Headers), settings.Env(entry.Env)
	hasCommand := len(entry.Command) > 0 && entry.Command[0] != ""
	switch {
	case settings.Err() != nil:
		err = settings.Err()
	case codec.Blank(entry.Name):
		err = errors.New("it has no name")
	case entry.Type == spec.ToolAgent:
		err = naming.CheckCallee("agent name", entry.Agent)
	case entry.Type == "function":
		if from.tool, err = function(entry, functions); err == nil {
			err = checkHidden(entry.With, from.tool.Parameters)
		}
	case entry.Type == "command" && hasCommand:
		from.tool = command(entry, dir, env, settings.Secrets)
	case entry.Type == "command":
		err = errors.New("it has no command: give it [program, args…]")
	case entry.Type != "mcp":
		err = fmt.Errorf("its type is %q: use function, command, mcp or agent", entry.Type)
	case hasCommand == (entry.URL != ""):
		err = errors.New("an MCP server has either a command or a url")
	case hasCommand:
		from.server = mcpclient.Stdio(entry.Command, dir, env, settings.Secrets)
	case len(entry.Env) > 0:
		err = errors.New("env is for a server that has a command: remove it")
	default:
		from.server, err = mcpclient.HTTP(address, headers, settings.Secrets)
	}
	return from, err
}

// clash refuses names that could ever give two tools one name, whatever the servers turn out to offer.
func clash(earlier []schemas.Tool, entry schemas.Tool) error {
	covers := func(server, other schemas.Tool) bool {
		if other.Type == "mcp" {
			other.Name += spec.ToolSeparator
		}
		return server.Type == "mcp" && strings.HasPrefix(other.Name, server.Name+spec.ToolSeparator)
	}
	for _, other := range earlier {
		if other.Name == entry.Name {
			return errors.New("its name is taken")
		}
		if covers(entry, other) || covers(other, entry) {
			return fmt.Errorf("its name could clash with %s, since an MCP server's tools are named SERVER%sTOOL: rename one", other.Name, spec.ToolSeparator)
		}
	}
	return nil
}

func function(entry schemas.Tool, functions map[string]tool.Tool) (tool.Tool, error) {
	t, registered := functions[entry.Function]
	switch {
	case !registered && entry.Function == webFetch:
		fetcher, err := fetch.New(entry.Allow)
		if err != nil {
			return tool.Tool{}, err
		}
		t = fetchTool(fetcher)
	case !registered:
		known := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq([]string{webFetch}, maps.Keys(functions)))))
		return tool.Tool{}, fmt.Errorf("the function %q is unknown: this worker has %s; others are registered in Go", entry.Function, strings.Join(known, ", "))
	case len(entry.Allow) > 0:
		return tool.Tool{}, fmt.Errorf("allow is only for the built-in %s: remove it", webFetch)
	case t.Err != nil:
		return tool.Tool{}, fmt.Errorf("function %s: %w", t.Name, t.Err)
	case t.Run == nil:
		return tool.Tool{}, fmt.Errorf("function %s has no Run", t.Name)
	}
	t.Name, t.Description = entry.Name, cmp.Or(entry.Description, t.Description)
	return t, nil
}

func fetchTool(fetcher *fetch.Fetcher) tool.Tool {
	type arguments struct {
		URL string `json:"url" jsonschema:"An http or https URL."`
	}
	t := tool.Func(webFetch, "Fetch a web page and return its text, as Markdown if it is HTML.",
		func(ctx context.Context, in arguments) (string, error) { return fetcher.Fetch(ctx, in.URL) })
	t.ReadOnly = true
	return t
}

// Close ends the MCP servers' programs and sessions, and returns once they are gone.
func (s *Set) Close() error {
	var closing sync.WaitGroup
	for _, from := range s.sources {
		if from.server != nil {
			closing.Go(from.server.Close)
		}
	}
	closing.Wait()
	return nil
}
