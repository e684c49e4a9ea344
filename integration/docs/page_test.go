//go:build unix

package docs

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type page struct {
	path   string // from the module's root
	prose  string // all but the blocks
	blocks []block
}

type block struct{ kind, text string }

var (
	fenced   = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")
	codeSpan = regexp.MustCompile("`([^`]+)`")
)

func checkout(t *testing.T) fs.FS { return os.DirFS(rig.Root(t)) }

func read(t *testing.T, path string) string { return rig.Read(t, rig.Root(t)+"/"+path) }

func readPage(t *testing.T, path string) page {
	text := read(t, path)
	p := page{path: path, prose: fenced.ReplaceAllString(text, "")}
	for _, match := range fenced.FindAllStringSubmatch(text, -1) {
		p.blocks = append(p.blocks, block{match[1], match[2]})
	}
	return p
}

func manual(t *testing.T) (pages []page) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/README.md"} {
		paths, err := fs.Glob(checkout(t), pattern)
		if len(paths) == 0 {
			t.Fatalf("there is no %s (%v)", pattern, err)
		}
		for _, path := range paths {
			pages = append(pages, readPage(t, path))
		}
	}
	return pages
}

// eachPageWith runs a parallel subtest for each page that has a block of some kind.
func eachPageWith(t *testing.T, kind string, test func(*testing.T, page)) {
	t.Helper()
	pages := slices.DeleteFunc(manual(t), func(p page) bool { return p.code(kind) == nil })
	if len(pages) == 0 {
		t.Fatalf("no page has a %s block", kind)
	}
	for _, p := range pages {
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func (p page) code(kind string) (texts []string) {
	for _, b := range p.blocks {
		if b.kind == kind {
			texts = append(texts, b.text)
		}
	}
	return texts
}

// spans returns the code within the prose, each piece on one line.
func (p page) spans() (texts []string) {
	for _, match := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
		texts = append(texts, squeeze(match[1]))
	}
	return texts
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func goFiles(t *testing.T) (paths []string) {
	t.Helper()
	err := fs.WalkDir(checkout(t), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go"):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

// A misspelt kind would let a block go untested.
func TestBlocksAreOfKnownKinds(t *testing.T) {
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			if !slices.Contains([]string{"yaml", "yaml foreign", "console", "go", "sh", "js", "json", "text", ""}, b.kind) {
				t.Errorf("%s has a block of the kind %q", p.path, b.kind)
			}
		}
		if strings.Contains(p.prose, "```") {
			t.Errorf("%s has a fence that is indented or never closed", p.path)
		}
	}
}
