package gateway

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"io"
	"mime"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/stageworker"
)

const letterMachine = `
fsm:
  name: letter
  initialState: write
  context:
    file:  { type: blob, input: true }
    terms: { type: json, input: true }
    fine:  { type: bool }
  states:
    write: { call: writer, transitions: [{ toState: check }] }
    check: { requires: [{ name: fine, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true }
`

// letter parks a run whose last output is the draft.
func (r *rig) letter(draft string, start client.Start) {
	r.Apply(letterMachine)
	r.Handle("writer", func(context.Context, *stageworker.Call) (stageworker.Result, error) {
		return stageworker.Result{Output: draft}, nil
	})
	start.Machine = "letter"
	r.start(start)
}

func labelled(name, mediaType, content string) map[string]io.Reader {
	return map[string]io.Reader{"file": upload.Labelled{Reader: strings.NewReader(content), Label: protocol.Label{Name: name, MediaType: mediaType}}}
}

func TestBrowserReadsTheWholeDraftAboveTheForm(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	draft := "# Dear Ada\n\n" + strings.Repeat("We **agree** to all of it.\n\n", 4000) +
		"<script>window.ran = true</script><!-- and to more -->\n\n![logo](" + r.url + "/static/bell.svg?remote)\n\nYours\u200b,\nBo"
	r.letter(draft, client.Start{ID: "l1", Text: map[string]string{"terms": `{"account":9007199254740993,"note":"long enough to be worth indenting"}`}})
	b.open(r.url + "/runs/l1")
	b.sees(".prose h3", "Dear Ada")
	b.sees(".prose", "<script>window.ran = true</script><!-- and to more -->")
	b.sees(".prose", "YoursU+200B,\nBo")
	b.sees("#context", "{\n  \"account\": 9007199254740993,\n")
	b.until(`!window.ran && !performance.getEntries().some(e => e.name.includes("remote")) && !document.querySelector(".cut")`)
	b.until(`document.querySelector(".prose > :last-child").getBoundingClientRect().bottom < document.querySelector("main form").getBoundingClientRect().top`)
	b.until(`[...document.querySelectorAll("#context *")].every(e => getComputedStyle(e).overflowY == "visible" || e.scrollHeight <= e.clientHeight)`)
	b.do(chromedp.Focus(chromedp.CSS(".written summary")), chromedp.KeyEvent("\r"))
	b.sees(".written", "We **agree**")
}

func TestFilesTakeNoRoomFromTextAndWhatIsLeftOutSaysSo(t *testing.T) {
	t.Parallel()
	r, fields, start := newRig(t), "", client.Start{Machine: "stack", ID: "s1", Files: map[string]io.Reader{}, Text: map[string]string{}}
	for i := range 5 {
		fields += fmt.Sprintf("a%d: { type: blob, input: true }, ", i)
		start.Files[fmt.Sprint("a", i)] = strings.NewReader(codec.ByteOrderMark + strings.Repeat(fmt.Sprint(i), 600_000))
	}
	start.Text["text"] = strings.Repeat("word ", 40_000) + "the end"
	r.Apply("fsm: { name: stack, initialState: done, states: { done: { terminal: true } }, context: { " + fields + "text: { type: string, input: true } } }")
	r.start(start)
	r.get("/runs/s1").expect(t, 200, "word the end a0", "000 Cut short: only its first 256 KiB are shown.", "a4 at the start Not shown. Download 585.9 KiB")
}

// greenPDF has one green page.
const greenPDF = `%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 400 400]/Contents 4 0 R>> endobj
4 0 obj <</Length 25>> stream
0 1 0 rg 0 0 400 400 re f
endstream endobj
trailer <</Root 1 0 R>>
%%EOF`

// seesGreen waits until a good part of the window is painted pure green.
func (b *browser) seesGreen() {
	b.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		screen, green := must(png.Decode(bytes.NewReader(must(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))))), 0
		for y := 0; y < screen.Bounds().Dy(); y += 10 {
			for x := 0; x < screen.Bounds().Dx(); x += 10 {
				if r, g, b, _ := screen.At(x, y).RGBA(); r == 0 && g == 0xffff && b == 0 {
					green++
				}
			}
		}
		if green > 300 {
			return
		}
	}
	b.t.Fatal("the file never came into view")
}

func TestBrowserHasFilesInView(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	square, picture := image.NewRGBA(image.Rect(0, 0, 300, 300)), new(strings.Builder)
	copy(square.Pix, bytes.Repeat([]byte{0, 255, 0, 255}, 300*300))
	_ = png.Encode(picture, square)
	const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="300" height="300"><rect width="300" height="300" fill="#0f0"/>` +
		`<script>document.querySelector("rect").remove()</script></svg>`
	r.letter("", client.Start{})
	for i, files := range []map[string]io.Reader{
		labelled("scan.pdf", pdfType, greenPDF), labelled("", "", picture.String()), labelled("logo.svg", "image/svg+xml", svg),
	} {
		run := r.start(client.Start{Machine: "letter", ID: fmt.Sprint("l", i), Files: files})
		b.open(r.url + "/runs/" + run.ID)
		b.seesGreen()
	}
	scripted := strings.Replace(greenPDF, "/Catalog", `/Catalog/OpenAction<</S/JavaScript/JS(app.alert("ran"))>>`, 1)
	r.start(client.Start{Machine: "letter", ID: "scripted", Files: labelled("scan.pdf", pdfType, scripted)})
	b.open(r.url + "/runs/scripted")
	b.until(`document.querySelector("iframe").contentDocument.body.innerText.includes("it has a script")`)

	r.start(client.Start{Machine: "letter", ID: "page", Files: labelled("a.html", "text/html", "# a,*b*\n<script>window.ran = true</script>")})
	b.open(r.url + "/runs/page")
	b.sees("#context .code", "# a,*b*\n<script>")
	b.until(`!window.ran`)

	if raw := r.get("/runs/page/raw/context.file?as=text/html"); raw.header.Get("Content-Type") != "application/octet-stream" {
		t.Errorf("a file is served with %v", raw.header)
	}
	r.get("/runs/l0/raw/context.file?as=application/pdf&ref=earlier").expect(t, 404)
}

func TestBrowserSavesADownloadUnderItsName(t *testing.T) {
	t.Parallel()
	b, r, folder := newBrowser(t), newRig(t), t.TempDir()
	const name = `Übersicht 報告 'final'; 100% 🙂.csv`
	r.letter("", client.Start{ID: "l1", Files: labelled(name, "text/csv", "a,b")})
	b.open(r.url + "/runs/l1")
	must(chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: folder, BrowserContextID: chromedp.FromContext(b.ctx).BrowserContextID,
	}))
	b.click("#context a[download]")
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if saved, _ := os.ReadFile(filepath.Join(folder, name)); string(saved) == "a,b" {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("the folder has %v", must(os.ReadDir(folder)))
		}
	}
	const quoted = `the "best"; offer.txt` // a browser replaces what its system does not allow
	r.start(client.Start{Machine: "letter", ID: "l2", Files: labelled(quoted, "", "a")})
	if _, said, _ := mime.ParseMediaType(r.get("/runs/l2/raw/context.file").header.Get("Content-Disposition")); said["filename"] != quoted {
		t.Errorf("the name is %q", said["filename"])
	}
}

func TestBrowserShowsMarkupAsText(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	const text = `</textarea><script>window.ran = true</script><img src=x onerror="window.ran = true">`
	const inert = `!window.ran && !document.querySelector("main script, main img")`
	b.open(r.url + "/inbox")
	r.claim("c1", "500 "+text)
	b.poll()
	b.sees(".question", text) // by a live update
	b.until(inert)
	b.open(r.url + "/runs/c1")
	b.sees("#context", text)
	b.until(inert)
}
