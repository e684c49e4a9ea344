package gateway

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// newDesk is a rig that also has the machines of testdata/desk.yaml.
func newDesk(t *testing.T) *rig {
	r := newRig(t)
	r.Apply(string(must(os.ReadFile("testdata/desk.yaml"))))
	return r
}

func (r *rig) refunds(ids ...string) {
	for _, id := range ids {
		r.start(client.Start{Machine: "refund", ID: id, Input: "order " + id})
	}
}

func (r *rig) give(id, field, text string) {
	r.t.Helper()
	if err := r.Client().Answer(r.t.Context(), client.Answer{Run: id, Text: map[string]string{field: text}}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) stands(id string, status schemas.Status, context string) {
	r.t.Helper()
	if run := must(r.Client().Show(r.t.Context(), id)); run.Status != status || schemas.JSON(run.Context) != context {
		r.t.Errorf("%s is %s with %s, want %s with %s", id, run.Status, schemas.JSON(run.Context), status, context)
	}
}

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
