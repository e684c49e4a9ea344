//go:build unix

package integration

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

const withVariables = `
agents:
  - id: script
    type: command
    command: [sh, -c, 'echo "product ${REGION}/$SHELF/$AS_TYPED at $DATABASE_URL" >&2; exit 1']
    env: ["REGION=${NO_REGION:-eu}", "SHELF=${HIDDEN_SHELF}", "AS_TYPED=$${HOME}"]
  - { id: remote, type: a2a, url: "${HIDDEN_URL}" }
  - id: reader
    type: react
    model: { provider: openai, model: "${HIDDEN_MODEL}", base_url: "${MODEL_URL}/v1" }
    tools: [{ name: kb, type: mcp, url: "${MODEL_URL}/${HIDDEN_PATH}/mcp" }]
  - id: keeper
    type: react
    model: { provider: openai, model: m, base_url: "${MODEL_URL}/v1" }
    memory: { type: redis, url: "redis://${HIDDEN_REDIS}" }
`

func TestUnsetVariablesAreReportedAtTheStart(t *testing.T) {
	t.Parallel()
	file := rig.Write(t, t.TempDir(), "f.yaml", withVariables)
	rig.Stagebell(t, "check", file).Output(t)
	result := rig.Stagebell(t, "worker", file, "--server", "nats://"+rig.Address(t)).Try(t)
	for _, want := range []string{
		"agent script: env needs the environment variable HIDDEN_SHELF", "agent remote: url needs the environment variable HIDDEN_URL",
		"agent reader: model needs the environment variable HIDDEN_MODEL", "agent reader: base_url needs the environment variable MODEL_URL",
		"agent reader: tool kb: url needs the environment variable HIDDEN_PATH", "agent keeper: memory.url needs the environment variable HIDDEN_REDIS",
	} {
		if result.Status != 2 || !strings.Contains(result.Stderr, want) {
			t.Errorf("want %q, got %+v", want, result)
		}
	}
}

func TestNothingThatIsExpandedCrossesTheMesh(t *testing.T) {
	t.Parallel()
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"nothing at `+r.URL.Path+`"}}`)
	}))
	defer echo.Close()
	dir, store, redis := t.TempDir(), t.TempDir(), echo.Listener.Addr().String()
	rig.Write(t, dir, "f.yaml", withVariables)
	m := rig.Embedded(t, store, dir, "--no-workers")
	command := m.Stagebell("worker", dir)
	command.Env = append(command.Env, "HIDDEN_SHELF=hidden-1", "HIDDEN_URL="+echo.URL+"/hidden-2?code=hidden-3", "HIDDEN_MODEL=hidden-4",
		"HIDDEN_PATH=hidden-5", "HIDDEN_REDIS=:hidden-6@"+redis, "MODEL_URL="+echo.URL, "DATABASE_URL=postgres://app:hidden-7@db/shop", "SORT_KEY=prod")
	worker := command.Start(t, "worker")
	ctx, c := m.Client()
	for agent, want := range map[string]string{
		"script": "product eu/***/${HOME} at postgres://app:***@db/shop", "remote": "A2A agent at http://***", "reader": "/***/mcp", "keeper": "memory in Redis at " + redis,
	} {
		id, err := c.Start(ctx, client.Start{Machine: agent, Input: "go"})
		if err != nil {
			t.Fatal(err)
		}
		if run, err := c.Wait(ctx, id); err != nil || run.Error == nil || !strings.Contains(run.Error.Message, want) {
			t.Errorf("%s: want an error with %q, got %s, %v", agent, want, schemas.JSON(run), err)
		}
	}
	stored := storedBytes(store)
	if leak := regexp.MustCompile(`hidden-\d|HIDDEN_|MODEL_URL`).FindString(stored + worker.Log()); leak != "" || !strings.Contains(stored, "product eu/") {
		t.Errorf("the store or the log has %q, or the store lacks the errors", leak)
	}
}

// Vendors retire models, and an example that names one then fails for a new user.
func TestModelsAreNamedOnlyWhereTheirDefaultsAre(t *testing.T) {
	t.Parallel()
	const code, manual = "stageworker/llm/internal/provider/vendors.go", "docs/providers.md"
	name, root := regexp.MustCompile(`\b(claude-[a-z]+-\d[\w.-]*|gpt-\d[\w.-]*)`), os.DirFS(rig.Root(t))
	named := map[string][]string{}
	err := fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && regexp.MustCompile(`\.(md|ya?ml|go)$`).MatchString(path) {
			if found := name.FindAllString(rig.Read(t, rig.Root(t)+"/"+path), -1); found != nil {
				named[path] = found
			}
		}
		return err
	})
	if err != nil || len(named) != 2 || len(named[code]) != 2 || !slices.Equal(named[code], named[manual]) {
		t.Errorf("models are named in %v, %v", named, err)
	}
}
