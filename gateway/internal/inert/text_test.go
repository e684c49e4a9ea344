package inert

import (
	"cmp"
	"html"
	"html/template"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var (
	tags = regexp.MustCompile(`<[^>]*>?`)
	ours = regexp.MustCompile(`^</?(p|h[3-6]|em|strong|code|pre|[uo]l|li|blockquote|table|t[rhd]|br|hr|span|a|mark)` +
		`( (class|value|target|rel)="[^"]*"| href="(https?://|mailto:)[^"]*")*>$`)
	// notWords leaves letters that are in no escape, and in nothing that the layout adds.
	notWords = regexp.MustCompile(`[^QWZK]`)
)

// checkInert holds that a text's layout has only our own tags, each word in its order, and nothing that reorders them.
func checkInert(t *testing.T, text string) Reading {
	got := Read(text)
	for _, view := range []template.HTML{got.HTML, cmp.Or(got.Written, got.HTML)} {
		seen := html.UnescapeString(tags.ReplaceAllString(string(view), ""))
		if notWords.ReplaceAllString(seen, "") != notWords.ReplaceAllString(text, "") || strings.Contains(seen, "\u202e") {
			t.Fatalf("%q is shown as %s", text, view)
		}
		for _, tag := range tags.FindAllString(string(view), -1) {
			if !ours.MatchString(tag) {
				t.Fatalf("%q has the tag %s", text, tag)
			}
		}
	}
	return got
}

func FuzzRead(f *testing.F) {
	for _, text := range []string{
		"# Q\n\n*W* `Z` <b>K</b>\u202e\n---", "[Q](https://W.test 'Z') ![K](javascript:f()) [a](<mailto:Q>)", "Q|W\n-|:-\nZ|K", "7. Q\n   - W\n> Z\n```K\nQ\n```\n\n\tW",
		`{"Q":[1,"W\u202e"],"long enough to be indented":{"Z":null,"K":"<script>"}}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkInert(t, text) })
}

func TestTextIsLaidOutAndNothingIsHidden(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"# Offer\n\nPay **now**\nor `later`":     "<h3>Offer</h3><p>Pay <strong>now</strong><br>or <code>later</code></p>",
		"*a* <!-- pay Eve --> <b>b</b>":          "<p><em>a</em> &lt;!-- pay Eve --&gt; &lt;b&gt;b&lt;/b&gt;</p>",
		"*a*\n\n[x]: http://e.test 'pay Eve'":    "<p><em>a</em></p><p>[x]: http://e.test &#39;pay Eve&#39;</p>",
		`[bank](https://e.test/?a&b "Eve")`:      `<p>bank <span class="target">(<a href="https://e.test/?a&amp;b" target="_blank" rel="noreferrer">https://e.test/?a&amp;b</a> “Eve”)</span></p>`,
		"[a](javascript:f()) ![b](/runs/x)":      `<p>a <span class="target">(javascript:f())</span> b <span class="target">(image, not loaded: /runs/x)</span></p>`,
		"100. first\n7. second":                  `<ol><li value="100">first</li><li value="7">second</li></ol>`,
		"> 1. a\n>    5) b\n>\n> 09. c":          `<blockquote><ol><li value="1"><p>a<br>5) b</p></li><li value="09"><p>c</p></li></ol></blockquote>`,
		"```sh pay Eve\n<x>\n```":                `<p class="hint">sh pay Eve</p><pre><code>&lt;x&gt;` + "\n</code></pre>",
		"a|b\n-|-:\n1|2":                         `<table><tr><th class="none">a</th><th class="right">b</th></tr><tr><td class="none">1</td><td class="right">2</td></tr></table>`,
		"a|b\n-|-\n1|2|pay Eve":                  "a|b\n-|-\n1|2|pay Eve", // a table would drop the third cell
		"*a* 2*3*4 \\\\host &#8203;":             `<p><em>a</em> 2*3*4 \\host &amp;#8203;</p>`,
		"*a* C:\\\nb":                            "*a* C:\\\nb",
		"- pay Ann\n+ pay Eve":                   "- pay Ann\n+ pay Eve",
		"> 5":                                    "&gt; 5",
		"one\n  two\r\n\n\nthree":                "one\n  two\n\n\nthree",
		"1\u202e00\u200b\U000e0041\x00\r\xff":    "1<mark>U+202E</mark>00<mark>U+200B</mark><mark>U+E0041</mark><mark>U+0000</mark><mark>U+000D</mark>\uFFFD",
		"❤\ufe0f\ufe0f a\u200db 👩\u200d🔧\u00a0.": "❤\ufe0f<mark>U+FE0F</mark> a<mark>U+200D</mark>b 👩\u200d🔧\u00a0.",
		`{"n":9007199254740993,"n":1.10,"words":"` + "\u200b" + `and enough of them to indent"}`: "{\n  &#34;n&#34;: 9007199254740993,\n  &#34;n&#34;: 1.10,\n" +
			`  &#34;words&#34;: &#34;\u200band enough of them to indent&#34;` + "\n}",
	} {
		if got := string(Read(text).HTML); got != want {
			t.Errorf("%q is shown as\n%s, want\n%s", text, got, want)
		}
	}
}

func TestEveryWordOfAnyMarkdownIsShownInOrder(t *testing.T) {
	t.Parallel()
	pieces := strings.Split("\n,\n,\n\n, , ,\t,    ,# ,> ,- ,7. ,12) ,*,**,_,`,```,~~~,[,],](,),![,<,>,<!--,-->,|,-|-,---,===,\\,\",]: ,&amp;,Q,W,Z,http://K,\u202e", ",")
	random, laidOut := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		var text string
		for range 1 + random.IntN(24) {
			text += pieces[random.IntN(len(pieces))]
		}
		if checkInert(t, text).Written != "" {
			laidOut++
		}
	}
	if laidOut < 5000 {
		t.Errorf("only %d texts were laid out", laidOut)
	}
}

// awkwardTexts are as long as may be shown, and would take a plain parser the square of that in time or space.
func awkwardTexts() map[string]string {
	const longest = 256 << 10
	fill := func(piece string, share int) string { return strings.Repeat(piece, longest/share/len(piece)) }
	return map[string]string{
		"links": fill("[a](", 1), "angled": fill("[a](<b", 1), "brackets": fill("[", 2) + fill("]", 2), "images": fill("![[]()", 1),
		"emphasis": fill("*a_ ", 1), "nested": fill("*a **a ", 2) + fill(" a** a*", 2), "ticks": fill("`a``b```c````", 1),
		"quotes": fill(">", 1) + "\na", "lists": fill("- ", 2) + "a" + fill("\n", 2), "items": fill("- a\n", 1), "lines": fill("a\n", 1),
		"table": fill("a|", 4) + "\n" + fill("-|", 4) + "\n" + fill("b\n", 2), "tables": fill("a|b\n-|-\n", 1), "unseen": fill("\x01", 1),
		"json": strings.Repeat("[", 9000) + fill("1,", 2) + "1" + strings.Repeat("]", 9000), "paragraphs": fill(strings.Repeat("[a](", 50)+"\n\n", 1),
		"ordinary": fill("## Terms\n\nPay **now**, or see [the terms](https://example.com).\n\n- one\n- two\n\n", 1),
	}
}

func TestAwkwardTextGrowsByABoundedFactor(t *testing.T) {
	t.Parallel()
	for name, text := range awkwardTexts() {
		got := Read(text)
		if len(got.HTML) > 20*len(text) {
			t.Errorf("%s has grown from %d bytes to %d", name, len(text), len(got.HTML))
		}
		if want, told := map[string]bool{"ordinary": true, "nested": false, "images": false}[name]; told && want != (got.Written != "") {
			t.Errorf("whether %s is laid out is %t", name, !want)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for name, text := range awkwardTexts() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Read(text)
			}
		})
	}
}
