//go:build unix

package docs

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are the names that GitHub gives to a page's headings.
func (p page) anchors() (names []string) {
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, "code"), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := p.path
			if file != "" {
				target = path.Join(path.Dir(p.path), file)
			}
			if _, err := fs.Stat(checkout(t), target); err != nil {
				t.Errorf("%s links to %s: %v", p.path, match[1], err)
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s links to %s, and there is no such heading", p.path, match[1])
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := read(t, "README.md")
	for _, p := range manual(t) {
		if path.Dir(p.path) == "docs" && !strings.Contains(readme, "]("+p.path+") |") {
			t.Errorf("its table lacks %s", p.path)
		}
	}
}

func TestGoFilesThatAreNamedExist(t *testing.T) {
	files := goFiles(t)
	for _, p := range manual(t) {
		for _, span := range p.spans() {
			is := func(file string) bool { return strings.HasSuffix("/"+file, "/"+span) }
			if strings.HasSuffix(span, ".go") && !slices.ContainsFunc(files, is) {
				t.Errorf("%s names %s", p.path, span)
			}
		}
	}
}
