package shown

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Arguments lays out the arguments of an approval for whoever judges them. It is the same JSON, with each character that
// is invisible, or could reorder the others, as an escape.
func Arguments(arguments json.RawMessage) string {
	var indented bytes.Buffer
	_ = json.Indent(&indented, arguments, "", "  ") // the mesh has written it
	var text strings.Builder
	for _, c := range indented.String() {
		if c == '\n' || !Unseen(c) {
			text.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}

// Unseen reports whether a character is invisible, passes for a space, or could reorder the others.
func Unseen(c rune) bool {
	return !unicode.IsPrint(c) || c > unicode.MaxASCII && unicode.In(c, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}
