// Generate writes the JSON Schemas of package schemas from its Go types and their comments.
// Run it with go generate ./schemas.
package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/scenario"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

var documents = []struct {
	file     string
	root     reflect.Type
	notation notation
}{
	{"definition.schema.json", reflect.TypeFor[spec.Definition](), inYAML},
	{"test.schema.json", reflect.TypeFor[scenario.TestFile](), inYAML},
	{"start.schema.json", reflect.TypeFor[protocol.StartRequest](), inJSON},
	{"run.schema.json", reflect.TypeFor[schemas.Run](), inJSON},
	{"event.schema.json", reflect.TypeFor[schemas.Event](), inJSON},
	{"summon.schema.json", reflect.TypeFor[schemas.Summon](), inMessagePack},
	{"write.schema.json", reflect.TypeFor[protocol.Write](), inMessagePack},
	{"reply.schema.json", reflect.TypeFor[protocol.Reply](), inMessagePack},
	{"record.schema.json", reflect.TypeFor[stored.Record](), inMessagePack},
}

func main() {
	files, err := generate(".")
	if err != nil {
		log.Fatal(err)
	}
	for name, data := range files {
		if err := os.WriteFile(name, data, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns each schema by its file's name. Dir holds the source of package schemas.
func generate(dir string) (map[string][]byte, error) {
	src, err := readSource(dir)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, d := range documents {
		schema, err := build(d.root, d.notation, src)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.file, err)
		}
		data, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.file, err)
		}
		files[d.file] = append(data, '\n')
	}
	return files, nil
}

// source is what reflection cannot tell.
type source struct {
	comments  map[string]string // by "Type" and "Type.Field"
	constants map[string][]any  // the string constants of each type
}

func readSource(dir string) (source, error) {
	src := source{map[string]string{}, map[string][]any{}}
	var names []string
	// Comments go by a type's bare name, so no two of these files declare the same.
	for _, pattern := range []string{
		"*.go", "../internal/spec/*.go", "../internal/protocol/*.go", "../internal/stored/record.go", "../internal/scenario/format.go",
	} {
		matches, err := filepath.Glob(filepath.Join(dir, pattern))
		if err != nil {
			return src, err
		}
		names = append(names, matches...)
	}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return src, err
		}
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				src.add(decl)
			}
		}
	}
	return src, nil
}

func (src source) add(decl *ast.GenDecl) {
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			src.comments[spec.Name.Name] = oneLine(decl.Doc.Text())
			if fields, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range fields.Fields.List {
					for _, name := range field.Names {
						src.comments[spec.Name.Name+"."+name.Name] = oneLine(field.Doc.Text() + field.Comment.Text())
					}
				}
			}
		case *ast.ValueSpec:
			if t, ok := spec.Type.(*ast.Ident); ok && decl.Tok == token.CONST {
				if value, ok := spec.Values[0].(*ast.BasicLit); ok && value.Kind == token.STRING {
					src.constants[t.Name] = append(src.constants[t.Name], strings.Trim(value.Value, `"`))
				}
			}
		}
	}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
