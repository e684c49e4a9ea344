package gateway

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// clickAgain is the second half of a double click.
func (b *browser) clickAgain(selector string) {
	b.t.Helper()
	x, y := b.middle(selector)
	evaluate[bool](b, `(window.sent = false, addEventListener("submit", () => (window.sent = true)), true)`)
	b.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	if evaluate[bool](b, `window.sent !== false`) {
		b.t.Fatalf("the second half of a double click has pressed %s", selector)
	}
}

func TestBrowserDoubleClicksAndLeavesTheNextPageAlone(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.asksTwice("c1")
	r.refunds("a")
	b.open(r.url + "/inbox")
	b.click(`[value="approve"]`)
	b.sees("#taken", "c1")
	b.clickAgain(cardOf("a") + ` [value="yes"]`)
	b.lacks("[type=radio]:checked")
	b.poll()
	b.holds("field.arguments.amount", "81")
	b.clickAgain(`[value="approve"]`)

	b.open(r.url + "/machines/refund")
	b.click(`#pause\.refund button`)
	b.clickAgain(`#resume\.refund button`)
	b.click(`#resume\.refund button`)
	b.has(`#pause\.refund`)
}

func TestBrowserKeepsItsPlaceAmongTheQueues(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	b.open(d.url + "/workers")
	b.tabTo(`#pause\.sorter button`)
	b.sees("tr:target", "paused")
	b.do(chromedp.KeyEvent("\t"))
	b.has(`#resume\.sorter button:focus`)
}

func TestBrowserKeepsTheFocusInSightWhenAQuestionChanges(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.refunds("a")
	b.open(r.url + "/inbox")
	b.do(chromedp.Focus(chromedp.CSS(".send button")))
	r.give("a", "note", "Twice as much.")
	b.poll()
	b.has(goneCardOf("a") + " .moved:focus")
	b.lacks(goneCardOf("a") + " .send :enabled") // they lie beneath the note
	b.do(chromedp.KeyEvent("\t\r"))
	b.sees(".card:target", "Twice as much.")
}

func TestWhoeverAnswersSecondGoesOnUnderTheSameFilter(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.start(client.Start{Machine: "intake", ID: "other"})
	r.refunds("a", "b")
	b.runScripts(false) // so that the card does not hear of the first answer
	b.open(r.url + "/inbox?machine=refund")
	r.give("a", "ok", "no")
	b.click(cardOf("a") + ` [value="yes"]`)
	b.click(cardOf("a") + " button")
	b.sees("#unsent", "was not taken")
	b.tabTo("#nothing a")
	b.lists("b")
	r.stands("a", schemas.StatusCompleted, `{"ok":false}`)
}

func TestBrowserReloadsTheReportOfABulkRetry(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newHelpdesk(newRig(t))
	d.ticket("t1", "acme", "break")
	b.open(d.url + "/bulk/retry?machine=ticket")
	b.click("#bulk button")
	b.sees("h1", "1 of 1 retried")
	b.do(chromedp.Reload())
	b.sees("h1", "Nothing is left to retry")
}
