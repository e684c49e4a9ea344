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
		b.do(chromedp.Navigate(p[1]))
		for _, width := range []int64{1280, 360} {
			b.do(chromedp.EmulateViewport(width, 640))
			if *screens != "" {
				b.photograph(fmt.Sprint(p[0], "-", width))
			}
			b.until(fmt.Sprintf(`%q && document.querySelector("h1") && document.documentElement.scrollWidth <= innerWidth`, p[0]))
		}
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
