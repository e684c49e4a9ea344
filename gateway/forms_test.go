package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	cdpinput "github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestBrowserDoubleClicksAndIsTakenOnce(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	link := r.slowLink()
	r.shut.Store(true) // so a retry fails again, and a second would be possible
	runs := func(machine string) int {
		return len(must(collect(r.Client().List(t.Context(), client.Filter{Machine: machine}))))
	}
	for _, script := range []bool{true, false} {
		b.runScripts(script)
		// The second click comes when the first has counted, and its reply is still on the way.
		twice := func(path string, fill func(), says string) {
			t.Helper()
			b.open(link.url + path)
			fill()
			x, y := b.middle("form[data-topic] button:is(.primary, .danger)")
			replied := link.loseNextReplyToAPost()
			b.do(chromedp.MouseClickXY(x, y))
			<-replied
			b.do(chromedp.MouseClickXY(x, y))
			b.sees("#taken", says)
			b.lacks("[role=alert]")
		}
		id := fmt.Sprint("ask-", script)
		r.start(client.Start{Machine: "intake", ID: id})
		twice("/inbox?machine=intake", func() { b.enter("count", "2"); b.attach("photo", "big.bin", strings.Repeat("\xff", 1<<20)) }, "Your answer to "+id+" was taken")
		if n := len(r.events(id, schemas.EventWritten)) + len(r.events(id, schemas.EventRefused)); n != 1 {
			t.Errorf("%s has %d answers", id, n)
		}

		id = fmt.Sprint("pay-", script)
		r.start(client.Start{Machine: "order", ID: id, Text: map[string]string{"region": "eu"}})
		twice("/runs/"+id+"/retry", func() {}, "The retry of "+id+" was taken")
		if n := len(r.events(id, schemas.EventRepaired)); n != 1 {
			t.Errorf("%s has been retried %d times", id, n)
		}

		id = fmt.Sprint("stop-", script)
		r.refunds(id)
		before := runs("refund")
		twice("/runs/"+id+"/fork", func() {}, "The fork of "+id+" was taken")
		twice("/runs/"+id+"/cancel", func() {}, "The cancel of "+id+" was taken")
		twice("/machines/refund/start", func() {}, "The start was taken")
		if made := runs("refund") - before; made != 2 {
			t.Errorf("a fork and a start have made %d runs", made)
		}
	}
}

func TestAFormWithAFileThatIsSentTwiceActsOnce(t *testing.T) {
	t.Parallel()
	r := newDesk(t)
	r.shut.Store(true)
	for _, size := range []int{10, 1 << 20} {
		id := fmt.Sprint("o", size)
		for _, path := range []string{"/machines/order/start", "/runs/" + id + "/retry", "/runs/" + id + "/fork"} {
			page := r.get(path)
			values := []string{"@field.label", strings.Repeat("\xff", size), "field.region", strings.Repeat("e", size), "at", "pay", "id", id}
			if strings.HasSuffix(path, "fork") {
				values[len(values)-1] += "-fork"
			}
			for range 2 {
				r.submit(page, path, values...).expect(t, 303)
				r.parked(id)
			}
		}
		if n := len(r.events(id, schemas.EventRepaired)); n != 1 {
			t.Errorf("%s has been retried %d times", id, n)
		}
	}
}

func TestASecondClickWithAnotherAnswerIsNotCalledTaken(t *testing.T) {
	t.Parallel()
	r := newDesk(t)
	r.refunds("a")
	form := r.get("/runs/a/answer")
	r.submit(form, "/runs/a/answer", "field.ok", "yes").expect(t, 303)
	r.submit(form, "/runs/a/answer", "field.ok", "no").expect(t, 409, "was not taken")
	r.submit(form, "/runs/a/answer", "field.ok", "yes").expect(t, 303)
}

func TestBrowserIsAskedForAFileAgain(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	link := r.slowLink()
	for _, script := range []bool{false, true} {
		id := fmt.Sprint("i-", script)
		r.start(client.Start{Machine: "intake", ID: id})
		b.runScripts(script)
		b.open(link.url + "/inbox")
		b.attach("photo", "crate.txt", "a crate")
		b.enter("count", "2o\r")
		b.sees(".fault", "takes a whole number")
		b.sees(".again", "Choose crate.txt again")
		b.retype("field.count", "20\r")
		b.sees(".fault", "has not been chosen again")
		r.stands(id, schemas.StatusWaiting, "{}")
		b.attach("photo", "crate.txt", "a crate")
		b.click("button.primary")
		b.sees("#taken", id)
		if got := r.get("/runs/" + id + "/raw/context.photo").body; got != "a crate" {
			t.Errorf("the photo is %q", got)
		}
	}

	r.start(client.Start{Machine: "intake", ID: "without"})
	b.open(link.url + "/inbox")
	b.attach("photo", "crate.txt", "a crate")
	b.do(chromedp.Reload())
	b.sees(".again:not([hidden])", "Choose crate.txt again")
	b.click(".again input")
	b.enter("count", "1\r")
	b.sees("#taken", "without")
	r.stands("without", schemas.StatusCompleted, `{"count":1}`)
}

func TestBrowserKeepsWhatWasTypedUntilItIsSentOrSignedOut(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	s := listen(t, Config{Token: testToken})
	s.Attach(r.Client(), true)
	url := r.slowLinkTo(s.url()).url
	signIn := func() { b.typeIn("#login", "token", testToken+"\r") }
	const typed = "\nHalf\ndone"
	kept := func() {
		t.Helper()
		b.holdsIn(cardOf("a"), "field.comment", typed)
		b.has(cardOf("a") + ` [value="no"]:checked`)
		b.holdsIn(cardOf("c"), "field.comment", "")
	}
	r.refunds("a", "b", "c")
	b.open(url + "/inbox")
	signIn()
	b.lists("a b c")
	b.click(cardOf("a") + ` [value="no"]`)
	b.typeIn(cardOf("a"), "field.comment", typed)
	b.click(cardOf("b") + ` [value="yes"]`)
	b.typeIn(cardOf("b"), "field.comment", "Sent")
	b.click(cardOf("b") + " button")
	b.lists("a c")
	kept()
	b.until(`!JSON.stringify(sessionStorage).includes("Sent")`)

	b.click(cardOf("a") + " h2 a")
	b.has("#timeline")
	b.holds("field.comment", typed)
	evaluate[bool](b, "!history.back()")
	b.lists("a c")
	kept()
	b.do(chromedp.Reload())
	kept()

	must(chromedp.Call(b.ctx, network.ClearBrowserCookies, cdp.Empty{}))
	b.poll()
	b.sees("#offline", "Sign in again")
	b.click(cardOf("a") + " button")
	b.sees("#login", "The form was not taken")
	signIn()
	b.lists("a c")
	kept()

	tab, closeTab := chromedp.NewContext(b.ctx)
	defer closeTab()
	other := &browser{t, tab}
	other.open(url + "/inbox")
	other.click("#logout button")
	other.sees("#login", "You have signed out")
	closeTab()
	b.has("#login")
	b.until(`!JSON.stringify(sessionStorage).includes("Half")`)
	signIn()
	b.holdsIn(cardOf("a"), "field.comment", "")
	r.get("/inbox").expect(t, 200, "Refused Inbox") // with no token, there is nothing to sign out of
}

func TestBrowserSendsARetryWithEnter(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	var first atomic.Bool
	r.intercept(func(context.Context, *stageworker.Call) (stageworker.Result, error) {
		if first.Swap(false) {
			return stageworker.Result{}, errors.New("no such region")
		}
		return stageworker.Result{}, nil
	})
	for _, c := range []struct {
		id     string
		script bool
		fill   func()
		want   string
	}{
		{"word", false, func() { b.retype("field.region", "eu\r") }, "eu"},
		{"lines", true, func() {
			b.retype("field.region", "eu")
			const shift = 8
			must(chromedp.Call(b.ctx, cdpinput.DispatchKeyEvent, cdpinput.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", Modifiers: shift}))
			b.do(chromedp.KeyEvent("us"))
			evaluate[bool](b, "!document.activeElement.form.requestSubmit()")
		}, "eu\nus"},
		{"pasted", true, func() {
			b.retype("field.region", "eu")
			evaluate[bool](b, `{ const clipboardData = new DataTransfer(); clipboardData.setData("text/plain", ",\r\nus")
				document.activeElement.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true })) }`)
			b.do(chromedp.Reload())
			b.holds("field.region", "eu,\nus")
			b.click("form button.primary")
		}, "eu,\nus"},
	} {
		first.Store(true)
		r.start(client.Start{Machine: "order", ID: c.id, Text: map[string]string{"region": "ue"}})
		b.runScripts(c.script)
		b.open(r.url + "/runs/" + c.id + "/retry")
		evaluate[bool](b, `!document.querySelectorAll("form details").forEach(details => details.open = true)`)
		c.fill()
		b.sees("#taken", "The retry of "+c.id)
		if got := r.parked(c.id).Context["region"]; got != c.want {
			t.Errorf("the region is %q, want %q", got, c.want)
		}
	}
}

func TestBrowserFillsListsAndSeesEveryWrongField(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.start(client.Start{Machine: "intake", ID: "i1"})
	b.runScripts(false) // so that it is the server that brings all back
	b.open(r.url + "/inbox")
	b.enter("weight", "11")
	b.enter("tags", "red, \"dark\"\n\n 12 \n")
	b.enter("sizes", "1\n2.5")
	b.click(`[value="mon"]`)
	b.click(`[value="wed"]`)
	b.enter("count", "two\r")
	b.sees("[role=alert]", "3 fields are wrong")
	b.until(`[...document.querySelectorAll("[aria-invalid]")].map(control => control.name).join() == "field.count,field.weight,field.sizes"`)
	b.until(`document.activeElement.name == "field.count"`)
	b.retype("field.sizes", "1\ntwo") // which the page cannot even send
	b.click("button.primary")
	b.sees("form", "2 is no JSON value")
	b.sees("[role=alert]", "3 fields are wrong")
	b.retype("field.count", "2")
	b.retype("field.weight", "9")
	b.retype("field.sizes", "1\n9007199254740993")
	b.click("button.primary")
	b.sees("#taken", "i1")
	r.stands("i1", schemas.StatusCompleted, `{"count":2,"days":["mon","wed"],"sizes":[1,9007199254740993],"tags":["red, \"dark\"","12"],"weight":9}`)
}

func TestBrowserStartsARun(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newDesk(t)
	r.refunds("used")
	b.open(r.url + "/machines/order/start")
	b.sees("form", "Where it is sent.")
	b.sees("form", "blank is 1")
	b.lacks(`[name="field.secret"]`)
	b.typeIn("", "input", "Two\nlines")
	b.enter("region", "eu")
	b.enter("weight", "heavy")
	b.click("form summary")
	b.typeIn("", "thread", "t1")
	b.typeIn("", "priority", "high")
	b.enter("count", "few\r")
	b.sees("[role=alert]", "2 fields are wrong")
	b.retype("field.weight", "1.5")
	b.retype("field.count", " ")
	b.retype("id", "used\r")
	b.sees("[role=alert]", "xists already")
	b.attach("label", "label.txt", "fragile")
	b.retype("id", "o1\r")
	b.sees("#taken", "The start was taken")
	b.sees("#status", "completed")
	run := must(r.Client().Peek(t.Context(), "o1"))
	label, _ := schemas.BlobOf(run.Context["label"])
	content := must(io.ReadAll(r.Client().OpenBlob(t.Context(), "o1", label)))
	got := fmt.Sprintf("%q %s %s %s %v %v %s %s", run.Stored["input"].Inline, run.Thread, run.Priority, run.Context["region"], run.Context["count"], run.Context["weight"], label.Name, content)
	if want := `"Two\nlines" t1 high eu 1 1.5 label.txt fragile`; got != want {
		t.Errorf("the run has %s, want %s", got, want)
	}
	b.open(r.url + "/machines/order/start")
	b.holds("input", "")
	b.holds("field.region", "")
}

func TestARepairsControlSuitsThePresentValue(t *testing.T) {
	t.Parallel()
	r := newDesk(t)
	r.shut.Store(true)
	r.start(client.Start{Machine: "order", ID: "o1", Text: map[string]string{"region": "north\nsouth"}})
	if body := r.get("/runs/o1/retry").body; !strings.Contains(body, `<textarea name="field.region"`) || !strings.Contains(body, `<input name="field.secret"`) {
		t.Errorf("the form is\n%s", body)
	}
}
