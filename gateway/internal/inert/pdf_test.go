package inert

import (
	"bytes"
	"compress/zlib"
	"io"
	"strings"
	"testing"
)

const (
	start = "%PDF-1.4\n1 0 obj <</Type/Catalog>> endobj\n"
	flate = "/Filter /FlateDecode"
)

// packed is an object stream.
func packed(keys, objects string) string {
	var data bytes.Buffer
	packer, _ := zlib.NewWriterLevel(&data, zlib.HuffmanOnly)
	_, _ = io.WriteString(packer, objects+strings.Repeat(" ", 200)) // or it would be stored as it is
	_ = packer.Close()
	return "\n5 0 obj\n<< /Type /ObjStm /N 1 /First 4 /Length 9 " + keys + ">>\nstream\n" + data.String() + "\nendstream"
}

func TestOnlyAPDFWithNoScriptIsInert(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rest  string
		inert bool
	}{
		"plain": {"/JSON (a)", true}, "packed": {packed(flate, "<</A 1>>"), true}, "listed filter": {packed("/Filter[/FlateDecode]/Extends 4 0 R", ""), true},
		"script": {"/JS 7 0 R", false}, "spelled out": {"/#4aS<61>", false}, "packed script": {packed(flate, "<</JS(a)>>"), false},
		"oddly spaced": {"/JS\x80(a)", false}, "oddly spaced and packed": {packed(flate, "/JS\xff7 0 R"), false},
		"other filter": {packed("/Filter /LZWDecode", ""), false}, "packed twice": {packed("/Filter [/FlateDecode /FlateDecode]", ""), false},
		"filter by reference": {packed("/Filter 9 0 R", "<</JS(a)>>"), false}, "second filter by reference": {packed("/Filter [/FlateDecode 9 0 R]", ""), false},
		"encrypted": {packed(flate, "") + "/Encrypt 9 0 R", false}, "huge": {packed(flate, strings.Repeat(" ", mostUnpacked)), false},
	} {
		if PDF([]byte(start+c.rest)) != c.inert {
			t.Errorf("whether the %s one is inert is %t", name, !c.inert)
		}
	}
}

// FuzzPDF puts a script among any bytes, in the open and in an object stream with any keys.
func FuzzPDF(f *testing.F) {
	f.Add(start, flate, "%%EOF", uint8(0))
	f.Add(start+packed(flate, "<</A 1>>"), "/Filter 9 0 R", packed(flate, ""), uint8(6))
	f.Fuzz(func(t *testing.T, before, keys, after string, space uint8) {
		const spaces = "\x00\t\n\f\r \x80\xff"
		PDF([]byte(before + after))
		i := int(space) % len(spaces)
		script := "<</JS" + spaces[i:i+1] + "(a)>>"
		hidden := packed(keys, script)
		if strings.Contains(keys, "stream") { // the script would be in no object stream
			hidden = packed(flate, script)
		}
		for _, pdf := range []string{before + script + after, before + hidden + after} {
			if PDF([]byte(pdf)) {
				t.Errorf("%q passes for inert", pdf)
			}
		}
	})
}
