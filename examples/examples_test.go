package examples_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/scenario"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
)

var redraw = flag.Bool("redraw", false, "write the examples' pictures again")

// folders are those that have a definition.
func folders(t *testing.T) (dirs []string) {
	t.Helper()
	for _, pattern := range []string{"*/*.yaml", "patterns/*/*.yaml"} {
		names, _ := filepath.Glob(pattern)
		if names == nil {
			t.Fatalf("there is no %s", pattern)
		}
		for _, name := range names {
			dirs = append(dirs, filepath.Dir(name))
		}
	}
	return slices.Compact(dirs)
}

func TestEveryExampleIsCleanAndTakesEveryEdge(t *testing.T) {
	for _, dir := range folders(t) {
		t.Run(dir, func(t *testing.T) {
			suites, findings := scenario.Load(dir) // with those of the definitions
			for _, finding := range findings {
				t.Error(finding)
			}
			var coverage scenario.Coverage
			for _, suite := range suites {
				for result := range suite.Run(regexp.MustCompile(""), &coverage) {
					for _, p := range result.Problems {
						t.Errorf("%s:%d: %s %v", result.File, p.Line, p.Message, p.Difference)
					}
				}
			}
			if missed, total := coverage.Missed(); len(missed) > 0 || total == 0 {
				t.Errorf("of %d edges, no test takes %v", total, missed)
			}
		})
	}
}

// Each machine of a pattern has a picture. Other examples may.
func TestPicturesAreCurrent(t *testing.T) {
	for _, dir := range folders(t) {
		set, _ := machine.Load(dir)
		for _, callee := range set.Callees {
			path := filepath.Join(dir, callee.Name+".svg")
			got, err := os.ReadFile(path)
			if callee.Machine == nil || err != nil && !strings.HasPrefix(dir, "patterns") {
				continue
			}
			want, err := graph.SVG(callee.Machine, graph.Marks{})
			if err == nil && *redraw {
				got, err = []byte(want), os.WriteFile(path, []byte(want), 0o644)
			}
			if err != nil || strings.ReplaceAll(string(got), "\r\n", "\n") != want {
				t.Errorf("%s is stale or missing (%v): run go test ./examples -redraw", path, err)
			}
		}
	}
}
