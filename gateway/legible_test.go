package gateway

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
)

func TestBrowserBreaksNoFigureOfATable(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	r.letter(strings.Repeat("| amount ", 9)+"|\n"+strings.Repeat("|--", 9)+"|\n"+strings.Repeat("| 24000.00 ", 9)+"|\n", client.Start{ID: "l1"})
	b.do(chromedp.EmulateViewport(375, 700))
	b.open(r.url + "/inbox")
	b.has(".prose td")
	lines := evaluate[int](b, `(r => (r.selectNodeContents(document.querySelector(".prose td")), r.getClientRects().length))(new Range())`)
	if width := evaluate[int](b, `document.documentElement.scrollWidth`); lines != 1 || width > 375 {
		t.Errorf("a figure has %d lines, on a page that is %d wide", lines, width)
	}
	b.until(`(table => (table.scrollLeft = 9999, table.scrollLeft > 0))(document.querySelector(".prose table"))`)
}

func TestNoListLetsTextReverseItself(t *testing.T) {
	t.Parallel()
	d := newHelpdesk(newRig(t))
	const text = "pay \u202e001"
	d.start(client.Start{Machine: "ticket", ID: "t1", Input: "hard " + text, Thread: "t", Context: map[string]any{"customer": text}})
	d.refuse("stagebell.input.nobody", text)
	for _, path := range []string{"/", "/bulk/cancel?machine=ticket", "/overview?machine=ticket&by=customer", "/refused", "/inbox", "/runs/t1"} {
		if page := d.get(path).expect(t, http.StatusOK, "U+202E"); strings.Contains(markup.ReplaceAllString(page.body, ""), "\u202e") {
			t.Errorf("%s has the character itself", path)
		}
	}
}

func TestACardNamesItsThread(t *testing.T) {
	t.Parallel()
	r := newDesk(t)
	r.start(client.Start{Machine: "appeal", ID: "alone"})
	if strings.Contains(r.get("/inbox").expect(t, http.StatusOK, "child of alone").body, "thread") {
		t.Error("a run that was given no thread shows one")
	}
	r.start(client.Start{Machine: "refund", ID: "a", Thread: "ada"})
	r.get("/inbox").expect(t, http.StatusOK, "refund · ask · thread ada")
}

func TestAParentHasOneLineForEachChildThatAsks(t *testing.T) {
	t.Parallel()
	r := newDesk(t)
	r.start(client.Start{Machine: "appeal", ID: "p"})
	r.get("/runs/p").expect(t, http.StatusOK, "For ok, comment from a person", "For note, aside from an event")
	r.asksTwice("c")
	r.Apply("fsm: { name: till, initialState: pay, states: { pay: { call: wrap, transitions: [{ toState: done }] }, done: { terminal: true } } }\n" +
		"agents: [{ id: wrap, type: sequential, sub_agents: [clerk] }]")
	r.start(client.Start{Machine: "till", ID: "q"})
	r.get("/runs/q").expect(t, http.StatusOK, "For approval of pay from a person")
}

func TestATimelineSaysWhatWasApprovedOrRejected(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.asksTwice("c1")
	r.submit(r.get("/inbox"), "/runs/c1/answer", "verdict", "approve", "field.arguments.amount", "8", "who", "Ann").expect(t, http.StatusSeeOther)
	r.get("/runs/c1").expect(t, http.StatusOK, "asks for approval", `approved pay · edited · {"amount":8,`, "answered by Ann")
	r.asksToMail("m1", map[string]any{"body": strings.Repeat("Dear Ben, ", 5000)})
	r.submit(r.get("/runs/m1"), "/runs/m1/answer", "verdict", "reject", "field.reason", "too long").expect(t, http.StatusSeeOther)
	r.get("/runs/m1").expect(t, http.StatusOK, "rejected send_mail", "reason: too long")
}

func TestAFormSaysEachThingOnceAndAtItsField(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Apply(`
fsm:
  name: fee
  initialState: set
  context: { fee: { type: number, description: In pounds. }, cap: { type: int, default: 90 } }
  states:
    set: { requires: [{ name: fee, from: user }, { name: cap, from: user, required: false }], transitions: [{ toState: done }] }
    done: { terminal: true }`)
	r.start(client.Start{Machine: "fee", ID: "f"})
	page := r.get("/inbox").expect(t, http.StatusOK, "fee a number In pounds.")
	if !strings.Contains(page.body, `placeholder="90"`) {
		t.Error("the value that a blank keeps is not in its control")
	}
	refused := r.submit(page, "/runs/f/answer", "field.fee", "lots").expect(t, http.StatusConflict, "One field is wrong")
	if n := strings.Count(refused.body, "takes a number"); n != 1 {
		t.Errorf("the fault is given %d times", n)
	}
}

func TestAQueuedRunHoldsNoStateUp(t *testing.T) {
	t.Parallel()
	d := newHelpdesk(newRig(t))
	fetch(t, "POST", d.url+"/pause/ticket", "").expect(t, http.StatusSeeOther)
	must(d.Client().Start(t.Context(), client.Start{Machine: "ticket", ID: "t1"}))
	if strings.Contains(d.get("/machines/ticket").expect(t, http.StatusOK, "queued 1").body, "most time") {
		t.Error("a state that no run has entered has most time")
	}
	d.get("/runs/t1").expect(t, http.StatusOK, "Timeline Nothing has happened yet.")
}
