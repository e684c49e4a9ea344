package batch

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/schemas"
)

// readWhole holds any file to what a batch needs: it is refused at once or read to its end, its rows are in order, each
// sound one has an id of its own and values that fit, and the results are a table with one row for each and no formula.
// It returns the rows' lines and ids, or nil for a file that is refused.
func readWhole(t *testing.T, text string, reading Reading) (ids []string) {
	reading.Callee = shop
	f, err := Open(strings.NewReader(text), reading)
	if err != nil {
		return nil
	}
	defer f.Close()
	var results strings.Builder
	out, last, taken := NewWriter(&results, f, CSV, ','), 0, map[string]bool{}
	for r, err := range f.rows("") {
		if err != nil || r.line < last || r.line == last && r.item == 0 {
			t.Fatalf("line %d follows %d: %v", r.line, last, err)
		}
		if r.fault == nil && (taken[r.start.ID] || !utf8.ValidString(r.start.Input)) {
			t.Fatalf("line %d has the start %+v", r.line, r.start)
		}
		for name, value := range r.start.Context {
			if fitted, err := fieldtype.Fit(shop.Machine.Field(name).Field, value); err != nil || fitted != value {
				t.Fatalf("line %d gives %s the value %#v: %v", r.line, name, value, err)
			}
		}
		last, taken[r.start.ID], ids = r.line, true, append(ids, strconv.Itoa(r.line)+" "+r.start.ID)
		if err := out.write(&Result{Line: r.line, Fault: r.fault, cells: r.cells}); err != nil {
			t.Fatal(err)
		}
	}
	if err := out.Flush(); err != nil {
		t.Fatal(err)
	}
	table, err := csv.NewReader(strings.NewReader(results.String())).ReadAll()
	if err != nil || len(ids) != f.Rows || len(table) != f.Rows+1 {
		t.Fatalf("%d rows were counted and %d read, and the results are %q: %v", f.Rows, len(ids), &results, err)
	}
	for _, cell := range slices.Concat(table...) {
		if strings.HasPrefix(cell, "=") || strings.HasPrefix(cell, "@") {
			t.Fatalf("the results have the formula %q", cell)
		}
	}
	return ids
}

// Text in any format is read whole, and gives the same runs when it is saved on Windows.
func FuzzText(f *testing.F) {
	for _, text := range []string{
		"input,qty,unitPrice\n\"a\nb\",1,2.5\n5\" nail,2,\"1,234\"\n\"open,3,1\ntotal,6,\n",
		"sep=;\nOrders\n\n;input; Unit Price ;rush\n7;\" x\";1.234,5;yes\n8;=A1;#N/A;\n",
		"\"input\"\t\"id\"\n\"1\"\t\"Hello\tx\n\"2\"\t\"two\nlines\"\t12\"\n",
		`{"input":"a","qty":1}` + "\n" + `{"unitPrice":"1,5","Rush":1,"other":[null]}`,
		"[{\"input\":\"a\"}, 7,\n \"b\"]\n{\n\"qty\":2}",
		"\xff\xfei\x00n\x00p\x00u\x00t\x00\n\x00a\x00",
	} {
		f.Add(text, true)
	}
	f.Fuzz(func(t *testing.T, text string, carry bool) {
		for _, format := range []Format{CSV, JSONL, Lines} {
			reading := Reading{Format: format, Guessed: true, Carry: carry}
			ids := readWhole(t, text, reading)
			if !utf8.ValidString(text) || strings.Contains(text, "\r") {
				continue
			}
			saved := codec.ByteOrderMark + strings.ReplaceAll(codec.Unmarked(text), "\n", "\r\n")
			if again := readWhole(t, saved, reading); !slices.Equal(again, ids) {
				t.Fatalf("as %s it has the rows %q, but from Windows %q", format, ids, again)
			}
		}
	})
}

// The parts are fuzzed before they are packed, since hardly any change to the archive would pass its checksums.
func FuzzWorkbook(f *testing.F) {
	f.Add(`<workbookPr date1904="1"/>`, "[h]:mm", "<si><t>qty</t></si><si><r><t>a_x000D_</t></r></si>",
		`<row r="3"><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row><row r="4"><c r="A4" s="1"><v>46085.5</v></c><c r="B4"><v>5</v></c></row>`+
			`<row r="5"><c t="s"><v>2</v></c></row>`, `<mergeCell ref="B4:B5"/>`)
	f.Add(`<calcPr fullCalcOnLoad="1"/>`, "00000", "",
		`<row r="2"><c><v>1.5E-7</v></c></row><row r="3"><c><f>B1</f><v>0</v></c></row><row><c t="inlineStr"><is><t>=x</t></is></c></row>`, "")
	f.Fuzz(func(t *testing.T, settings, format, texts, rows, merges string) {
		readWhole(t, workbook{settings, format, texts, rows, merges}.pack(t), Reading{Format: Workbook, Carry: true})
	})
}

// A workbook whose bytes are damaged is refused, or is read as it was saved.
func FuzzDamagedWorkbook(f *testing.F) {
	saved, err := os.ReadFile("testdata/orders.xlsx")
	if err != nil {
		f.Fatal(err)
	}
	want := describe(rowsOf(f, string(saved), "", Reading{Format: Workbook}))
	f.Add(uint(0), byte(0))
	f.Add(uint(1088), byte(7)) // in the styles, which make a date of a number
	f.Fuzz(func(t *testing.T, at uint, flip byte) {
		damaged := slices.Clone(saved)
		damaged[at%uint(len(saved))] ^= flip
		if readWhole(t, string(damaged), Reading{Format: Workbook}) == nil {
			return
		}
		if got := describe(rowsOf(t, string(damaged), "", Reading{Format: Workbook})); !slices.Equal(got, want) {
			t.Fatalf("got %q", got)
		}
	})
}

// Each reading of a number is one in JSON with the digits that were written, and JSON's own spelling keeps its value.
func FuzzNumber(f *testing.F) {
	for _, text := range []string{"1,234.50", "1.234", "−12'000,5", "12,34,567", "1.5e-3", "+007", ".5"} {
		f.Add(text)
	}
	significant := func(text string) string {
		return strings.TrimLeft(strings.Join(digitRuns.FindAllString(text, -1), ""), "0")
	}
	f.Fuzz(func(t *testing.T, text string) {
		n := readings(text)
		for _, reading := range []string{n.point, n.comma} {
			if reading != "" && (!json.Valid([]byte(reading)) || significant(reading) != significant(text)) {
				t.Fatalf("%q is read as %q", text, reading)
			}
		}
		var want *float64
		if json.Unmarshal([]byte(text), &want) == nil && want != nil {
			if got, err := strconv.ParseFloat(n.point, 64); err != nil || got != *want {
				t.Fatalf("%q is read as %q, want %s", text, n.point, schemas.JSON(want))
			}
		}
	})
}
