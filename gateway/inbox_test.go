package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/gateway/internal/form"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestBrowserAnswersTheCardThatWasRead(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	link := r.slowLink()
	b.do(chromedp.EmulateViewport(1280, 1400))
	r.refunds("first", "read", "last")
	b.open(link.url + "/inbox?order=newest")
	x, y := b.middle(cardOf("read") + ` [value="yes"]`)
	sendX, sendY := b.middle(cardOf("read") + " button")
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
	const places = `[...document.querySelectorAll("#inbox .card")].slice(0, 3).map(card => JSON.stringify(card.getBoundingClientRect())).join()`
	before := evaluate[string](b, places)

	r.refunds("new")
	r.give("last", "ok", "no")
	r.give("first", "note", "It has grown\n\nby several\n\nlines.")
	b.poll()
	b.lists("last read first new first")
	b.sees(goneCardOf("last"), "The run has moved on")
	if after := evaluate[string](b, places); after != before {
		t.Errorf("the cards were at\n%s, and are at\n%s", before, after)
	}
	b.do(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(sendX, sendY))
	b.sees("#taken", "Your answer to read was taken")
	r.stands("read", schemas.StatusCompleted, `{"ok":true}`)
	r.stands("new", schemas.StatusWaiting, `{}`)
}

func TestBrowserKeepsItsPlaceWhenACardOutOfSightGoes(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.refunds("a", "b", "c", "d", "e", "f")
	b.open(r.slowLink().url + "/inbox")
	evaluate[string](b, `document.documentElement.style.overflowAnchor = "none"`) // as in a browser that lacks it
	top := fmt.Sprintf(`1 + Math.round(document.querySelector(%q).getBoundingClientRect().top)`, cardOf("c"))
	before := evaluate[int](b, `scrollBy(0, %s + 20), %s`, top, top)
	r.give("a", "ok", "no")
	b.poll()
	b.lists("b c d e f")
	if after := evaluate[int](b, "%s", top); after < before-1 || after > before+1 {
		t.Errorf("the card was at %d, and is at %d", before, after)
	}
}

func TestBrowserCarriesNoYesToAChangedQuestion(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	link := r.slowLink()
	for id, path := range map[string]string{"listed": "/inbox", "own": "/runs/own"} {
		r.refunds(id)
		b.open(link.url + path)
		b.click(cardOf(id) + ` [value="yes"]`)
		b.typeIn(cardOf(id), "field.comment", "For the first amount")
		r.give(id, "note", "Now for 9000.")
		b.poll()
		b.sees(cardOf(id), "Now for 9000.")
		b.sees(goneCardOf(id), "This question has changed")
		b.has(goneCardOf(id) + " button:disabled")
		b.holdsIn(goneCardOf(id), "field.comment", "For the first amount")
		for range 2 {
			b.lacks("[type=radio]:checked")
			b.holdsIn(cardOf(id), "field.comment", "")
			b.sees(cardOf(id)+" .earlier", "For the first amount")
			b.do(chromedp.Reload())
		}
		r.stands(id, schemas.StatusWaiting, `{"note":"Now for 9000."}`)
	}
}

func TestBrowserIsRefusedAnAnswerToWhatItDidNotRead(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	link := r.slowLink()
	b.runScripts(false)
	r.refunds("text", "value")
	r.claim("visit", "500 Roof")
	for id, change := range map[string]func(){
		"text":  func() { r.give("text", "note", "Now for 9000.") },
		"value": func() { r.give("value", "aside", "The card is stolen.") },
		"visit": func() { r.give("visit", "verdict", "revise") }, // it asks the same again
	} {
		b.open(link.url + "/runs/" + id + "/answer")
		b.click(`[type=radio]`)
		b.enter("comment", "Meant for the first")
		change()
		changed := r.parked(id)
		b.click("button.primary")
		b.sees("#unsent", "out of date")
		b.sees("#unsent", "Meant for the first")
		b.holds("field.comment", "")
		b.lacks("[type=radio]:checked")
		if run := must(r.Client().Show(t.Context(), id)); run.Updated != changed.Updated {
			t.Errorf("the form has changed %s, which has %v", id, run.Context)
		}
	}
}

func TestBrowserDoesNotTakeAPushedCardForGone(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.refunds("mine")
	b.open(r.slowLink().url + "/inbox?order=newest")
	b.click(`[value="yes"]`)
	b.enter("comment", "Half")
	r.refunds(strings.Fields("a b c d e f g h i j k")...)
	b.poll()
	b.has(cardOf("k"))
	b.lacks(".gone")
	b.do(chromedp.KeyEvent(" done"))
	b.click(cardOf("mine") + " button")
	b.sees("#taken", "mine")
	r.stands("mine", schemas.StatusCompleted, `{"comment":"Half done","ok":true}`)
}

func TestBrowserWarnsOfAFrozenServer(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	link := r.slowLink()
	r.refunds("a")
	b.open(link.url + "/inbox")
	_, before := b.middle(cardOf("a"))
	thaw := link.freeze()
	defer thaw()
	b.poll()
	b.sees("#offline", "This page is not up to date")
	if _, after := b.middle(cardOf("a")); after != before {
		t.Errorf("the warning has moved the card from %v to %v", before, after)
	}
	r.refunds("b")
	thaw()
	b.lists("a b")
	b.has("#offline:empty")
}

func TestBrowserClearsTheLastPage(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	const firstPage = "a b c d e f g h i j"
	r.refunds(strings.Fields(firstPage + " k")...)
	b.open(r.slowLink().url + "/inbox")
	b.click("#pager [rel=next]")
	b.lists("k")
	b.click(`[value="yes"]`)
	b.click("button.primary")
	b.lists(firstPage)
	b.sees("#taken", "Your answer to k was taken")

	r.refunds("l") // and when somebody else clears it
	b.poll()
	b.click("#pager [rel=next]")
	b.lists("l")
	r.give("l", "ok", "no")
	b.poll()
	b.lists("l " + firstPage)
	b.lacks("#nothing")
}

func TestBrowserWorksThroughAQueueByKeyboard(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	for i, customer := range []string{"acme", "zed", "acme", "acme"} {
		r.start(client.Start{Machine: "refund", ID: fmt.Sprint("r", i), Text: map[string]string{"customer": customer}})
	}
	r.claim("other", "500 Roof")
	b.open(r.url + "/inbox")
	b.lists("r0 r1 r2 r3 other")
	b.typeIn("#queue", "machine", "refund")
	b.do(chromedp.KeyEvent("\t\t\t\t\r"))
	b.lists("r0 r1 r2 r3")
	b.typeIn("#queue", "value", "acme\r")
	b.lists("r0 r2 r3")

	evaluate[bool](b, `!document.querySelector(%q).focus()`, cardOf("r2")+" h2") // r0 is left for later
	b.do(chromedp.KeyEvent("\t\t \t\tAnn Lee\r"))
	b.lists("r0 r3")
	b.until(`document.activeElement.innerText == "r3"`)
	b.do(chromedp.KeyEvent("\t\t" + kb.ArrowDown + "\t\t\t\r"))
	b.lists("r0")
	r.stands("r2", schemas.StatusCompleted, `{"customer":"acme","ok":true}`)
	r.stands("r3", schemas.StatusCompleted, `{"customer":"acme","ok":false}`)
	for _, id := range []string{"r2", "r3"} {
		if answers := r.events(id, schemas.EventWritten); len(answers) != 1 || answers[0].Who != "Ann Lee" {
			t.Errorf("the answers to %s are %+v", id, answers)
		}
	}

	b.click("#terms a")
	b.lists("r0 r1")
	b.open(r.url + "/runs/r0")
	b.click(`[value="yes"]`)
	b.click("form button.primary")
	b.click("#taken [rel=next]")
	b.lists("r1 other")
	r.get("/inbox?machine=refund&where=customer%3Dnobody").expect(t, 200, "Nothing that matches")
	r.get("/inbox?where=customer").expect(t, 400, "give FIELD=VALUE", "Any machine")
}

func TestBrowserShowsTheDescriptionTheDeadlineAndTheParent(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	parent := r.start(client.Start{Machine: "appeal", ID: "up", Input: "the lamp"})
	child := parent.Waiting[0].Run
	r.claim("own", "500 Roof")
	r.refunds("never")
	for _, path := range []string{"/runs/" + child + "/answer", "/inbox"} {
		b.open(r.url + path)
		for _, text := range []string{"Yes pays at once.", "child of up", "due in ", parent.Due.Std().Format("The deadline is 2006-01-02 15:04:05Z")} {
			b.sees(cardOf(child), text)
		}
	}
	b.sees(cardOf("own"), r.parked("own").Due.Std().Format("The deadline is 2006-01-02 15:04:05Z"))
	b.lacks(cardOf("never") + " .deadline")
	b.sees(cardOf("own")+" .context", "last output")
	b.has(cardOf("own") + " .context ~ form")
}

func TestBrowserSaysThatADraftHasChangedAboveAFormOutOfSight(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.start(client.Start{Machine: "refund", ID: "a", Input: strings.Repeat("A line.\n", 200)})
	b.open(r.slowLink().url + "/runs/a")
	b.do(chromedp.EmulateViewport(1280, 150))
	r.give("a", "aside", "The card is stolen.")
	b.sees(goneCardOf("a"), "This question has changed")
	b.has(cardOf("a"))
}

// onRead is a file that does something when it is first read.
type onRead func()

func (do onRead) Read([]byte) (int, error) {
	do()
	return 0, io.EOF
}

func TestAChangeBetweenThePagesCheckAndTheCommitIsRefused(t *testing.T) {
	t.Parallel()
	r := newDesk(t)
	r.refunds("a")
	request := httptest.NewRequestWithContext(t.Context(), "POST", "/?basis="+must(r.Client().Peek(t.Context(), "a")).Basis, nil)
	request.SetPathValue("run", "a")
	late := onRead(sync.OnceFunc(func() { r.give("a", "note", "Now for 9000.") }))
	in := &form.Sent{Request: "once", Typed: map[string]string{"ok": "yes"}, Files: map[string]io.Reader{"comment": late}}
	if p := must((&site{c: r.Client()}).answer(request, in)); p.status != http.StatusConflict || p.Body.(answerView).Unsent == nil {
		t.Errorf("the page is %+v", p)
	}
	r.stands("a", schemas.StatusWaiting, `{"note":"Now for 9000."}`)
}

func TestBrowserKeepsAQuestionThatItsRunsOthersPushOut(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.Apply(`agents: [{ id: poller, type: external }]
---
fsm:
  name: poll
  initialState: ask
  states:
    ask: { parallel: [{ call: poller, name: early, input: early }, { call: poller, name: late, input: late }], transitions: [{ toState: done }] }
    done: { terminal: true }`)
	release := make(chan struct{})
	r.Handle("poller", func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
		needs := []schemas.Need{{ID: "only", Ask: "The late one?", Type: schemas.TypeInt}}
		if must(call.Input()) == "early" {
			needs = nil
			for i := range shownWaits {
				needs = append(needs, schemas.Need{ID: fmt.Sprint("n", i), Ask: "An early one?"})
			}
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return stageworker.Result{Needs: needs}, nil
	})
	r.start(client.Start{Machine: "poll", ID: "p"})
	b.open(r.slowLink().url + "/inbox")
	close(release)
	must(r.Client().Until(t.Context(), "p", func(run *schemas.Run) bool {
		return len(run.Waiting) > shownWaits && !slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool { return !asks(run, w) })
	}))
	b.poll()
	b.until(fmt.Sprint(`document.querySelectorAll("#inbox .card").length == `, shownWaits+1))
	b.lacks(".gone")
	b.do(chromedp.SendKeys(chromedp.CSS(`input[name^="field."]`), "few\r"))
	b.sees(".field:has([aria-invalid])", "takes a whole number")
}

func TestARunThatGoesWhileTheInboxIsMadeHidesNoOther(t *testing.T) {
	t.Parallel()
	r := newDesk(t)
	r.start(client.Start{Machine: "refund", ID: "gone", Input: strings.Repeat("long ", 15_000)}) // too long to be shown in place
	r.refunds("stays")
	runs := []*schemas.Run{must(r.Client().Peek(t.Context(), "gone")), must(r.Client().Peek(t.Context(), "stays"))}
	r.give("gone", "ok", "no")
	if err := r.Client().Purge(t.Context(), "gone"); err != nil {
		t.Fatal(err)
	}
	if cards, err := (&site{c: r.Client()}).definitions().allCards(t.Context(), runs, nil); err != nil || len(cards) != 1 || cards[0].Run.ID != "stays" {
		t.Errorf("the cards are %v, %v", cards, err)
	}
}
