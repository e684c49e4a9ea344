//go:build unix

package integration

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// What is public must be kept in every release. Before raising the bound, make something internal.
func TestThePublicPackagesExportAtMost400FunctionsMethodsAndTypes(t *testing.T) {
	t.Parallel()
	root, positions := rig.Root(t), token.NewFileSet()
	packages := map[string][]*ast.File{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (name == "internal" || name == "testdata" || name[0] == '.') {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(positions, path, nil, 0)
		if err == nil && file.Name.Name != "main" {
			packages[filepath.Dir(path)] = append(packages[filepath.Dir(path)], file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for dir, files := range packages {
		exported, err := doc.NewFromFiles(positions, files, dir)
		if err != nil {
			t.Fatal(err)
		}
		n := len(exported.Funcs)
		for _, typ := range exported.Types {
			n += 1 + len(typ.Funcs) + len(typ.Methods)
		}
		t.Logf("%3d %s", n, strings.TrimPrefix(dir, root))
		total += n
	}
	if total == 0 || total > 400 {
		t.Errorf("%d are exported", total)
	}
}
