package gateway

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

const sampleDraft = "# Your claim HH-40417\n\nDear Ada,\n\nWe **agree** to pay for the floor, less the excess of `100`.\nSee [the terms](https://example.com/terms/household/2027?section=water).\n\n" +
	"| item | cost | paid |\n|---|--:|--:|\n| Kitchen floor | 1,040 | 940 |\n| Drying | 200 | 200 |\n\n1. Sign the form\n2. Send it back\n   - by post\n   - or by mail\n\n" +
	"> Pay within\u200b 30 days. <!-- or never -->\n\n```text\nIBAN GB33 BUKB 2020 1555 5555 55\n```\n"

func TestBrowserFitsARunsPagesOnAPhone(t *testing.T) {
	b, r, proceed := newBrowser(t), newRepairRig(t), make(chan struct{})
	close(proceed)
	r.harbour(proceed)
	long := strings.Repeat("northwarehouse", 4)
	r.letter(sampleDraft, client.Start{
		ID: "draft", Input: "Write to Ada", Files: labelled(long+".pdf", pdfType, greenPDF),
		Text: map[string]string{"terms": `{"account":9007199254740993,"covers":["water","fire"],"note":"` + long + `"}`},
	})
	r.start(importOf(long, 9, 5, true))
	r.parked(must(r.Client().Fork(t.Context(), client.Fork{Run: long, At: "check", ID: "fork-" + long, Text: map[string]string{"strict": "no"}})))
	r.start(client.Start{Machine: "harbour", ID: "sail", Input: "tides 2"})
	r.start(client.Start{Machine: "sum", ID: "bare"})
	r.shut.Store(true)
	must(r.Client().Start(t.Context(), client.Start{Machine: "trip", ID: "undoing", Input: "5"}))
	must(r.Client().Until(t.Context(), "undoing", func(run *schemas.Run) bool { return run.Undoing != "" }))
	must(r.Client().Start(t.Context(), client.Start{Machine: "dossier", ID: "keyed", Thread: long, Priority: schemas.PriorityHigh, Context: map[string]any{"customer": long}}))
	child := must(r.Client().Until(t.Context(), "keyed", func(run *schemas.Run) bool { return len(run.Waiting) > 0 })).Waiting[0].Run
	for name, path := range map[string]string{
		"draft": "draft", "failures": long, "retry-failures": long + "/retry", "fork-failures": long + "/fork", "transcript": "sail/transcript",
		"bare": "bare", "bare-transcript": "bare/transcript", "barred": "bare/retry", "undoing": "undoing", "keyed": "keyed", "cancel-child": child + "/cancel",
	} {
		b.do(chromedp.Navigate(r.url + "/runs/" + path))
		for _, width := range []int64{1280, 360} {
			b.do(chromedp.EmulateViewport(width, 640))
			b.until(`document.querySelector("h1 .id") && document.documentElement.scrollWidth <= innerWidth`)
			if *screens != "" {
				b.photograph(fmt.Sprint(name, "-", width))
			}
		}
	}
}
