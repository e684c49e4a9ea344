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
	pdfPlainStream = regexp.MustCompile(`[\r\n]\d+ \d+ obj\s*<<(` + pdfPlainKeys + `/Filter\s*(?:/FlateDecode|\[\s*/FlateDecode\s*\])` + pdfPlainKeys + `)>>\s*stream\r?\n`)
)

const pdfPlainKeys = `(?:/(?:Type|ObjStm|N|First|Length|Extends)|[\s\dR])*`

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
		data := plainStreamAt(pdf[max(name[0]-nearby, 0):], min(name[0], nearby), 2*nearby)
		packed := bytes.NewReader(data)
		unpacker, err := zlib.NewReader(packed)
		if err != nil { // as for a stream that is not plain
			return false
		}
		objects, err := io.ReadAll(io.LimitReader(unpacker, room))
		if room -= int64(len(objects) + len(data) - packed.Len()); err != nil || room <= 0 || hasScript(objects) {
			return false
		}
	}
	return !hasScript(pdf)
}

// hasScript also takes the bytes 0x80 and 0xff for white space, as Chromium's viewer does.
func hasScript(objects []byte) bool {
	objects = bytes.Clone(objects)
	for i, c := range objects {
		if c == 0x80 || c == 0xff {
			objects[i] = ' '
		}
	}
	return pdfScript.Match(objects)
}

// plainStreamAt returns what follows the dictionary that has some place within it, if that is plain. It looks only so far.
func plainStreamAt(pdf []byte, place, far int) []byte {
	for _, at := range pdfPlainStream.FindAllSubmatchIndex(pdf[:min(len(pdf), far)], -1) {
		if at[2] <= place && place < at[3] {
			return pdf[at[1]:]
		}
	}
	return nil
}
