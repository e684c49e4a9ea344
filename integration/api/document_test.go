//go:build unix

package api

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
)

func TestAClientThatIsTypedByTheDocumentRunsAJob(t *testing.T) {
	t.Parallel()
	modules := filepath.Join(peertools.Dir(t, "openapi-typescript", "openapi-fetch", "typescript"), "node_modules")
	s, dir := open(t), t.TempDir()
	must(0, os.Symlink(modules, filepath.Join(dir, "node_modules")))(t)
	node := func(args ...string) string {
		return rig.Command{Path: natstest.Program(t, "node"), Args: args}.Output(t)
	}
	rig.Write(t, dir, "package.json", `{"type": "module"}`)
	node(filepath.Join(modules, ".bin", "openapi-typescript"), s.base+"/v1/openapi.json", "--output", filepath.Join(dir, "api.ts"))
	node(filepath.Join(modules, ".bin", "tsc"), "--strict", "--target", "es2022", "--module", "nodenext", "--skipLibCheck",
		rig.Write(t, dir, "typed.ts", rig.Read(t, "testdata/typed.ts")))
	const want = "completed by submitter: by user\nclaim completed\nby submitter\n404 not_found\n"
	if got := node(filepath.Join(dir, "typed.js"), s.base); got != want {
		t.Errorf("the client prints\n%s", got)
	}
}

func TestRepliesFitTheDocument(t *testing.T) {
	t.Parallel()
	s := open(t)
	document := s.do("GET /v1/openapi.json", "").want(200)
	document.body = strings.ReplaceAll(document.body, "#/components/schemas/", "#/$defs/")
	types := decoded[struct {
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}](document).Components.Schemas
	for _, object := range types { // so that a member which the document lacks is found
		object.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	for _, c := range []struct{ line, body, name string }{
		{"POST /v1/runs?wait=1m", `{"machine": "broker", "id": "b", "thread": "t", "priority": "low"}`, "Run"},
		{"POST /v1/runs?wait=1m", `{"machine": "inspect"}`, "Run"},
		{"POST /v1/runs", `{"machine": "keep", "input": "a", "context": {"scan": "b", "rows": [null]}}`, "Run"},
		{"GET /v1/runs/b/history", "", "PageEvent"},
		{"GET /v1/runs", "", "PageSummary"},
		{"GET /v1/machines", "", "PageMachine"},
		{"GET /v1/runs/none", "", "Problem"},
	} {
		r := s.do(c.line, c.body)
		schema := must((&jsonschema.Schema{Ref: "#/$defs/" + c.name, Defs: types}).Resolve(nil))(t)
		if err := schema.Validate(decoded[any](r)); err != nil {
			t.Errorf("%s: %v in %s", c.line, err, r.body)
		}
	}
}
