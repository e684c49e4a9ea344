//go:build unix

package docs

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

var fileName = regexp.MustCompile(`^# (\S+\.yaml)\n`)

// folder returns a new folder with the page's named files.
func (p page) folder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, text := range p.code("yaml") {
		if name := fileName.FindStringSubmatch(text); name != nil {
			if err := os.MkdirAll(filepath.Join(dir, path.Dir(name[1])), 0o700); err != nil {
				t.Fatal(err)
			}
			rig.Write(t, dir, name[1], text)
		}
	}
	return dir
}

func TestDefinitionsHaveNoFindingsAndTestsPass(t *testing.T) {
	t.Parallel()
	eachPageWith(t, "yaml", func(t *testing.T, p page) {
		dir := p.folder(t)
		for _, text := range p.code("yaml") {
			file := rig.Write(t, t.TempDir(), "block.yaml", text)
			if name := fileName.FindStringSubmatch(text); name != nil {
				file = filepath.Join(dir, name[1])
			}
			if strings.HasSuffix(file, ".test.yaml") {
				rig.Stagebell(t, "test", file).Output(t)
			} else if r := rig.Stagebell(t, "check", file).Try(t); r.Status != 0 || strings.Contains(r.Stdout+r.Stderr, file) {
				t.Errorf("%s%s\n%s", r.Stdout, r.Stderr, text)
			}
		}
	})
}

func TestGoBlocksAreExcerptsOfExamples(t *testing.T) {
	t.Parallel()
	var examples []string
	for _, file := range goFiles(t) {
		if strings.HasPrefix(path.Base(file), "example") {
			if text := read(t, file); strings.Contains(text, "\nfunc Example") {
				examples = append(examples, squeeze(text))
			}
		}
	}
	eachPageWith(t, "go", func(t *testing.T, p page) {
		for _, text := range p.code("go") {
			if !slices.ContainsFunc(examples, func(example string) bool { return strings.Contains(example, squeeze(text)) }) {
				t.Errorf("no example has\n%s", text)
			}
		}
	})
}
