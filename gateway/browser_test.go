package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	b := &browser{t, peertools.Chromium(t)}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for an expression to hold, through any navigation.
func (b *browser) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("%s never held (%v):\n%s", expression, err, text)
		}
	}
}

func (b *browser) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

func (b *browser) click(selector string) { b.t.Helper(); b.do(chromedp.Click(chromedp.CSS(selector))) }

func (b *browser) enter(field, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(`[name="field.`+field+`"]`), text))
}

const listening = `"listening" in document.documentElement.dataset`

func TestBrowserWatchesARunMove(t *testing.T) {
	b, r := newBrowser(t), newRig(t)
	speak, finish := make(chan struct{}), make(chan struct{})
	r.intercept(func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if call.Agent != "reader" {
			return stageworker.Result{}, nil
		}
		for _, gate := range []chan struct{}{speak, finish} {
			select {
			case <-gate:
				call.Stream("Reading <i>the claim</i>. ")
			case <-ctx.Done():
			}
		}
		return stageworker.Result{}, call.Spend(schemas.Usage{Requests: 1, InputTokens: 900, OutputTokens: 100, Cost: 0.25})
	})
	must(r.Client().Start(t.Context(), client.Start{Machine: "claim", ID: "c1", Input: "5 Tile"}))
	b.do(chromedp.Navigate(r.url + "/runs/c1"))
	b.sees("#waits", "For amount from reader")
	b.until(`document.querySelector(".sb-current").dataset.state == "read" && (window.same = true) && ` + listening)
	close(speak)
	b.sees("#tokens", "Reading <i>the claim</i>.")
	close(finish)
	b.sees("#status", "completed")
	b.sees("#timeline", "ledger")
	b.sees("#cost", "0.25")
	b.sees("#tokens", "Reading <i>the claim</i>.")
	b.until(`window.same && document.querySelector(".sb-current").dataset.state == "paid" && !document.querySelector("#waits, #cancel")`)
	b.click("#timeline a")
	b.sees("#heading", "child of c1")
}

func TestBrowserShowsTheTextSoFarAndDropsThatOfAFailedAttempt(t *testing.T) {
	b, r := newBrowser(t), newRig(t)
	r.Apply("agents: [{ id: reader, type: external, retry: { attempts: 2, backoff: 1ms } }]")
	spoken, opened, seen := make(chan struct{}), make(chan struct{}), make(chan struct{})
	r.intercept(func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if call.Attempt > 1 {
			call.Stream("You will get 120")
			<-ctx.Done()
			return stageworker.Result{}, ctx.Err()
		}
		call.Stream("Your refund")
		close(spoken)
		for _, gate := range []chan struct{}{opened, seen} {
			select {
			case <-gate:
				call.Stream(" is 50")
			case <-ctx.Done():
			}
		}
		return stageworker.Result{}, errors.New("broken off")
	})
	must(r.Client().Start(t.Context(), client.Start{Machine: "reader", ID: "c1"}))
	<-spoken
	b.do(chromedp.Navigate(r.url + "/runs/c1"))
	b.until(listening)
	close(opened)
	b.sees("#tokens", "Your refund is 50")
	close(seen)
	b.sees("#tokens", "You will get 120")
	b.until(`!document.querySelector("#tokens").innerText.includes("refund")`)
}

func TestBrowserShowsMarkupAsText(t *testing.T) {
	b, r := newBrowser(t), newRig(t)
	const text = `</textarea><script>window.ran = true</script><img src=x onerror="window.ran = true">`
	const inert = `!window.ran && !document.querySelector("main script, main img")`
	b.do(chromedp.Navigate(r.url + "/inbox"))
	r.claim("c1", "500 "+text)
	b.sees(".question", text) // by a live update
	b.until(inert)
	b.do(chromedp.Navigate(r.url + "/runs/c1"))
	b.sees("#context", text)
	b.until(inert)
}

func TestBrowserSignsInByTheLoggedURL(t *testing.T) {
	b, r := newBrowser(t), newRig(t)
	r.claim("c1", "500 Roof")
	s := listen(t, Config{Token: testToken, Ports: r.ports})
	s.Attach(r.Client(), true)
	b.do(chromedp.Navigate(s.url() + "runs/c1"))
	b.sees("h1", "Sign in")
	b.until(`location.hash = "#token=` + testToken + `"`)
	b.sees("#status", "waiting")
	b.until(fmt.Sprintf(`document.cookie == "" && location.href == %q && %s`, strings.TrimSuffix(s.url(), "/")+"/runs/c1", listening))
}
