//go:build linux

package bench

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

const invoices = `
fsm:
  name: invoice
  initialState: read
  context: { customer: { type: string, input: true }, cents: { type: int, input: true } }
  states:
    read: { call: echo, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.customer }} owes {{ context.cents }}" }
`

// workbookOf packs the rows of a sheet.
func workbookOf(b *testing.B, rows string) string {
	const relation = `<Relationships><Relationship Id="r" Type="types/%s" Target="/xl/%[1]s.xml"/></Relationships>`
	var packed strings.Builder
	archive := zip.NewWriter(&packed)
	for name, text := range map[string]string{
		"_rels/.rels":                      fmt.Sprintf(relation, "officeDocument"),
		"xl/_rels/officeDocument.xml.rels": fmt.Sprintf(relation, "worksheet"),
		"xl/officeDocument.xml":            `<workbook xmlns:r="r"><sheets><sheet name="S" r:id="r"/></sheets></workbook>`,
		"xl/worksheet.xml":                 "<worksheet><sheetData>" + rows + "</sheetData></worksheet>",
	} {
		must(io.WriteString(must(archive.Create(name))(b), text))(b)
	}
	must(0, archive.Close())(b)
	return packed.String()
}

// BenchmarkBatch gives the same rows to batch in each format, and to the Go client with as many in flight.
func BenchmarkBatch(b *testing.B) {
	sizes(b, 500, func(s *stage, n int) {
		const window = 32
		s.apply(invoices)
		dir, scans := s.b.TempDir(), s.b.TempDir()
		cell := func(text string) string { return `<c t="inlineStr"><is><t>` + text + "</t></is></c>" }
		var csv, jsonl, sheet strings.Builder
		csv.WriteString("input,customer,cents\n")
		sheet.WriteString("<row>" + cell("input") + cell("customer") + cell("cents") + "</row>")
		for i := range n {
			input, customer := noise(), fmt.Sprint("Zoë ", i)
			fmt.Fprintf(&csv, "x%s,%s,%d\n", input, customer, 1000+i)
			fmt.Fprintf(&jsonl, `{"input": "x%s", "customer": %q, "cents": %d}`+"\n", input, customer, 1000+i)
			fmt.Fprintf(&sheet, "<row>%s%s<c><v>%d</v></c></row>", cell("x"+input), cell(customer), 1000+i)
			folder := filepath.Join(scans, fmt.Sprint("c", i%customers))
			s.check(os.MkdirAll(folder, 0o700))
			rig.Write(s.b, folder, fmt.Sprint(i, ".txt"), strings.Repeat(input, 16))
		}
		owed := func(i int) string { return fmt.Sprintf("Zoë %d owes %d", i, 1000+i) }
		s.b.ReportMetric(float64(n)*1000/s.rate(n, window, func(i int) error {
			return s.run(client.Start{Machine: "invoice", Input: noise(), Context: map[string]any{"customer": fmt.Sprint("Zoë ", i), "cents": 1000 + i}}, owed(i))
		}), "client-ms")
		for format, content := range map[string]string{"csv": csv.String(), "jsonl": jsonl.String(), "xlsx": workbookOf(s.b, sheet.String())} {
			path := rig.Write(s.b, dir, "rows."+format, content)
			for _, what := range []string{format, format + "-again"} {
				s.counted(what, n, func() (right int) {
					for line := range strings.Lines(s.Stagebell("batch", "invoice", path, "--id", format).Output(s.b)) {
						if strings.Contains(line, owed(right)) {
							right++
						}
					}
					return right
				})
			}
		}
		for _, what := range []string{"folder", "folder-again"} {
			s.counted(what, n, s.prints(",completed,4096,", "batch", "copy", scans))
		}
	})
}
