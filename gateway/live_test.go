package gateway

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestAPageJoinsAChildsCallAndHearsNothingOfOtherRuns(t *testing.T) {
	t.Parallel()
	r, spoken, finish := newRig(t), make(chan struct{}), make(chan struct{})
	r.intercept(func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if call.Agent == "screener" && must(call.Input()) == "Tile" {
			call.Stream("screening a tile")
			close(spoken)
			select {
			case <-finish:
			case <-ctx.Done():
			}
		} else if call.Run != "c1" || call.Agent == "reader" {
			call.Stream("unheard")
		}
		return stageworker.Result{}, nil
	})
	must(r.Client().Start(t.Context(), client.Start{Machine: "claim", ID: "c1", Input: "5 Tile"}))
	<-spoken
	reply, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, r.url+"/runs/c1/live", nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	heard, lines := "", bufio.NewScanner(reply.Body)
	for !strings.Contains(heard, "screening a tile") && lines.Scan() {
		heard += lines.Text() + "\n"
	}
	r.claim("c2", "5 Slate")
	close(finish)
	for lines.Scan() { // until the run has ended
		heard += lines.Text() + "\n"
	}
	if lines.Err() != nil || !strings.Contains(heard, "screening a tile") || strings.Contains(heard, "unheard") || !strings.HasSuffix(heard, "event: moved\ndata: null\n\n") {
		t.Errorf("the page has heard, with %v:\n%s", lines.Err(), heard)
	}
	r.get("/runs/none/live").expect(t, 404)
}

func TestBrowserWatchesARunMove(t *testing.T) {
	t.Parallel()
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
	b.open(r.url + "/runs/c1")
	b.sees("#waits", "For amount, summary from reader")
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
	t.Parallel()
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
	b.open(r.url + "/runs/c1")
	b.until(listening)
	close(opened)
	b.sees("#tokens", "Your refund is 50")
	close(seen)
	b.sees("#tokens", "You will get 120")
	b.until(`!document.querySelector("#tokens").innerText.includes("refund")`)
}
