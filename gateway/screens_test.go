package gateway

import (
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

func TestBrowserFitsEveryPageOnAPhone(t *testing.T) {
	b, r := newBrowser(t), newRig(t)
	r.furnish()
	locked := listen(t, Config{Token: testToken})
	locked.Attach(r.Client(), false)
	for _, p := range [][2]string{
		{"run", "/runs/claim-2291"}, {"runs", "/"}, {"failed", "/runs/claim-2284"}, {"inbox", "/inbox"}, {"machines", "/machines"},
		{"machine", "/machines/claim"}, {"workers", "/workers"}, {"refused", "/refused"}, {"fork", "/runs/claim-2291/fork"},
		{"retry", "/runs/claim-2284/retry"}, {"cancel", "/runs/claim-2291/cancel"}, {"missing", "/runs/none"}, {"login", ""},
	} {
		url := r.url + p[1]
		if p[1] == "" {
			url = locked.url()
		}
		b.do(chromedp.Navigate(url))
		for _, width := range []int64{1280, 360} {
			b.do(chromedp.EmulateViewport(width, 640))
			b.until(`document.querySelector("h1") && document.documentElement.scrollWidth <= innerWidth`)
			if *screens != "" {
				b.photograph(fmt.Sprint(p[0], "-", width))
			}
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
