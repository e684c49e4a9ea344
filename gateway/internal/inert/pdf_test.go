package inert

import (
	"bytes"
	"compress/zlib"
	"io"
	"strings"
	"testing"
)

func TestOnlyAPDFWithNoScriptIsInert(t *testing.T) {
	t.Parallel()
	packed := func(keys, objects string) string {
		var data bytes.Buffer
		packer := zlib.NewWriter(&data)
		_, _ = io.WriteString(packer, objects)
		_ = packer.Close()
		return start + "\n5 0 obj\n<< /Type /ObjStm /N 1 /First 4 /Length 9 " + keys + ">>\nstream\n" + data.String() + "\nendstream"
	}
	const flate = "/Filter /FlateDecode"
	for name, c := range map[string]struct {
		pdf   string
		inert bool
	}{
		"plain": {start + "/JSON (a)", true}, "packed": {packed(flate, "<</A 1>>"), true},
		"script": {start + "/JS 7 0 R", false}, "spelled out": {start + "/#4aS<61>", false}, "packed script": {packed(flate, "<</JS(a)>>"), false},
		"other filter": {packed("/Filter /LZWDecode", ""), false}, "packed twice": {packed("/Filter [/FlateDecode /FlateDecode]", ""), false},
		"encrypted": {packed(flate, "") + "/Encrypt 9 0 R", false}, "huge": {packed(flate, strings.Repeat(" ", mostUnpacked)), false},
	} {
		if PDF([]byte(c.pdf)) != c.inert {
			t.Errorf("whether the %s one is inert is %t", name, !c.inert)
		}
	}
}

const start = "%PDF-1.4\n1 0 obj <</Type/Catalog>> endobj\n"
