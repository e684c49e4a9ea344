package batch

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

var shop = func() *compiled.Callee {
	set, findings := machine.Parse(machine.File{Name: "shop.yaml", Data: []byte(`
fsm:
  name: shop
  initialState: end
  context:
    unitPrice: {type: number, input: true}
    qty:       {type: int, input: true}
    rush:      {type: bool, input: true}
    approved:  {type: bool, default: false}
  states: {end: {terminal: true}}`)})
	if set == nil {
		panic(findings)
	}
	callee, err := machine.Compile(set.Sources[0])
	if err != nil {
		panic(err)
	}
	return callee
}()

type fataler interface{ Fatal(args ...any) }

func rowsOf(t fataler, text, label string, reading Reading) (rows []row) {
	reading.Callee = shop
	f, err := Open(strings.NewReader(text), reading)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for r, err := range f.rows(label) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, r)
	}
	if len(rows) != f.Rows {
		t.Fatal("counted", f.Rows, "rows of", len(rows))
	}
	return rows
}

func idsOf(t fataler, text, label string, format Format) (ids []string) {
	for _, r := range rowsOf(t, text, label, Reading{Format: format}) {
		ids = append(ids, r.start.ID)
	}
	return ids
}

func TestSavedFilesReadAlike(t *testing.T) {
	const clean = "input,unitPrice,rush\n\"Zoë,\ntwo lines\",19.5,true\ntea,3,\n"
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	want := idsOf(t, clean, "", CSV)
	for name, text := range map[string]string{
		"clean":      clean,
		"BOM":        "\ufeff" + clean,
		"UTF-16LE":   utf16(unicode.LittleEndian),
		"UTF-16BE":   utf16(unicode.BigEndian),
		"CRLF":       strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":         strings.ReplaceAll(clean, "\n", "\r"),
		"unended":    strings.TrimSpace(clean),
		"semicolons": "input;unitPrice;rush\n\"Zoë,\ntwo lines\";19.50;TRUE\ntea;3;\n",
		"tabs":       "rush\tunitPrice\tinput\nyes\t19.5\t\"Zoë,\ntwo lines\"\n\t3\ttea\n",
		"sep":        "sep=:\r\ninput:unitPrice:rush\n\"Zoë,\ntwo lines\":19.5:true\ntea:3:\n",
		"headers":    " INPUT ,Unit Price,Rush\n\"Zoë,\ntwo lines\",19.5,true\n tea ,3,\n",
		"padded":     "rush, unit_price, input\ntrue, 19.5, \"Zoë,\ntwo lines\"\n, 3, tea\n",
		"margins":    ",,,,\n,input,unitPrice,rush,\n\n,\"Zoë,\ntwo lines\",19.5,true,\n,tea,3,,\n,,,,\n\n",
		"title":      "March orders\ninput,unitPrice,rush\n\"Zoë,\ntwo lines\",19.5,true\ntea,3,\n",
		"titles":     "Input;;\n# by Ann;;\nExported:;today;\nWhat;How much;When\ninput;unitPrice;rush\n\"Zoë,\ntwo lines\";19,5;1\ntea;3;\n",
		"pandas":     ",input,unitPrice,rush\n7,\"Zoë,\ntwo lines\",19.5,True\n4,,,\n2,tea,3.0,\n",
		"R":          "\"\",\"input\",\"unitPrice\",\"rush\"\n\"1\",\"Zoë,\ntwo lines\",19.5,TRUE\n\"2\",\"tea\",3,\n",
		"R table":    "\"input\"\t\"unitPrice\"\t\"rush\"\n\"1\"\t\"Zoë,\ntwo lines\"\t19.5\tTRUE\n\"2\"\t\"tea\"\t3\t\n",
		"txt":        "Orders\r\ninput\tunitPrice\trush\r\n\"Zoë,\ntwo lines\"\t19.5\t1\r\ntea\t3\t\r\n",
		"latin":      strings.ReplaceAll(clean, "ë", "\xeb"),
		"JSON array": `[{"input":"Zoë,\ntwo lines","unitPrice":19.5,"rush":1},{"unitPrice":3,"input":"tea"}]`,
		"JSON by jq": "{\n" + `"input":"Zoë,\ntwo lines","unitPrice":"19,5","rush":true}` + "\n{\n" + `"unitPrice":3,"input":"tea"}`,
		"JSON Lines": `{"Input":"Zoë,\ntwo lines","unitPrice":19.5,"rush":true}` + "\r\n\n" + `{"unitPrice":"3","input":"tea","rush":null}`,
	} {
		t.Run(name, func(t *testing.T) {
			reading := Reading{Format: CSV}
			switch {
			case strings.HasPrefix(name, "JSON"):
				reading.Format = JSONL
			case name == "txt":
				reading = Reading{Format: Lines, Guessed: true}
			case name == "latin", name == "BOM": // a mark outweighs what is given
				reading.Encoding = charmap.Windows1252
			}
			var got []string
			for _, r := range rowsOf(t, text, "", reading) {
				got = append(got, r.start.ID, r.start.Input, schemas.JSON(r.start.Context))
			}
			if !slices.Equal(got, []string{want[0], "Zoë,\ntwo lines", `{"rush":true,"unitPrice":19.5}`, want[1], "tea", `{"unitPrice":3}`}) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestFilesInDoubtAreRefused(t *testing.T) {
	for _, c := range []struct {
		format     Format
		text, want string
	}{
		{CSV, "input,qyt\na,1\n", `line 1: column "qyt" .*did you mean qty\?.*--carry`},
		{CSV, "input,approved\na,true\n", `approved is not declared with input: true`},
		{CSV, "input,qty,QTY\n", `"qty" and "QTY" have one name`},
		{CSV, "axe,2\ninput,qty\nrug,1\n", `line 1, "axe,2", could be a row, but the header is on line 2`},
		{CSV, "axe\nbell\ninput\nrug\n", `line 2, "bell", could be a row`},
		{CSV, "input,qty\ntea,1\ncaf\xe9,1\n", `line 3, which begins "caf", is not UTF-8 text: .*--encoding`},
		{CSV, "\ufeffinput\n" + strings.Repeat("é\r\n", chunkBytes) + "\xe9", `line 65538 is not UTF-8`},
		{Lines, "\xc4\xbf\xc2\xbc\n\xc4\xe3\xba\xc3\n", `line 2 is not UTF-8`},
		{Lines, "\x34\x04\x30\x04\n\x00", `line 2.* holds a NUL byte: .*--encoding`},
		{CSV, "kettle,1\ntea,2\n", `line 1, "kettle,1", names no input field`},
		{CSV, "id,thread\n1,a\n", `no column is named input`},
		{CSV, "i\x00n\x00p\x00u\x00t\x00\n\x00", `line 1.*NUL.*utf-16le`},
		{CSV, "input,qty\n\"a\nb,2\nsaid \"no\" twice\",1\n", `line 2, .* goes wrong on line 4`},
		{JSONL, "\n{\"inptu\":\"a\"}\n", `line 2: key "inptu" .*did you mean input\?`},
		{JSONL, "[\n{\"input\":\"a\"},\n{\"input\":\"b\"}\n", `cut short`},
		{JSONL, "[\n{\"input\":\"a\"},\n{\"input\":\"b", `cut short`},
		{JSONL, "[\n{\"input\":\"a\"}\n{\"input\":\"b\"}]", `JSON from line 3 on is not valid`},
		{JSONL, "[{\"input\":\"a\"},\n]", `JSON from line \d on is not valid`},
		{JSONL, "[{\"input\":\"a\"}]\n]", `JSON from line 2 on is not valid`},
		{JSONL, "{\n \"rows\": [{\"input\":\"a\"}]\n}", `key "rows" is no input field`},
		{Lines, "input\na\n", `line 1, .*--format csv`},
		{Lines, "input\tqyt\na\t1\n", `column "qyt"`},
		{Workbook, "input,qty\na,1\n", `not a whole .xlsx workbook`},
	} {
		f, err := Open(strings.NewReader(c.text), Reading{Callee: shop, Format: c.format, Guessed: true})
		if err == nil {
			f.Close()
		}
		if err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestABadRowStopsNoOther(t *testing.T) {
	for _, c := range []struct {
		format Format
		text   string
		want   []string // each row's line, and its input or fault
	}{
		{CSV, "input,qty\n\"a\nb\",x\n\nc,1,2\nd\n#N/A,1\n\ufeffinput,qty\n\" e \",1\n#WOW!,9\n#BEZUG!,7\nErr:502,5\n", []string{
			`2 field qty .*"x"`, `5 "2" is in column 3`, `6 "d" has 1 of`, `7 "#N/A" in column "input" is a spreadsheet's error`, `8 .*repeats the header`, `9  e $`,
			`10 #WOW!$`, `11 .*spreadsheet's error`, `12 .*spreadsheet's error`,
		}},
		{CSV, "input,qty\n\n\"open,1\nb,2\n\"c\",3\n\"d\"e,4\n 5\" nail,5\n \"f,g\",6\n\"cut,7\ntotal,8\nh,9", []string{
			`3 .*must end with one`, `4 b$`, `5 c$`, `6 .*must end with one`, `7 5" nail$`, `8 .*space before its quote`, `9 .*must end with one`, `10 total$`, `11 h$`,
		}},
		{CSV, "input\nyes, please; now\n", []string{`2 yes, please; now$`}},
		{JSONL, "{\"input\":\"a\"}\n{\"input\":\n7\n{\"qyt\":1}\n{\"qty\":1,\"qty\":2}\n{\"qty\":1.5}\n{\"input\":{\"k\":9007199254740993}}", []string{
			`1 a$`, `2 .*not one JSON object`, `3 .*not a JSON object`, `4 .*did you mean qty`, `5 .*given twice`, `6 .*whole number`, `7 \{"k":9007199254740993\}$`,
		}},
		{JSONL, "[{\"input\":\"a\"}, 7,\n\n \"b\", {\"qty\":\n1.5}]\n[]\n[{\"input\":\"c\"}]", []string{
			`1 a$`, `1 item 2: .*not a JSON object`, `3 b$`, `3 item 4: .*whole number`, `6 c$`,
		}},
		{Lines, " a, \"b\"\n\n\ufeffjoined\nc", []string{`1  a, "b"$`, `3 joined$`, `4 c$`}},
		// Between tabs a stray quote is text, and a cell of several lines is still one.
		{CSV, "input\tqty\n\"Hello\t1\nrug\t7\n12\"\t3\n\"Best\" tea\t4\n\"two\nlines\"\t5\n\"open\t6\n", []string{
			`2 "Hello$`, `3 rug$`, `4 12"$`, `5 "Best" tea$`, "6 two\nlines$", `8 "open$`,
		}},
		{CSV, "id\tinput\n1\t\"Hello\n2\tworld\"\n3\t\"if x:\n\treturn\"\n4\t\"see\na\tb\nthanks\"\n5\t\"cut\nshort", []string{
			`2 "Hello$`, `3 world"$`, "4 if x:\n\treturn$", "6 see\na\tb\nthanks$", `9 .*must end with one`, `10 "short" has 1 of`,
		}},
	} {
		var got []string
		for _, r := range rowsOf(t, c.text, "", Reading{Format: c.format}) {
			if r.fault != nil {
				r.start.Input = r.fault.Error()
			}
			got = append(got, fmt.Sprintf("%d %s", r.line, r.start.Input))
		}
		if !slices.EqualFunc(got, c.want, func(text, want string) bool { return regexp.MustCompile("^" + want).MatchString(text) }) {
			t.Errorf("%q: got\n%s", c.text, strings.Join(got, "\n"))
		}
	}
}

func TestWrongEncodingIsRefused(t *testing.T) {
	_, err := Open(strings.NewReader("input\ncaf\xe9\n"), Reading{Callee: shop, Format: CSV, Encoding: japanese.ShiftJIS})
	if err == nil || !strings.Contains(err.Error(), "is not in the encoding that was given") {
		t.Errorf("got %v", err)
	}
}

func TestProseStaysLines(t *testing.T) {
	const text = "a\tb\nid, please\ninput,qty\n"
	if rows := rowsOf(t, text, "", Reading{Format: Lines, Guessed: true}); len(rows) != 3 || rows[0].start.Input != "a\tb" {
		t.Errorf("got %v", rows)
	}
}

func TestLineEndsAndCharactersSurviveAChunkEnd(t *testing.T) {
	for pad := chunkBytes - 8; pad <= chunkBytes; pad++ {
		first := strings.Repeat("x", pad) + "😀"
		rows := rowsOf(t, first+"\r\nb\r\rc", "", Reading{Format: Lines})
		if len(rows) != 3 || rows[0].start.Input != first || rows[1].line != 2 || rows[2].line != 4 {
			t.Fatalf("after %d bytes, got %d rows, the last on line %d", pad, len(rows), rows[len(rows)-1].line)
		}
	}
}

func TestResultsKeepAnIndexButNoMargin(t *testing.T) {
	for text, want := range map[string]string{
		",input\n5,a\n":           ",input,status,output,error,run\n5,a,invalid,,,\n",
		"Unnamed: 0,input\n5,a\n": "Unnamed: 0,input,status,output,error,run\n5,a,invalid,,,\n",
		",,input\n,,a\n":          "input,status,output,error,run\na,invalid,,,\n",
	} {
		f, err := Open(strings.NewReader(text), Reading{Callee: shop, Format: CSV})
		if err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		w := NewWriter(&got, f, CSV, 0)
		for r, errRead := range f.records {
			err = errors.Join(errRead, r.fault, w.write(&Result{cells: r.cells}), w.Flush())
		}
		f.Close()
		if err != nil || got.String() != want {
			t.Errorf("got %q, want %q: %v", &got, want, err)
		}
	}
}

// A batch that was begun with one release must be taken up by the next.
func TestIDsDoNotChange(t *testing.T) {
	if got := idsOf(t, "input,qty\ntea,2\n", "", CSV)[0]; got != "batch-gmrvnvjis6p4viwk2z2avuce" {
		t.Errorf("got %s", got)
	}
}

func TestInsertingARowDisturbsNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[a-c]{1,2}`)
		lines := rapid.SliceOfN(word, 1, 30).Draw(t, "lines")
		more := slices.Insert(slices.Clone(lines), rapid.IntRange(0, len(lines)).Draw(t, "at"), word.Draw(t, "new"))
		inputs := map[string]string{}
		for i, id := range idsOf(t, strings.Join(more, "\n"), "", Lines) {
			inputs[id] = more[i]
		}
		if len(inputs) != len(more) {
			t.Fatalf("%d rows have %d ids", len(more), len(inputs))
		}
		labelled := idsOf(t, strings.Join(lines, "\n"), "batch", Lines)
		for i, id := range idsOf(t, strings.Join(lines, "\n"), "", Lines) {
			if inputs[id] != lines[i] || labelled[i] == id {
				t.Fatalf("row %d, %s, has id %s: that of %q, and with a label %s", i, lines[i], id, inputs[id], labelled[i])
			}
		}
	})
}

func TestAnyTableIsReadAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringMatching(`[ ",;\n]{0,3}é([ ",;\n]{0,3}x)?`)).Draw(t, "inputs")
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma = rapid.SampledFrom([]rune(separators)).Draw(t, "separator")
		_ = w.Write([]string{"id", "input"})
		for _, input := range want {
			_ = w.Write([]string{input, input})
		}
		w.Flush()
		got := rowsOf(t, text.String(), "", Reading{Format: CSV})
		if !slices.EqualFunc(got, want, func(r row, input string) bool { return r.fault == nil && r.start.Input == input }) {
			t.Fatalf("got %v from %q", got, &text)
		}
	})
}

func TestBrokenTablesKeepTheirLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"input,id\n", "input, id\n", "input\n", "input\tid\n"}).Draw(t, "header") + rapid.StringMatching(`[a ",\t\n]{0,40}`).Draw(t, "rows")
		f, err := Open(strings.NewReader(text), Reading{Callee: shop, Format: CSV})
		if err != nil {
			if !strings.Contains(err.Error(), "where the row ends is unclear") {
				t.Fatal(err)
			}
			return
		}
		defer f.Close()
		last, lines := 1, strings.Split(text, "\n")
		for r, err := range f.records {
			if err != nil || r.line <= last || lines[r.line-1] == "" {
				t.Fatalf("line %d after %d: %v", r.line, last, err)
			}
			last = r.line
		}
	})
}

func TestNoQuoteJoinsTabSeparatedRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.StringMatching(`"{0,2}a["b]{0,3}\t"{0,2}c["d]{0,3}`), 1, 8).Draw(t, "lines")
		rows := rowsOf(t, "id\tinput\n"+strings.Join(lines, "\n"), "", Reading{Format: CSV})
		if len(rows) != len(lines) {
			t.Fatalf("got %q", describe(rows))
		}
	})
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	const n = 50_000
	var text bytes.Buffer
	for i := range n {
		fmt.Fprintln(&text, "row", i)
	}
	f, err := Open(&text, Reading{Callee: shop, Format: Lines})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var heap []int64
	for r, err := range f.rows("") {
		if err != nil {
			t.Fatal(err)
		}
		if r.line == 100 || r.line == n {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap = append(heap, int64(stats.HeapAlloc))
		}
	}
	if grown := heap[1] - heap[0]; grown > 4*n {
		t.Errorf("%d rows took %d bytes", n, grown)
	}
}

func TestNoCellBecomesAFormula(t *testing.T) {
	f, err := Open(strings.NewReader("input;=head; status\nx;@SUM(A1); kept \n"), Reading{Callee: shop, Format: CSV, Carry: true})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for output, want := range map[string]string{
		"=1+1": "'=1+1", "\u200b =1": "'\u200b =1", "-2+3": "'-2+3", "+A1": "'+A1", "＝1": "'＝1",
		"\t1": "\"'\t1\"", "a,=1": `"a,=1"`, `"=1`: `"""=1"`, "-2.5": "-2.5", "a=1": "a=1",
	} {
		var got strings.Builder
		w := NewWriter(&got, f, CSV, 0)
		for r, errRead := range f.records {
			err = errors.Join(errRead, w.write(&Result{cells: r.cells, Run: &schemas.Run{ID: "-r", Status: schemas.StatusCompleted, Output: &output}}))
		}
		want = "input;'=head;status;result_status;output;error;run\nx;'@SUM(A1); kept ;completed;" + want + ";;'-r\n"
		if w.Flush() != nil || err != nil || got.String() != want {
			t.Errorf("got %q, want %q: %v", &got, want, err)
		}
	}
}
