package gateway

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// newRepairRig also has the machines of testdata/repairs.yaml. Its loader fails on what is broken, with a traceback that is too long to keep.
func newRepairRig(t testing.TB) *rig {
	r := newRig(t)
	r.Apply(string(must(os.ReadFile("testdata/repairs.yaml"))))
	r.serve("loader", func(call *stageworker.Call) (stageworker.Result, error) {
		if input := must(call.Input()); strings.Contains(input, "broken") {
			frames := strings.Repeat("  File \"/app/load.py\", line 12, in read\n    return read(rest)\n", len(input)*len(input)/8)
			return stageworker.Result{}, errors.New("Traceback (most recent call last):\n" + frames + "ValueError: cannot read " + input)
		}
		return stageworker.Result{Output: "ok"}, nil
	})
	return r
}

// importOf has every so many of its files broken, from the second on.
func importOf(id string, files, every int, strict bool) client.Start {
	var list []any
	for i := range files {
		file := map[string]any{"name": fmt.Sprintf("invoice-%d.pdf", i)}
		if i%every == 1 {
			file["state"] = "broken"
		}
		list = append(list, file)
	}
	return client.Start{Machine: "import", ID: id, Context: map[string]any{"files": list, "strict": strict}}
}

func TestBrowserSeesWhatFailedAndRetriesByKeyboard(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRepairRig(t)
	r.start(importOf("i1", 300, 150, true))
	b.open(r.url + "/runs/i1")
	b.sees("#error", "ValueError: cannot read broken links")
	b.sees("#failures h2", "3 failed calls")
	b.sees("#failures li:nth-child(1)", "links loader · in check")
	b.sees("#failures li:nth-child(2)", "invoice-1.pdf loader · index 1 · in load")
	b.sees("#failures li:nth-child(3)", `ValueError: cannot read {"name":"invoice-151.pdf","state":"broken"}`)
	b.sees("#timeline", "invoice-299.pdf")
	b.until(`document.querySelector("#failures").getBoundingClientRect().top < document.querySelector("#timeline").getBoundingClientRect().top`)
	b.tabTo("#failures li:nth-child(2) summary")
	b.until(`/^Traceback[^]*load.py[^]*…[^]*"broken"}$/.test(document.querySelector("#failures [open] div").innerText)`)

	b.tabTo("#retry")
	b.sees(".repair #error", "ValueError: cannot read broken links")
	b.sees("#context", "strict")
	b.sees("#context", "invoice-299.pdf")
	b.tabTo("form summary")
	b.do(chromedp.SetValue(chromedp.CSS(`select[name="field.strict"]`), "no"))
	b.tabTo("main form button.primary")
	b.sees("#status", "completed")
	b.sees("#failures", "before the last retry")
}

func TestEveryFailureOfAWideFanOutIsOnOnePage(t *testing.T) {
	t.Parallel()
	r := newRepairRig(t)
	r.start(importOf("i1", 300, 4, false))
	seen, pages := map[string]int{}, 0
	for path := "/runs/i1"; path != ""; pages++ {
		body := r.get(path).expect(t, 200, "75 failed calls").body
		for _, item := range regexp.MustCompile(`"><b>(invoice-\d+)`).FindAllStringSubmatch(body, -1) {
			seen[item[1]]++
		}
		path = ""
		if next := regexp.MustCompile(`href="([^"]*)#failures" rel="next"`).FindStringSubmatch(body); next != nil {
			path = html.UnescapeString(next[1])
		}
	}
	for i := 1; i < 300; i += 4 {
		if n := seen[fmt.Sprint("invoice-", i)]; n != 1 {
			t.Errorf("item %d is on %d pages", i, n)
		}
	}
	if len(seen) != 75 || pages != 4 {
		t.Errorf("%d pages have %d items", pages, len(seen))
	}
	r.get("/runs/i1?failures=9.none").expect(t, 400, "cursor")
	r.get("/runs/i1/fork").expect(t, 200, "load check")
}

func TestOnlyAnOperatorsHistoryNamesItems(t *testing.T) {
	t.Parallel()
	r := newRepairRig(t)
	live := must(r.Conn().SubscribeSync("stagebell.event.import.>"))
	ask := func(subject, body string) string {
		return string(must(r.Conn().RequestWithContext(t.Context(), "stagebell."+subject, []byte(body))).Data)
	}
	ask("submitter.shop.control.start", `{"machine": "import", "id": "i1", "context": {"strict": false, "files": ["payroll.pdf"]}}`)
	for event := ""; !strings.Contains(event, `"type":"completed"`); {
		if event = string(must(live.NextMsgWithContext(t.Context())).Data); strings.Contains(event, "payroll") {
			t.Errorf("a live event is %s", event)
		}
	}
	for subject, want := range map[string]int{"api.read.history": 2, "submitter.shop.read.history": 0} {
		if history := ask(subject, `{"run": "i1"}`); strings.Count(history, `"item":"payroll.pdf"`) != want || !strings.Contains(history, "delegate") {
			t.Errorf("%s gives %s", subject, history)
		}
	}
}

func TestAFailedUndoIsListedWithItsError(t *testing.T) {
	t.Parallel()
	r := newRepairRig(t)
	r.shut.Store(true)
	r.serve("refunder", func(*stageworker.Call) (stageworker.Result, error) {
		return stageworker.Result{}, stageworker.Final(errors.New("the card has expired"))
	})
	r.start(client.Start{Machine: "trip", ID: "t1", Input: "5"})
	r.get("/runs/t1/undo").expect(t, 200, "not undone: book", "1 failed call refunder undoes book · in pay the card has expired", "undo the run")
}

// BenchmarkWideRun times the pages of a run of which every hundredth item has failed.
func BenchmarkWideRun(b *testing.B) {
	r := newRepairRig(b)
	for _, items := range []int{300, 10_000} {
		id := r.start(importOf(fmt.Sprint("i", items), items, 100, true)).ID
		for _, page := range []string{"", "/fork"} {
			b.Run(fmt.Sprint(items, page), func(b *testing.B) {
				for b.Loop() {
					r.get("/runs/"+id+page).expect(b, 200, fmt.Sprint(items/100+1, " failed calls"))
				}
			})
		}
	}
}

func TestBrowserSeesASagaUndoneAndWhyItCannotBeRetried(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRepairRig(t)
	r.shut.Store(true)
	must(r.Client().Start(t.Context(), client.Start{Machine: "trip", ID: "t1", Input: "5"}))
	b.open(r.url + "/runs/t1")
	b.sees("#fate", "It is being undone, now the step book.")
	b.sees("#cancel", "Stop undoing")
	r.Handle("refunder", func(context.Context, *stageworker.Call) (stageworker.Result, error) {
		return stageworker.Result{}, nil
	})
	b.sees("#barred", "No retry: run t1 has undone its steps.")
	b.until(`!document.querySelector("#retry, #cancel, #undo")`)
	b.open(r.url + "/runs/t1/retry")
	b.sees("#barred", "has undone its steps")
	b.until(`!document.querySelector("main form")`)

	r.shut.Store(false)
	b.tabTo("#barred .primary")
	b.until(`[...document.querySelector("[name=at]").options].map(o => o.value).join() == "book"`) // a fork at pay would go on unbooked
	b.tabTo("main form button.primary")
	b.sees("#heading", "fork of t1")
	b.sees("#status", "completed")
	b.tabTo("#original")
	b.sees("#forks", "completed")
	b.tabTo("#forks a")
	b.sees("#heading", "fork of t1")

	r.start(client.Start{Machine: "sum", ID: "s1"})
	b.open(r.url + "/runs/s1")
	b.sees("#barred", "No fork: run s1 has not parked in any state.")
	b.until(`!document.querySelector("#fork")`)
}

func TestAForkIsNotTiedToALaterRunWithItsOriginalsID(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.claim("c1", "5 Tile")
	r.parked(must(r.Client().Fork(t.Context(), client.Fork{Run: "c1", At: "pay", ID: "c2"})))
	r.get("/runs/c2").expect(t, 200, "fork of c1")
	if err := r.Client().Purge(t.Context(), "c1"); err != nil {
		t.Fatal(err)
	}
	r.claim("c1", "6 Slate")
	if strings.Contains(r.get("/runs/c2").expect(t, 200).body, `id="original"`) || strings.Contains(r.get("/runs/c1").expect(t, 200).body, `id="forks"`) {
		t.Error("the two are linked")
	}
}

func TestBrowserIsToldWhatCancellingAChildDoesToItsParent(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRepairRig(t)
	must(r.Client().Start(t.Context(), client.Start{Machine: "dossier", ID: "d1", Context: map[string]any{"customer": "acme"}}))
	child := "d1"
	for _, sequel := range []string{"tries again with a new child", "fails, and undoes"} {
		child = must(r.Client().Until(t.Context(), "d1", func(run *schemas.Run) bool { return len(run.Waiting) > 0 && run.Waiting[0].Run != child })).Waiting[0].Run
		b.open(r.url + "/runs/" + child)
		b.tabTo("#cancel")
		b.sees("#sequel", sequel)
		b.tabTo("button.danger")
		b.sees("#barred", "No retry: run "+child+" is a child: retry its root, d1")
	}
	if run := must(r.Client().Wait(t.Context(), "d1")); run.Status != schemas.StatusFailed {
		t.Errorf("the parent is %s", run.Status)
	}
}

func TestBrowserSeesWhoseARunIsAndWhatHoldsItBack(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRepairRig(t)
	acme := map[string]any{"customer": "acme"}
	must(r.Client().Start(t.Context(), client.Start{Machine: "dossier", ID: "d1", Context: acme}))
	start := `{"machine": "dossier", "id": "d2", "thread": "case 7", "context": {"customer": "acme"}}`
	must(r.Conn().RequestWithContext(t.Context(), "stagebell.submitter.shop.control.start", []byte(start)))
	must(r.Client().Start(t.Context(), client.Start{Machine: "claim", ID: "c1", Input: "500 Roof", Priority: schemas.PriorityHigh}))
	b.open(r.url + "/runs/d2")
	b.sees("#facts", "Submitter\nshop\nThread\nshop/case 7\nKey\nacme")
	b.sees("#delay", "It is queued for its key, behind d1.")

	r.parked("c1")
	if err := r.Client().Answer(t.Context(), client.Answer{Run: "c1", Who: "Ada", Text: map[string]string{"verdict": "decline"}}); err != nil {
		t.Fatal(err)
	}
	b.open(r.url + "/runs/c1")
	b.sees("#facts", "Priority\nhigh")
	b.sees("#timeline", "answered by Ada")
}
