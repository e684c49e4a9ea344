package gateway

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

var screens = flag.String("screens", "", "save a picture of every page, wide and narrow, light and dark, in this folder")

// furnish gives every page something to show.
func (r *rig) furnish() {
	r.intercept(func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if *screens != "" { // so that the bars have lengths
			time.Sleep(time.Duration(len(call.Agent)*len(call.Run)%7+3) * 150 * time.Millisecond)
		}
		if call.Agent != "reader" {
			return stageworker.Result{}, nil
		}
		if call.Run == "claim-2291" && call.Attempt == 1 {
			return stageworker.Result{}, errors.New("the model is overloaded")
		}
		return stageworker.Result{}, call.Spend(schemas.Usage{Requests: 2, InputTokens: 3120, OutputTokens: 284, Cost: 0.0136})
	})
	r.shut.Store(true)
	r.claim("claim-2284", "62 A cracked pane in the porch.")
	r.shut.Store(false)
	r.claim("claim-2286", "48.5 A new lock for the shed.")
	r.claim("claim-2288", "385 A freezer and its contents, after a power cut.")
	r.start(client.Start{Machine: "survey", ID: "survey-of-the-roof-and-gutters-at-the-north-warehouse-after-the-storm"})
	r.refuse("stagebell.input.claims", "140 A bicycle, stolen from the station.")
	r.refuse("stagebell.answer.claim-2288.verdict", "maybe")
	r.start(client.Start{
		Machine: "claim", ID: "claim-2291", Input: "1240 A burst pipe soaked the kitchen floor.",
		Context: map[string]any{"checks": map[string]any{"policy": "HH-40417", "excess": 100, "covers": []string{"water", "fire"}, "earlierClaims": 0}},
		Files:   map[string]io.Reader{"receipt": strings.NewReader(strings.Repeat("scan", 46_000))},
	})
}

// longName is as long as a name may be, with nowhere to break.
var longName = strings.Repeat("Warehouse", schemas.MaxNameLength/9)

// crowd adds long names, runs that are held back, and some hours of work.
func (d *helpdesk) crowd() {
	d.Apply(strings.ReplaceAll(`
fsm:
  name: LONG
  description: LONG LONG
  initialState: LONG
  context: { LONG: { type: string, input: true, index: true, default: LONG } }
  states: { LONG: { call: LONGs, transitions: [{ toState: done }] }, done: { terminal: true } }
`, "LONG", longName[1:]))
	must(d.Client().Start(d.t.Context(), client.Start{Machine: longName[1:], ID: longName, Input: longName + longName}))
	d.jam()
	for i, input := range []string{"Please vet my refund of the copper kettle.", "A hard question about an invoice.", "This one will break.", "Will you lend me one?"} {
		d.ticket(fmt.Sprint("ticket-", 4410+i), []string{"Acme Ltd", longName}[i%2], input)
	}
}

func TestBrowserFitsEveryPageOnAPhone(t *testing.T) {
	t.Parallel()
	b, d, empty := newBrowser(t), newHelpdesk(newRig(t)), listen(t, Config{})
	empty.Attach(meshtest.New(t).Client(), false)
	locked := listen(t, Config{Token: testToken})
	locked.Attach(d.Client(), false)
	if *screens != "" { // so that the charts have bars
		for hour := range 12 {
			for i := range 2 + hour*7%5 {
				d.ticket(fmt.Sprint("t", hour, "-", i), fmt.Sprint("Customer ", i), []string{"easy", "easy", "break"}[(hour+i)%3])
			}
			d.Advance(time.Hour)
		}
	}
	d.crowd()
	d.furnish()
	urls := [][2]string{{"login", locked.url()}}
	for _, tab := range []string{"", "inbox", "overview", "machines", "workers", "refused"} {
		urls = append(urls, [2]string{cmp.Or(tab, "runs"), d.url + "/" + tab}, [2]string{cmp.Or(tab, "runs") + "-empty", empty.url() + tab})
	}
	for _, p := range [][2]string{
		{"runs-filtered", "/?machine=ticket&status=failed&error=mailbox&where=tier=free"}, {"runs-refused", "/?since=soon"},
		{"retry-all", "/bulk/retry?machine=ticket"}, {"cancel-all", "/bulk/cancel?search=" + longName},
		{"overview-field", "/overview?machine=ticket&by=customer&period=" + time.Now().UTC().Format("2006-01")},
		{"machine", "/machines/claim"}, {"machine-described", "/machines/ticket"}, {"machine-long", "/machines/" + longName[1:]},
		{"start", "/machines/claim/start"}, {"answer", "/runs/claim-2291/answer"}, {"inbox-filtered", "/inbox?machine=ticket&where=tier=free"},
		{"run", "/runs/claim-2291"}, {"run-long", "/runs/" + longName}, {"failed", "/runs/claim-2284"}, {"fork", "/runs/claim-2291/fork"},
		{"retry", "/runs/claim-2284/retry"}, {"cancel", "/runs/claim-2291/cancel"}, {"transcript", "/runs/claim-2291/transcript"}, {"missing", "/runs/none"},
	} {
		urls = append(urls, [2]string{p[0], d.url + p[1]})
	}
	for _, p := range urls {
		if strings.HasPrefix(p[1], d.url) && p[0] != "missing" && p[0] != "runs-refused" {
			fetch(t, "GET", p[1], "").expect(t, 200)
		}
		b.open(p[1])
		b.look(p[0])
	}
}

// look holds a page to a desktop's width and to a phone's.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		if *screens != "" {
			b.photograph(fmt.Sprint(name, "-", width))
		}
		b.until(fmt.Sprintf(`%q && innerWidth == %d && document.querySelector("h1") && document.documentElement.scrollWidth <= innerWidth`, name, width))
	}
}

func (b *browser) photograph(name string) {
	for _, scheme := range []string{"light", "dark"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))
		picture := must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))
		if err := os.WriteFile(filepath.Join(*screens, name+"-"+scheme+".png"), picture, 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}

func TestBrowserFitsEveryFormOnAPhone(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	s := listen(t, Config{Token: testToken})
	s.Attach(r.Client(), false)
	b.open(s.url() + "inbox#token=" + testToken)
	b.has("#nothing")
	b.look("inbox-empty")

	long := "refund-of-the-" + strings.Repeat("very-", 9) + "long-order"
	r.start(client.Start{Machine: "refund", ID: long, Input: "a lamp", Text: map[string]string{"customer": strings.Repeat("Acme", 30)}})
	r.start(client.Start{Machine: "appeal", ID: "appeal-17", Input: "the **second** lamp"})
	r.asksToMail("mail-4", map[string]any{"to": "ann@shop.example", "body": "Dear Ann,\n\nit is paid.", "speed": "slow", "copies": []any{"bo"}, "amount": 80})
	b.open(s.url() + "inbox")
	b.typeIn(cardOf(long), "field.comment", "As agreed")
	r.give(long, "note", "It is now two lamps.")
	b.poll()
	b.has(".moved")
	b.look("inbox-full")

	r.start(client.Start{Machine: "intake", ID: "intake-9"})
	b.open(s.url() + "runs/intake-9/answer")
	b.attach("photo", "crate.txt", "a crate")
	b.enter("tags", "red\nfragile")
	b.enter("weight", "11")
	b.enter("count", "two\r")
	b.has(".fault")
	b.look("answer-refused")
	b.retype("field.weight", "1")
	b.click(".again input")
	b.retype("field.count", "2\r")
	b.sees("#taken", "taken")
	b.look("answer-taken")

	b.open(s.url() + "machines/order/start")
	b.click("form summary")
	b.look("start")
}

const sampleDraft = "# Your claim HH-40417\n\nDear Ada,\n\nWe **agree** to pay for the floor, less the excess of `100`.\nSee [the terms](https://example.com/terms/household/2027?section=water).\n\n" +
	"| item | cost | paid |\n|---|--:|--:|\n| Kitchen floor | 1,040 | 940 |\n| Drying | 200 | 200 |\n\n1. Sign the form\n2. Send it back\n   - by post\n   - or by mail\n\n" +
	"> Pay within\u200b 30 days. <!-- or never -->\n\n```text\nIBAN GB33 BUKB 2020 1555 5555 55\n```\n"

func TestBrowserFitsARunsPagesOnAPhone(t *testing.T) {
	t.Parallel()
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
		b.open(r.url + "/runs/" + path)
		b.has("h1 .id")
		b.look(name)
	}
}
