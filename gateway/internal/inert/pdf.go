package inert

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"regexp"
)

const mostUnpacked = 40 << 20

// A browser's viewer runs a PDF's scripts, whatever policy it is served with. So only one that has none is shown.
var (
	pdfScript    = regexp.MustCompile(`(` + pdfName("JS") + `|` + pdfName("XFA") + `)[\s\x00]*([(<\[%/]|[\s\x00][\d+.-])`)
	pdfEncrypted = regexp.MustCompile(pdfName("Encrypt"))
	// Objects may also lie in object streams. pdfPlainStream is the start of one as common writers make it.
	pdfStream      = regexp.MustCompile(pdfName("ObjStm"))
	pdfPlainStream = regexp.MustCompile(`[\r\n]\d+ \d+ obj\s*<<((?:/(?:Type|ObjStm|N|First|Length|Extends|Filter|FlateDecode)|[\s\dR\[\]])*)>>\s*stream\r?\n`)
)

// pdfName matches a name, of which any letter may be written as its code.
func pdfName(name string) string {
	pattern := "/"
	for _, c := range name {
		pattern += fmt.Sprintf("(?:%c|#(?i:%x))", c, c)
	}
	return pattern
}

// PDF reports whether all of a PDF's objects can be read, and none is a script.
func PDF(pdf []byte) bool {
	const nearby = 200 // bytes, between the start of a plain stream's object and its data
	room := int64(mostUnpacked)
	streams := pdfStream.FindAllIndex(pdf, 10_000)
	if len(streams) == 10_000 || streams != nil && pdfEncrypted.Match(pdf) {
		return false
	}
	for _, name := range streams {
		dictionary, data := plainStreamAt(pdf[max(name[0]-nearby, 0):], min(name[0], nearby), 2*nearby)
		if filters := bytes.Count(dictionary, []byte("/FlateDecode")); dictionary == nil || filters > 1 {
			return false
		} else if filters == 0 {
			continue
		}
		packed := bytes.NewReader(data)
		unpacker, err := zlib.NewReader(packed)
		if err != nil {
			return false
		}
		objects, err := io.ReadAll(io.LimitReader(unpacker, room))
		if room -= int64(len(objects) + len(data) - packed.Len()); err != nil || room <= 0 || pdfScript.Match(objects) {
			return false
		}
	}
	return !pdfScript.Match(pdf)
}

// plainStreamAt returns the dictionary that has some place within it, and what follows that. It looks only so far.
func plainStreamAt(pdf []byte, place, far int) (dictionary, data []byte) {
	for _, at := range pdfPlainStream.FindAllSubmatchIndex(pdf[:min(len(pdf), far)], -1) {
		if at[2] <= place && place < at[3] {
			return pdf[at[2]:at[3]], pdf[at[1]:]
		}
	}
	return nil, nil
}
