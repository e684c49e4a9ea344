package naming

import (
	"mime"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxFileBytes = 255

// File makes what a sender calls a file into a name with no folder, and nothing that a terminal or a header would
// act on. A long one loses its start, and so keeps its extension.
func File(name string) string {
	name = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return -1
		}
		return r
	}, name[strings.LastIndexAny(name, `/\`)+1:]))
	from := max(len(name)-maxFileBytes, 0)
	for from < len(name) && !utf8.RuneStart(name[from]) {
		from++
	}
	if name = strings.TrimSpace(name[from:]); name == "." || name == ".." {
		return ""
	}
	return name
}

// MediaType returns a type in lower case and without its parameters, or "" if it is none.
func MediaType(stated string) string {
	kind, _, _ := mime.ParseMediaType(stated)
	if len(kind) > maxFileBytes || !strings.Contains(kind, "/") {
		return ""
	}
	return kind
}
