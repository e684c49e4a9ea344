package batch

import (
	"archive/zip"
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

// describe gives each row's line, and its values or its fault.
func describe(rows []row) (got []string) {
	for _, r := range rows {
		text := fmt.Sprint(r.start.Input, " ", schemas.JSON(r.start.Context))
		if r.fault != nil {
			text = r.fault.Error()
		}
		got = append(got, fmt.Sprint(r.line, " ", text))
	}
	return got
}

// LibreOffice 7.4 saved the file. Its second sheet is hidden, and its formats show numbers rounded.
func TestRealWorkbook(t *testing.T) {
	data, err := os.ReadFile("testdata/orders.xlsx")
	if err != nil {
		t.Fatal(err)
	}
	rows := rowsOf(t, string(data), "", Reading{Format: Workbook})
	want := []string{
		"4 Zoë & Co,\ntwo lines " + `{"rush":true,"unitPrice":1.234}`,
		"5 Zoë & Co,\ntwo lines " + `{"rush":false,"unitPrice":0.3}`,
		`6 2026-03-04 {"unitPrice":2500}`,
		`7 "#DIV/0!" in column "Input" is a spreadsheet's error: mend the formula`,
		"8 " + errTotal.Error(),
	}
	if got := describe(rows); !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
	if id := idsOf(t, "id,input,unitPrice\n01236,2026-03-04,2500\n", "", CSV)[0]; rows[2].start.ID != id {
		t.Errorf("saved as CSV, the row %v is another run", rows[2].cells)
	}
	for _, sheet := range []string{"april", "2"} {
		if got := describe(rowsOf(t, string(data), "", Reading{Format: Workbook, Sheet: sheet})); !slices.Equal(got, []string{"2 rug {}"}) {
			t.Errorf("sheet %s has %q", sheet, got)
		}
	}
	if _, err := Open(strings.NewReader(string(data)), Reading{Callee: shop, Format: Workbook, Sheet: "May"}); err == nil || !strings.Contains(err.Error(), `["March" "April"]`) {
		t.Errorf("got %v", err)
	}
}

// workbook is as a program writes one. Its column A is "input".
type workbook struct{ settings, format, texts, rows, merges string }

func (w workbook) pack(t *testing.T) string {
	relations := func(kinds ...string) (text string) {
		for _, kind := range kinds {
			text += fmt.Sprintf(`<Relationship Id="%s" Type="types/%[1]s" Target="/xl/%[1]s.xml"/>`, kind)
		}
		return "<Relationships>" + text + "</Relationships>"
	}
	var packed strings.Builder
	archive := zip.NewWriter(&packed)
	for name, text := range map[string]string{
		"_rels/.rels":                      relations("officeDocument"),
		"xl/_rels/officeDocument.xml.rels": relations("worksheet", "styles", "sharedStrings"),
		"xl/officeDocument.xml":            `<workbook xmlns:r="r">` + w.settings + `<sheets><sheet name="H" state="hidden"/><sheet name="S" r:id="worksheet"/></sheets></workbook>`,
		"xl/sharedStrings.xml":             "<sst><si><t>input</t></si>" + w.texts + "</sst>",
		"xl/worksheet.xml":                 `<worksheet><sheetData><row><c t="s"><v>0</v></c></row>` + w.rows + "</sheetData>" + w.merges + "</worksheet>",
		"xl/styles.xml": `<styleSheet><numFmts><numFmt numFmtId="164" formatCode='` + cmp.Or(w.format, "General") + `'/></numFmts>` +
			`<cellXfs><xf numFmtId="164"/><xf numFmtId="14"/><xf numFmtId="22"/></cellXfs></styleSheet>`,
	} {
		part, err := archive.Create(name)
		if err == nil {
			_, err = part.Write([]byte(text))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestWorkbookCells(t *testing.T) {
	const from1904, uncalculated = `<workbookPr date1904="1"/>`, `<calcPr fullCalcOnLoad="1"/>`
	for _, c := range []struct{ settings, format, cell, want string }{
		{"", "", `<c><v>19.989999999999998</v></c>`, `19.99 `},
		{"", "", `<c><v>9007199254740993</v></c>`, `9007199254740993 `},
		{"", "", `<c><v>1.5E-7</v></c>`, `0.00000015 `},
		{"", "0%", `<c><v>0.125</v></c>`, `0.125 `},
		{"", `[Red]#,##0.00\ "days";[$USD]0.0E+00`, `<c><v>46085</v></c>`, `46085 `},
		{"", "", `<c s="1"><v>46085</v></c>`, `2026-03-04 `},
		{"", "", `<c s="1"><v>46085.5</v></c>`, `2026-03-04T12:00:00 `},
		{"", "", `<c s="2"><v>46085</v></c>`, `2026-03-04T00:00:00 `},
		{from1904, "[$-409]mmm", `<c><v>44623</v></c>`, `2026-03-04 `},
		{"", "h:mm AM/PM", `<c><v>0.39583333333333331</v></c>`, `09:30:00 `},
		{"", "[h]:mm", `<c><v>1.125</v></c>`, `27:00:00 `},
		{"", "", `<c t="inlineStr"><is><r><t> a_x000D_
</t></r><r><t>_x005F_x0041_</t></r><rPh><t>guide</t></rPh></is></c>`, "a\n_x0041_ "},
		{"", "", `<c><f>B1</f><v></v></c>`, `the cell in column 1 is a formula that was never calculated`},
		{uncalculated, "", `<c><f>B1</f><v>0</v></c>`, `the cell in column 1 is a formula that was never calculated`},
		{"", "", `<c><f>B1</f><v>0</v></c>`, `0 `},
		{"", "", `<c t="e"><v>#PYTHON!</v></c>`, `the cell in column 1 is a spreadsheet's error`},
		{"", "", `<c r="C2"><v>1</v></c>`, `"1" is in column 3, which has no name`},
	} {
		packed := workbook{settings: c.settings, format: c.format, rows: "<row>" + c.cell + "</row>"}.pack(t)
		if got := describe(rowsOf(t, packed, "", Reading{Format: Workbook})); len(got) != 1 || !strings.HasPrefix(got[0], "2 "+c.want) {
			t.Errorf("%s with the format %q: got %q, want %q", c.cell, c.format, got, c.want)
		}
	}
}

func TestMergedAmountIsNotGivenTwice(t *testing.T) {
	const text = `<c t="s"><v>0</v></c>`
	packed := workbook{
		texts:  "<si><t>qty</t></si>",
		rows:   "<row>" + text + `<c t="s"><v>1</v></c></row><row>` + text + "<c><v>5</v></c></row><row>" + text + "</row>",
		merges: `<mergeCell ref="B3:B4"/>`,
	}.pack(t)
	want := []string{`3 input {"qty":5}`, "4 the cell in column 2 is a number that is merged with the row above: give each row its own"}
	if got := describe(rowsOf(t, packed, "", Reading{Format: Workbook})); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWorkbooksInDoubtAreRefused(t *testing.T) {
	whole := workbook{rows: `<row><c><v>1</v></c></row>`}.pack(t)
	for want, packed := range map[string]string{
		`not a whole`:                   whole[:len(whole)/2],
		`damaged.*syntax`:               workbook{rows: `<row><c><v>1</v></c></row><row><c>`}.pack(t),
		`damaged.*row 2 follows row 3`:  workbook{rows: `<row r="3"><c><v>1</v></c></row><row r="2"><c><v>2</v></c></row>`}.pack(t),
		`damaged.*row 1 follows row 1`:  workbook{rows: `<row r="1"><c><v>1</v></c></row>`}.pack(t),
		`damaged.*cell A2 is missing`:   workbook{rows: `<row><c r="A2" t="s"><v>9</v></c></row>`}.pack(t),
		`damaged.*no column`:            workbook{rows: `<row><c r="ZZZZZZZZZZZZZZZZ2"><v>9</v></c></row>`}.pack(t),
		`unpacks to more than \d\d MiB`: workbook{rows: strings.Repeat(" ", 24<<20)}.pack(t),
		`larger than the limit`:         workbook{rows: strings.Repeat(`<row><c r="XFD2"><v>1</v></c></row>`, 9000)}.pack(t),
		`longer than the limit`: workbook{
			texts: "<si><t>" + strings.Repeat("x", 1<<20) + "</t></si>", rows: "<row>" + strings.Repeat(`<c t="s"><v>1</v></c>`, 65) + "</row>",
		}.pack(t),
	} {
		_, err := Open(strings.NewReader(packed), Reading{Callee: shop, Format: Workbook})
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
