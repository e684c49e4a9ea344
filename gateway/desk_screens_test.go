package gateway

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
)

func TestBrowserFitsEveryFormOnAPhone(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	s := listen(t, Config{Token: testToken})
	s.Attach(r.Client(), false)
	look := func(name string) {
		t.Helper()
		for _, width := range []int64{360, 1280} {
			b.do(chromedp.EmulateViewport(width, 800))
			b.until(`document.documentElement.scrollWidth <= innerWidth`)
			if *screens != "" {
				b.photograph(fmt.Sprint(name, "-", width))
			}
		}
	}
	b.open(s.url() + "inbox#token=" + testToken)
	b.has("#nothing")
	look("inbox-empty")

	long := "refund-of-the-" + strings.Repeat("very-", 9) + "long-order"
	r.start(client.Start{Machine: "refund", ID: long, Input: "a lamp", Text: map[string]string{"customer": strings.Repeat("Acme", 30)}})
	r.start(client.Start{Machine: "appeal", ID: "appeal-17", Input: "the **second** lamp"})
	r.asksToMail("mail-4", map[string]any{"to": "ann@shop.example", "body": "Dear Ann,\n\nit is paid.", "speed": "slow", "copies": []any{"bo"}, "amount": 80})
	b.open(s.url() + "inbox")
	b.typeIn(cardOf(long), "field.comment", "As agreed")
	r.give(long, "note", "It is now two lamps.")
	b.poll()
	b.has(".moved")
	look("inbox-full")

	r.start(client.Start{Machine: "intake", ID: "intake-9"})
	b.open(s.url() + "runs/intake-9/answer")
	b.attach("photo", "crate.txt", "a crate")
	b.enter("tags", "red\nfragile")
	b.enter("weight", "11")
	b.enter("count", "two\r")
	b.has(".fault")
	look("answer-refused")
	b.retype("field.weight", "1")
	b.click(".again input")
	b.retype("field.count", "2\r")
	b.sees("#taken", "taken")
	look("answer-taken")

	b.open(s.url() + "machines/order/start")
	b.click("form summary")
	look("start")
}
