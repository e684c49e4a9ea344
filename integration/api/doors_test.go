//go:build unix

package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

const (
	tools   = "integration/api/testdata/doors.yaml"
	offered = "trip,grant,tour,answer,copy,doomed"
)

// offering has no credentials, and offers the machines of doors.yaml.
func offering(t *testing.T, more ...string) *site {
	t.Helper()
	s := newSite(t)
	s.Mesh = rig.Embedded(t, t.TempDir(), append([]string{tools, desk, "--http", s.address(), "--offer", offered}, more...)...)
	return s
}

// script runs one of testdata, which asserts for itself.
func script(t *testing.T, name string, packages []string, args ...string) {
	t.Helper()
	dir := t.TempDir()
	must(0, os.Symlink(filepath.Join(peertools.Dir(t, packages...), "node_modules"), filepath.Join(dir, "node_modules")))(t)
	path := rig.Write(t, dir, name, rig.Read(t, filepath.Join("testdata", name)))
	rig.Command{Path: natstest.Program(t, "node"), Args: append([]string{path}, args...)}.Output(t)
}

func (s *site) wantRuns(want ...string) {
	s.t.Helper()
	var got []string
	for _, r := range decoded[schemas.Page[schemas.Summary]](s.do("GET /v1/runs?roots", "").want(200)).Items {
		got = append(got, fmt.Sprint(r.Machine, " ", r.Status))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Errorf("the runs are %q, want %q", got, want)
	}
}

// assistant is a client of MCP. Its user accepts each form with the next of replies, and then declines.
type assistant struct {
	*mcp.ClientSession
	t       *testing.T
	replies []map[string]any
	forms   []string
}

func newAssistant(t *testing.T, transport mcp.Transport) (*assistant, error) {
	a := &assistant{t: t}
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if a.forms = append(a.forms, request.Params.Message); len(a.replies) == 0 {
				return &mcp.ElicitResult{Action: "decline"}, nil
			}
			defer func() { a.replies = a.replies[1:] }()
			return &mcp.ElicitResult{Action: "accept", Content: a.replies[0]}, nil
		},
	})
	var err error
	if a.ClientSession, err = client.Connect(t.Context(), transport, nil); err == nil {
		t.Cleanup(func() { a.Close() })
	}
	return a, err
}

// RoundTrip adds the caller's token.
func (c caller) RoundTrip(r *http.Request) (*http.Response, error) {
	if r = r.Clone(r.Context()); c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func (c caller) transport() mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: c.base + "/mcp", HTTPClient: &http.Client{Transport: c}}
}

func (c caller) assistant() (*assistant, error) { return newAssistant(c.t, c.transport()) }

// mcpCommand is stagebell mcp, with a folder for its stores.
func mcpCommand(t *testing.T, state string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), rig.Built(t, "stagebell"), append([]string{"mcp"}, args...)...)
	cmd.Dir, cmd.Stderr, cmd.Env = rig.Root(t), t.Output(), []string{"XDG_STATE_HOME=" + state, "PATH=" + os.Getenv("PATH")}
	return cmd
}

func secret(text string) bool { return strings.Contains(strings.ToLower(text), "-secret") }

// told is a tool's result, or its refusal.
type told struct {
	ID, Output, Note string
	Status           schemas.Status
	Error            *schemas.Error
	Questions        []doors.Question
	refusal          string
}

// try fails the test if the model is told a secret.
func (a *assistant) try(tool, arguments string) (r told) {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return told{refusal: err.Error()}
	}
	if secret(schemas.JSON(result)) {
		a.t.Errorf("%s %s gives away %s", tool, arguments, schemas.JSON(result))
	}
	if text := result.Content[0].(*mcp.TextContent).Text; json.Unmarshal([]byte(text), &r) != nil && result.IsError {
		r.refusal = text
	}
	return r
}

// call checks the run's status, and its output if it has one.
func (a *assistant) call(tool, arguments, want string) told {
	a.t.Helper()
	r := a.try(tool, arguments)
	if got := strings.TrimSpace(fmt.Sprint(r.refusal, r.Status, " ", r.Output)); got != want {
		a.t.Fatalf("%s %.200s: got %.300q, want %.300q", tool, arguments, got, want)
	}
	return r
}

func (a *assistant) tools() (names []string) {
	a.t.Helper()
	for _, tool := range must(a.ListTools(a.t.Context(), nil))(a.t).Tools {
		names = append(names, tool.Name)
	}
	return names
}

// task is the reply to a request of A2A.
type task struct {
	ID, ContextID string
	Status        struct {
		State   string
		Message struct{ Parts []part }
	}
	Artifacts []struct{ Parts []part }
	// code and refusal are those of an error of JSON-RPC. Code is HTTP's status if there is no such reply.
	code    int
	refusal string
}

type part struct {
	Text string
	Raw  []byte
}

// a2a fails the test if the reply has a secret.
func (c caller) a2a(machine, method, params string) task {
	c.t.Helper()
	r := c.do("POST /a2a/"+machine, fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": %s}`, method, params), "A2A-Version", "1.0")
	if secret(r.body) {
		c.t.Errorf("%s %s gives away %s", method, params, r.body)
	}
	if r.status != 200 {
		return task{code: r.status, refusal: r.body}
	}
	reply := decoded[struct {
		Result struct {
			task
			Task *task
		}
		Error struct {
			Code    int
			Message string
		}
	}](r)
	if reply.Result.Task != nil {
		return *reply.Result.Task
	}
	reply.Result.code, reply.Result.refusal = reply.Error.Code, reply.Error.Message
	return reply.Result.task
}

func message(id, taskID, parts string) string {
	return fmt.Sprintf(`{"message": {"messageId": %q, "taskId": %q, "role": "ROLE_USER", "parts": [%s]}}`, id, taskID, parts)
}

// atOnce makes a message one that does not block.
func atOnce(message string) string {
	return `{"configuration": {"returnImmediately": true}, ` + message[1:]
}

// is checks a task's state, and the text of its status or its artifact.
func (k task) is(t *testing.T, want string) task {
	t.Helper()
	parts := k.Status.Message.Parts
	for _, artifact := range k.Artifacts {
		parts = append(parts, artifact.Parts...)
	}
	got := k.refusal + strings.TrimPrefix(k.Status.State, "TASK_STATE_")
	if len(parts) > 0 {
		got += " " + parts[0].Text + string(parts[0].Raw)
	}
	if got != want {
		t.Fatalf("the task is %.300q, want %.300q", got, want)
	}
	return k
}
