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

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

var shop = func() *machine.Callee {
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
		"JSON Lines": `{"Input":"Zoë,\ntwo lines","unitPrice":19.5,"rush":true}` + "\r\n\n" + `{"unitPrice":"3","input":"tea","rush":null}`,
	} {
		t.Run(name, func(t *testing.T) {
			format := CSV
			if name == "JSON Lines" {
				format = JSONL
			}
			var got []string
			for _, r := range rowsOf(t, text, "", Reading{Format: format}) {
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
		{CSV, "March orders,\n\ninput,qty\na,1\n", `line 1, "March orders,", is not a header, and line 3`},
		{CSV, "Input\ninput,qty\na,1\n", `line 1, "Input", is not a header, and line 2`},
		{CSV, "kettle,1\ntea,2\n", `line 1, "kettle,1", names no input field`},
		{CSV, "id,thread\n1,a\n", `no column is named input`},
		{CSV, "i\x00n\x00p\x00u\x00t\x00\n\x00", `line 1: .*NUL.*UTF-8`},
		{CSV, "input,qty\n\"a\nb,2\nsaid \"no\" twice\",1\n", `line 2, .* goes wrong on line 4`},
		{JSONL, "\n{\"inptu\":\"a\"}\n", `line 2: key "inptu" .*did you mean input\?`},
		{JSONL, "[\n{\"input\":\"a\"}\n]\n", `line 1, .*one object a line`},
		{Lines, "input\tqty\na\t1\n", `line 1, .*--format csv`},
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
		{CSV, "input,qty\n\"a\nb\",x\n\nc,1,2\nd\ncaf\xe9,1\ninput,qty\n\" e \",1\nTotal,4\n", []string{
			`2 field qty .*"x"`, `5 "2" is in column 3`, `6 "d" has 1 of`, `7 "caf\\xe9" is not UTF-8`, `8 .*repeats the header`, `9  e $`, `10 "Total" looks like the sum`,
		}},
		{CSV, "input,qty\n\n\"open,1\nb,2\n\"c\",3\n\"d\"e,4\n 5\" nail,5\n \"f,g\",6\n\"cut,7\ntotal,8\nh,9", []string{
			`3 .*must end with one`, `4 b$`, `5 c$`, `6 .*must end with one`, `7 5" nail$`, `8 .*space before its quote`, `9 .*must end with one`, `10 total$`, `11 h$`,
		}},
		{CSV, "input\nyes, please; now\n", []string{`2 yes, please; now$`}},
		{JSONL, "{\"input\":\"a\"}\n{\"input\":\n7\n{\"qyt\":1}\n{\"qty\":1,\"qty\":2}\n{\"qty\":1.5}\n{\"input\":{\"k\":9007199254740993}}", []string{
			`1 a$`, `2 .*not one JSON object`, `3 .*not a JSON object`, `4 .*did you mean qty`, `5 .*given twice`, `6 .*whole number`, `7 \{"k":9007199254740993\}$`,
		}},
		{Lines, " a, \"b\"\n\n\xff!\nc", []string{`1  a, "b"$`, `3 .*not UTF-8`, `4 c$`}},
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

func TestNumbers(t *testing.T) {
	for _, c := range []struct{ field, text, decimal, want string }{
		{"unitPrice", "1.234", "", `"1.234" could be 1.234 or 1234: give --decimal`},
		{"qty", "1.000", "", `could be 1.000 or 1000`},
		{"unitPrice", "1,5", "", `--decimal comma if it is 1.5`},
		{"unitPrice", "1,234.5", "", `--decimal point if it is 1234.5`},
		{"unitPrice", "1.234", ".", `^1.234$`},
		{"unitPrice", "1.234", ",", `^1234$`},
		{"unitPrice", "-1.234,5", ",", `^-1234.5$`},
		{"unitPrice", "1.5", ",", `does not have the decimal mark`},
		{"unitPrice", "1,5", ".", `does not have the decimal mark`},
		{"unitPrice", "0.125", "", `^0.125$`},
		{"unitPrice", "+.5", "", `^0.5$`},
		{"unitPrice", "$4", "", `takes a number, not "\$4"`},
		{"qty", "007", "", `^7$`},
		{"qty", "9007199254740993", "", `^9007199254740993$`},
		{"qty", "1.23457E+11", "", `how a spreadsheet rounds`},
	} {
		got, err := readNumber(&shop.Machine.Field(c.field).Field, c.text, c.decimal)
		if err != nil {
			got = err.Error()
		}
		if !regexp.MustCompile(c.want).MatchString(schemas.Text(got)) {
			t.Errorf("%s with mark %q: got %v, want %s", c.text, c.decimal, got, c.want)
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
		text := rapid.SampledFrom([]string{"input,id\n", "input, id\n", "input\n"}).Draw(t, "header") + rapid.StringMatching(`[a ",\n]{0,40}`).Draw(t, "rows")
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
