package gateway

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

var chromium peertools.SharedChromium

func TestMain(m *testing.M) {
	defer chromium.Close()
	m.Run()
}

// patience is how long a test waits for what must come, also on a machine that is far too busy.
const patience = 2 * time.Minute

func newBrowser(t *testing.T) *browser {
	b := &browser{t, chromium.Window(t)}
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
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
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
	b.typeIn("", "field."+field, text)
}

const listening = `"listening" in document.documentElement.dataset`

// cardOf selects a run's card that can be sent, and goneCardOf one that cannot.
func cardOf(run string) string     { return `.card[id^="answer.` + run + `."]:not(.gone)` }
func goneCardOf(run string) string { return `.card.gone[id^="answer.` + run + `."]` }

func (b *browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	if err != nil {
		b.t.Fatal(err)
	}
	return v
}

// poll has the page ask for itself now, and not in four seconds.
func (b *browser) poll() {
	b.t.Helper()
	evaluate[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`)
}

func (b *browser) has(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.readyState == "complete" && document.querySelector(%q)`, selector))
}

func (b *browser) lacks(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.readyState == "complete" && !document.querySelector(%q)`, selector))
}

// holds looks at the first control of that name.
func (b *browser) holds(name, text string) {
	b.t.Helper()
	b.holdsIn("", name, text)
}

func (b *browser) holdsIn(within, name, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.readyState == "complete" && document.querySelector('%s [name="%s"]').value === %s`, within, name, schemas.JSON(text)))
}

func (b *browser) typeIn(within, name, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(within+` [name="`+name+`"]`), text))
}

func (b *browser) retype(name, text string) {
	b.t.Helper()
	evaluate[string](b, `document.querySelector('[name="%s"]').value = ""`, name)
	b.typeIn("", name, text)
}

func (b *browser) attach(field, filename, content string) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), filename)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		b.t.Fatal(err)
	}
	b.do(chromedp.SetUploadFiles(chromedp.CSS(`[name="field.`+field+`"]`), []string{path}))
}

// middle is in the window, into which it first brings the element.
func (b *browser) middle(selector string) (x, y float64) {
	b.t.Helper()
	b.has(selector)
	at := evaluate[[2]float64](b, `(e => (e.scrollIntoView({block: "nearest"}), (r => [r.x + r.width / 2, r.y + r.height / 2])(e.getBoundingClientRect())))(document.querySelector(%q))`, selector)
	return at[0], at[1]
}

// runScripts turns the page's script on or off. The test's own expressions still work.
func (b *browser) runScripts(on bool) {
	must(chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !on}))
}

// lists waits for the inbox to have the cards of these runs, in this order.
func (b *browser) lists(runs string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.readyState == "complete" && [...document.querySelectorAll("#inbox h2")].map(h => h.innerText).join(" ") == %q`, runs))
}

// finds waits until the page lists just these runs, in this order.
func (b *browser) finds(ids ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.readyState == "complete" && [...document.querySelectorAll(".found tbody tr")].map(row => row.id.slice(4)).join() == %q`, strings.Join(ids, ",")))
}

// seek types into a control of the search, and presses Enter.
func (b *browser) seek(name, text string) {
	b.t.Helper()
	b.until(`document.readyState == "complete" && (document.querySelector("#more").open = true)`)
	b.typeIn("#find", name, text+"\r")
}

// tabTo presses Tab until an element has the focus, and then Enter.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	b.has(selector)
	for range 100 {
		b.do(chromedp.KeyEvent("\t"))
		if evaluate[bool](b, "document.activeElement.matches(%q)", selector) {
			b.do(chromedp.KeyEvent("\r"))
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %s", selector)
}
