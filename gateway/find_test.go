package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/filter"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const tickets = `
fsm:
  name: ticket
  description: Sorts a customer's message, and asks a person about the hard ones.
  initialState: triage
  schedule: { cron: "0 6 29 2 *", timezone: Europe/Oslo, input: leap day }
  triggers:
    - { name: mailed, webhook: { verify: github, secretEnv: MAIL_SECRET }, when: "message.kind == 'mail'", start: { input: "{{ message.text }}" } }
    - { name: surveyed, event: { machine: survey, type: failed }, start: { input: "{{ message.run }}" } }
  context:
    customer: { type: string, input: true, index: true, description: Who has written. }
    tier:     { type: enum, values: [free, paid], input: true, index: true, default: free }
    seen:     { type: bool }
    closed:   { type: bool }
  states:
    triage:
      call: sorter
      transitions:
        - { toState: review, guards: ["input.contains('hard')"] }
        - { toState: vet, guards: ["input.contains('vet')"] }
        - { toState: lend, guards: ["input.contains('lend')"] }
        - { toState: done }
    review: { requires: [{ name: seen, from: user }], transitions: [{ toState: close }] }
    close: { requires: [{ name: closed, from: user }], transitions: [{ toState: done }] }
    vet: { call: vetting, transitions: [{ toState: done }] }
    lend: { call: screener, compensate: screener, transitions: [{ toState: refuse }] }
    refuse: { terminal: true, fail: out of stock }
    done: { terminal: true }
`

// helpdesk is a rig with tickets. Their sorter costs a quarter, and while it is down fails those that are to break.
type helpdesk struct {
	*rig
	down   atomic.Bool
	sorted atomic.Int32
}

func newHelpdesk(r *rig) *helpdesk {
	d := &helpdesk{rig: r}
	d.down.Store(true)
	d.Apply(tickets)
	d.serve("sorter", func(call *stageworker.Call) (stageworker.Result, error) {
		d.sorted.Add(1)
		err := call.Spend(schemas.Usage{Requests: 1, InputTokens: 400, OutputTokens: 100, Cost: 0.25})
		if d.down.Load() && strings.Contains(must(call.Input()), "break") {
			err = stageworker.Final(errors.New("Traceback (most recent call last):\n" + strings.Repeat("  File \"sort.py\", line 9\n", 30) + "KeyError: 'Mailbox'"))
		}
		return stageworker.Result{}, err
	})
	return d
}

func (d *helpdesk) ticket(id, customer, input string) *schemas.Run {
	return d.start(client.Start{Machine: "ticket", ID: id, Input: input, Context: map[string]any{"customer": customer}})
}

func (d *helpdesk) status(id string) schemas.Status {
	return must(d.Client().Peek(d.t.Context(), id)).Status
}

func (d *helpdesk) settle(ids ...string) {
	for _, id := range ids {
		must(d.Client().Wait(d.t.Context(), id))
	}
}

func TestBrowserFindsARun(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	d.ticket("old-1", "acme", "The <b>Printer</b> is on fire")
	d.Advance(3 * time.Hour)
	later := d.ticket("new-2", "acme", "This will break").Started.Std().UTC().Format(time.RFC3339Nano)
	d.ticket("new-3", "bolt", "A hard one")
	for _, c := range []struct {
		control, text string
		want          []string
	}{
		{"search", "EW-", []string{"new-3", "new-2"}}, {"search", "printer", []string{"old-1"}}, {"value", "acme", []string{"new-2", "old-1"}},
		{"error", "mailbox", []string{"new-2"}}, {"since", later, []string{"new-3", "new-2"}}, {"until", later, []string{"old-1"}},
	} {
		b.open(d.url + "/")
		b.seek(c.control, c.text)
		b.finds(c.want...)
	}
	b.sees("#run\\.old-1", "The <b>Printer</b> is on fire")
	b.sees("#run\\.old-1", "customer acme")
	b.open(d.url + "/?status=failed")
	b.sees("#run\\.new-2", "Traceback (most recent call last): … KeyError: 'Mailbox'")

	b.do(chromedp.SendKeys(chromedp.CSS(`#find [name=search]`), "old-1"))
	b.tabTo("[name=open]")
	b.until(`location.pathname == "/runs/old-1"`)
}

func TestBrowserKeepsEachFilterWithTheOthers(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	d.ticket("t1", "acme", "vet me")
	child := must(collect(d.Client().List(t.Context(), client.Filter{Machine: "vetting"})))[0].ID
	d.ticket("t2", "acme", "break me")
	d.ticket("t3", "bolt", "me too")
	d.ticket("t4", "acme", "me again")
	d.ticket("t5", "acme", "other")
	b.open(d.url + "/")
	b.finds("t5", "t4", "t3", "t2", child, "t1")
	b.sees(`[id="run.`+child+`"]`, "child of t1")
	b.tabTo("#children")
	b.finds("t5", "t4", "t3", "t2", "t1")
	b.seek("value", "acme")
	b.finds("t5", "t4", "t2", "t1")
	b.tabTo(`#statuses [href*="status=completed"]`)
	b.finds("t5", "t4", "t1")
	b.tabTo("#order")
	b.finds("t1", "t4", "t5")
	b.seek("search", "me")
	b.finds("t1", "t4")
	b.sees("#children", "Show children")

	b.seek("since", "last tuesday")
	b.sees("#problem", `Since is "last tuesday": give how long ago`)
	b.until(`(form => [form.since.value, form.search.value, form.where.value, form.status.value].join())(document.forms.find.elements) == "last tuesday,me,customer=acme,completed"`)
	b.tabTo("#clear")
	b.finds("t5", "t4", "t3", "t2", child, "t1")
}

func TestBrowserHoldsRowsStillUnderThePointer(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	d.ticket("t1", "acme", "hard")
	d.ticket("t2", "acme", "hard")
	b.open(d.slowLink().url + "/?state=review")
	x, y := b.middle("#run\\.t1 a")
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
	d.ticket("t3", "acme", "hard")
	d.ticket("t4", "acme", "hard")
	d.give("t2", "seen", "yes")
	b.poll()
	b.sees("#statuses", "all 3")
	b.finds("t2", "t1")
	b.until(fmt.Sprintf(`document.elementFromPoint(%f, %f).innerText == "t1" && document.querySelector("#run\\.t2.gone")`, x, y))
	b.do(chromedp.MouseEvent("mouseMoved", 1, 1))
	b.poll()
	b.finds("t4", "t3", "t1")
}

func TestFindingAndRetryingNeedNoScript(t *testing.T) {
	t.Parallel()
	d := newHelpdesk(newRig(t))
	d.ticket("t1", "acme", "break")
	d.down.Store(false)
	question := d.get("/bulk/retry?field=customer&value=acme&search=&since=1h").expect(t, 200, "retry 1 failed run?", "where customer=acme")
	form := url.Values{}
	for _, input := range hidden.FindAllStringSubmatch(question.body, -1) {
		form.Set(input[1], input[2])
	}
	// The times that count are those that the question had.
	fetch(t, "POST", d.url+"/bulk/retry?where=customer%3Dacme&since=1ms", form.Encode(), "Content-Type", "application/x-www-form-urlencoded").expect(t, 200, "1 of 1 retried")
	if d.settle("t1"); d.status("t1") != schemas.StatusCompleted {
		t.Errorf("the run is %s", d.status("t1"))
	}
}

func TestABadFilterIsExplainedAndKept(t *testing.T) {
	t.Parallel()
	d := newHelpdesk(newRig(t))
	for query, cause := range map[string]string{
		"where=custmer%3Dacme": "did you mean customer", "where=acme": "give FIELD=VALUE", "where=tier%3Dgold": "free", "machine=tiket": "did you mean ticket",
		"since=1h&until=2h": "later than since", "order=up": "oldest or newest", "status=failed&status=waiting": "given twice", "thread=%FF": "UTF-8",
	} {
		page := d.get("/?"+query).expect(t, 400, cause)
		if typed := must(url.QueryUnescape(query[strings.LastIndexByte(query, '=')+1:])); !strings.Contains(page.body, typed) {
			t.Errorf("the page for %s has lost %q", query, typed)
		}
	}
	d.get("/bulk/cancel").expect(t, 400, "give a filter")
	d.get("/bulk/purge?machine=ticket").expect(t, 404)
	d.get("/bulk/retry?status=waiting").expect(t, 400, "only a failed run")
	d.get("/bulk/retry?machine=ticket").expect(t, 200, "No failed run")
	fetch(t, "POST", d.url+"/bulk/cancel?machine=ticket", "").expect(t, 400, "nothing was done")
	d.get("/overview?period=soon").expect(t, 400, "give a day or a month")
	fetch(t, "POST", d.url+"/pause/tiket", "").expect(t, 404, "no agent or machine")
}

func TestBrowserRetriesAllThatMatchedWhenItAsked(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	release := make(chan struct{})
	d.intercept(func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if call.Run == "late" {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return stageworker.Result{}, nil
	})
	must(d.Client().Start(t.Context(), client.Start{Machine: "ticket", ID: "late", Input: "break", Context: map[string]any{"customer": "acme"}}))
	d.ticket("undone", "acme", "lend")
	d.ticket("a1", "acme", "break")
	d.ticket("other", "bolt", "break")
	d.ticket("a2", "acme", "break")
	b.open(d.slowLink().url + "/?where=customer%3Dacme")
	b.tabTo("#retry-all")
	b.sees("h1", "Retry 3 failed runs?")
	b.finds("undone", "a1", "a2")

	close(release)
	d.settle("late")
	d.ticket("newer", "acme", "break")
	before := d.sorted.Load()
	b.until(`sessionStorage.question = document.querySelector("#bulk form").outerHTML`)
	b.tabTo("#bulk button")
	b.sees("h1", "2 of 3 retried")
	b.sees("#refusals", "undone")
	d.settle("a1", "a2") // which fail again, and so match again

	b.until(`(document.querySelector("#bulk").innerHTML = sessionStorage.question)`)
	b.click("#bulk button")
	b.sees("#rest", "2 needed nothing more: retried already")
	d.settle("a1", "a2", "late", "newer", "other")
	if calls := d.sorted.Load() - before; calls != 2 {
		t.Errorf("%d runs were retried", calls)
	}
}

func TestBrowserCancelsAllThatMatchedWhenItAsked(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	mux := http.NewServeMux()
	(&site{c: d.Client()}).mount(mux) // with no time to go on
	mux.HandleFunc("/static/", serveStatic)
	hasty := httptest.NewServer(mux)
	t.Cleanup(hasty.Close)
	moveOn := func(id string) {
		d.give(id, "seen", "yes")
	}
	for _, id := range []string{"late", "c1", "c2", "moves"} {
		d.ticket(id, "acme", "hard")
	}
	moveOn("c1")
	moveOn("c2")
	b.open(hasty.URL + "/?state=close")
	b.tabTo("#cancel-all")
	b.sees("h1", "Cancel 2 live runs?")
	moveOn("late")
	b.tabTo("#bulk button")
	b.sees("h1", "1 of 2 cancelled")
	b.tabTo("#bulk button")
	b.sees("h1", "2 of 2 cancelled")
	b.until(`!document.querySelector("#bulk form")`)
	d.settle("c1", "c2")
	if d.status("c1") != schemas.StatusCancelled || d.status("c2") != schemas.StatusCancelled || d.status("late") != schemas.StatusWaiting {
		t.Errorf("the runs are %s, %s and %s", d.status("c1"), d.status("c2"), d.status("late"))
	}

	// A run that moves, and still matches, is not spared.
	b.open(d.url + "/bulk/cancel?where=customer%3Dacme")
	b.sees("h1", "Cancel 2 live runs?")
	moveOn("moves")
	b.click("#bulk button")
	b.sees("h1", "2 of 2 cancelled")
}

func TestASearchForTextIsNotRepeatedUnasked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for path, live := range map[string]bool{"/": true, "/inbox": true, "/?search=a": false, "/?error=a": false, "/inbox?search=a": false} {
		if strings.Contains(r.get(path).expect(t, 200).body, " data-live") != live {
			t.Errorf("whether %s updates itself is %t", path, !live)
		}
	}
}

// One that was dropped would widen a retry or a cancel.
func TestEveryParameterOfAFilterCounts(t *testing.T) {
	none := must(searchOf("/", nil)).Filter
	for _, p := range filter.Params() {
		text := map[string]string{"string": "1h", "boolean": "true", "array": "a=b"}[p.Type]
		if found := must(searchOf("/", url.Values{p.Name: {text}})); reflect.DeepEqual(found.Filter, none) || !found.Narrow() {
			t.Errorf("%s changes nothing", p.Name)
		}
	}
}
