package gateway

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestBrowserGivesABacklogTheMostTime(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	start := func(n int, input string) (ids []string) {
		for range n {
			ids = append(ids, must(d.Client().Start(t.Context(), client.Start{Machine: "ticket", Input: input})))
		}
		return ids
	}
	for _, id := range start(191, "hard") {
		d.parked(id)
	}
	d.settle(start(3*sampledRuns, "easy")...) // they are all that a sample of the newest sees, and only of triage
	b.open(d.url + "/machines/ticket")
	b.sees("#state\\.review", "most time")
	b.sees("#state\\.review", "191")
	b.until(`document.querySelectorAll("#states .status").length == 1 && document.querySelector(".sb-current").dataset.state == "review"`)
}

func TestTheMeanStayIsFromEachRunsEntry(t *testing.T) {
	t.Parallel()
	d := newHelpdesk(newRig(t))
	d.ticket("t1", "acme", "hard")
	d.ticket("t2", "acme", "hard")
	var sum schemas.Time
	for _, id := range []string{"t1", "t2"} {
		d.Advance(time.Hour)
		d.give(id, "seen", "yes")
		sum += d.parked(id).Waiting[0].Since
	}
	counts := must(collect(d.Client().Census(t.Context(), client.Filter{Machine: "ticket"})))
	if len(counts) != 1 || counts[0].Entered.Sub(sum/2).Abs() > 2*time.Millisecond {
		t.Errorf("got %+v, want a mean of %d", counts, sum/2)
	}
}

func TestBrowserDescribesAMachine(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	d.ticket("t1", "acme", "hard")
	d.ticket("t2", "acme", "hard")
	d.ticket("t3", "acme", "easy")
	d.Apply(strings.Replace(tickets, "out of stock", "sold out", 1))
	d.ticket("t4", "acme", "hard")
	b.open(d.url + "/machines/ticket")
	b.sees("#description", "Sorts a customer's message")
	b.sees("#inputs", "Who has written.")
	b.sees("#inputs", `enum: free, paid · indexed · by default "free"`)
	b.sees("#triggers", "0 6 29 2 *, in Europe/Oslo")
	b.sees("#triggers", "-02-29 06:00:00 CET")
	b.sees("#triggers", "POST /hooks/ticket/mailed, signed the github way, if message.kind == 'mail'")
	b.sees("#triggers", "the event failed of survey")
	b.sees("#revision\\.2", "takes new runs\t1\t")
	b.sees("#revision\\.1", "Revision 1\t2\t")
	b.until(`!document.querySelector("#inputs").innerText.includes("seen")`)

	b.enter("customer", "Bolt & Co")
	b.tabTo("#start button.primary")
	b.sees("#context", "Bolt & Co")
}

func TestBrowserChartsRunsFailuresAndCost(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	day := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 1)
	d.Advance(time.Until(day) + 2*time.Hour)
	d.ticket("t1", "acme", "vet")
	d.ticket("t2", "bolt", "break")
	d.Advance(5 * time.Hour)
	for _, id := range []string{"t3", "t4", "t5"} {
		d.ticket(id, "<i>bolt</i>", "easy")
	}
	d.ticket("t6", "acme", "easy")
	b.open(d.url + "/overview?period=" + day.AddDate(0, 0, -1).Format(time.DateOnly))
	b.sees("#costs", "No run started")
	b.tabTo("#later")
	for chart, bars := range map[string]string{"runs": "02:00: 3 75.00%,07:00: 4 100.00%", "failures": "02:00: 1 100.00%", "cost": "02:00: 0.50 50.00%,07:00: 1.00 100.00%"} {
		b.until(fmt.Sprintf(`[...document.querySelectorAll("#chart-%s rect")].map(bar => bar.textContent + " " + bar.getAttribute("height")).join() == %q`, chart, bars))
	}
	b.sees("#chart-cost", "1.50")
	b.sees("#cost\\.ticket", "ticket\t6\t1\t3,000\t1.50")
	b.tabTo("#figures summary")
	b.sees("#figures", "02:00\t3\t1\t1,000\t0.50")
	b.tabTo(`#figures [href*="status=failed"]`)
	b.finds("t2")

	b.open(d.url + "/overview?period=" + day.Format("2006-01"))
	b.sees("#chart-runs", "most: 7, on "+day.Format("2 Jan"))
	b.tabTo(`#costs [href*="by=customer"]`)
	b.sees("#costs tbody", "<i>bolt</i>\t3\t0\t1,500\t0.75")
	b.until(`[...document.querySelectorAll("#costs tbody th")].map(cell => cell.innerText).join() == "<i>bolt</i>,acme,bolt"`)
	b.tabTo("#cost\\.acme a")
	b.finds("t6", "t1")
}

// jam has runs held back in each way.
func (r *rig) jam() {
	r.Apply(`
agents:
  - { id: scarce, type: external, limit: { concurrency: 1 } }
  - { id: outdated, type: command, command: [cat] }
---
fsm: { name: remote, initialState: ask, states: { ask: { call: errand, transitions: [{ toState: done }] }, done: { terminal: true } } }
---
fsm: { name: errand, initialState: go, states: { go: { call: absent, transitions: [{ toState: done }] }, done: { terminal: true } } }
---
fsm: { name: crowd, initialState: go, states: { go: { call: single, transitions: [{ toState: done }] }, done: { terminal: true } } }
---
fsm:
  name: chat
  initialState: talk
  context: { said: { type: string } }
  policy: { concurrency: { max: 1 } }
  states: { talk: { requires: [{ name: said, from: event }], transitions: [{ toState: done }] }, done: { terminal: true } }
`)
	busy := make(chan struct{}, 2)
	block := func(ctx context.Context, _ *stageworker.Call) (stageworker.Result, error) {
		busy <- struct{}{}
		<-ctx.Done()
		return stageworker.Result{}, ctx.Err()
	}
	r.Handle("scarce", block)
	small := stageworker.New(r.Conn(), stageworker.Config{Concurrency: 1, Entries: map[string]string{"outdated": "an-earlier-entry"}})
	small.Handle("single", block)
	small.Handle("outdated", block)
	var running sync.WaitGroup
	running.Go(func() { _ = small.Run(context.WithoutCancel(r.t.Context())) })
	r.t.Cleanup(func() {
		small.Abort()
		running.Wait()
	})
	start := func(machine, id string) {
		must(r.Client().Start(r.t.Context(), client.Start{Machine: machine, ID: id}))
	}
	start("scarce", "first")
	start("crowd", "front")
	<-busy
	<-busy
	start("scarce", "next") // whose call is in the queue already
	start("scarce", "limited")
	for i := range 4 {
		start("crowd", fmt.Sprint("turn", i))
	}
	start("remote", "parent")
	start("chat", "holder")
	start("chat", "keyed")
}

func TestBrowserSaysWhatHoldsEachQueueAndRunBack(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	r.jam()
	b.open(r.url + "/workers")
	b.sees("#agents tbody tr", "no worker")
	b.sees("#agent\\.scarce", "at its limit")
	b.sees("#agent\\.single", "taking turns")
	b.sees("#agent\\.outdated", "behind")
	b.sees("#line\\.chat", "a key")
	b.open(r.url + "/?roots=true")
	b.sees("#run\\.parent", "stuck\nno worker serves absent")
	b.sees("#run\\.limited", "scarce is at its limit")
	b.sees("#run\\.turn3", "waits its turn at single")
	b.sees("#run\\.keyed", "another run has its key")
	b.until(`document.querySelectorAll("#list .status.failed").length == 1 && !document.querySelector("#run\\.first td + td .hint")`)
}

func TestBrowserPausesAndResumes(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	d.ticket("t0", "acme", "easy")
	b.open(d.url + "/workers")
	b.tabTo("#pause\\.sorter button")
	b.sees("#agent\\.sorter", "paused")
	must(d.Client().Start(t.Context(), client.Start{Machine: "ticket", ID: "t1"}))
	b.open(d.url + "/machines/ticket")
	b.tabTo("#pause\\.ticket button")
	b.sees("h1", "ticket paused")
	must(d.Client().Start(t.Context(), client.Start{Machine: "ticket", ID: "t2"}))
	fetch(t, "POST", d.url+"/pause/ticket", "").expect(t, 303) // a second click
	b.open(d.url + "/")
	b.sees("#run\\.t1", "stuck\nsorter is paused")
	b.sees("#run\\.t2", "stuck\nticket is paused")
	if page := d.get("/machines/ticket"); strings.Contains(page.body, "older revision") {
		t.Error("a queued run is shown as in a state")
	}

	b.open(d.url + "/workers")
	b.sees("#line\\.ticket", "paused")
	b.tabTo("#resume\\.ticket button")
	b.until(`!document.querySelector("#lines")`)
	b.tabTo("#resume\\.sorter button")
	d.settle("t1", "t2")
}

func TestMoney(t *testing.T) {
	for cost, want := range map[float64]string{0: "0", 0.00004321: "0.000043", 0.0136: "0.014", 0.1: "0.10", 0.999: "1.00", 12345.678: "12,345.68"} {
		if got := money(cost); got != want {
			t.Errorf("%v is %s, want %s", cost, got, want)
		}
	}
}
