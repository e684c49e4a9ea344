package inert

import (
	"bytes"
	"fmt"
	"html/template"
	"net/url"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	tables "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// markdownParser knows no HTML and no reference definitions, which therefore stay text. Each part whose time could grow
// faster than the text is bounded.
var markdownParser = parser.NewParser(
	parser.WithBlockParsers(
		util.Prioritized(parser.NewSetextHeadingParser(), 1), util.Prioritized(parser.NewThematicBreakParser(), 2),
		util.Prioritized(shallow{parser.NewListParser()}, 3), util.Prioritized(parser.NewListItemParser(), 4),
		util.Prioritized(parser.NewCodeBlockParser(), 5), util.Prioritized(parser.NewATXHeadingParser(), 6),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 7), util.Prioritized(shallow{parser.NewBlockquoteParser()}, 8),
		util.Prioritized(parser.NewParagraphParser(), 9)),
	parser.WithInlineParsers(
		util.Prioritized(marks{}, 1), util.Prioritized(parser.NewCodeSpanParser(), 2),
		util.Prioritized(parser.NewLinkParser(), 3), util.Prioritized(parser.NewEmphasisParser(), 4)),
	parser.WithParagraphTransformers(util.Prioritized(dense{extension.NewTableParagraphTransformer()}, 1)))

// markdown lays out users' text. It reports false if that has no markup, would take too long, or would lose anything but markup.
func markdown(source string) (_ template.HTML, ok bool) {
	p := prose{source: []byte(source)}
	allowance, state := 100*len(source), parser.NewContext()
	state.Set(allowanceKey, &allowance)
	document := markdownParser.Parse(text.NewReader(p.source), parser.WithContext(state))
	if allowance < 0 || !strings.Contains(strings.TrimSpace(source), "\n") && !ast.IsParagraph(document.FirstChild()) { // "> 5" is no quotation
		return "", false
	}
	_ = ast.Walk(document, p.visit) // which returns no error
	return template.HTML(p.html.String()), p.marked && p.shown == substance(p.source)
}

// substance counts the bytes that cannot be markup. A plus is one of them, or a diff's lines would all have the same bullet.
func substance(text []byte) (n int) {
	for _, c := range text {
		if strings.IndexByte(" \t\r\n#*_`~<>|:-=.()[]!\"'", c) < 0 {
			n++
		}
	}
	return n
}

// shallow leaves as text what is nested too deeply.
type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, reader text.Reader, state parser.Context) (ast.Node, parser.State) {
	for depth, n := 0, parent; n != nil; depth, n = depth+1, n.Parent() {
		if depth == 16 {
			return nil, parser.NoChildren
		}
	}
	return s.BlockParser.Open(parent, reader, state)
}

// dense leaves as text a table that would be mostly cells which were never written.
type dense struct{ parser.ParagraphTransformer }

func (d dense) Transform(node *ast.Paragraph, reader text.Reader, state parser.Context) {
	widest, all := 0, 0
	for _, line := range node.Lines().Sliced(0, node.Lines().Len()) {
		cells := 1 + bytes.Count(line.Value(reader.Source()), []byte("|"))
		widest, all = max(widest, cells), all+cells
	}
	if widest*node.Lines().Len() <= 4*all {
		d.ParagraphTransformer.Transform(node, reader, state)
	}
}

var allowanceKey = parser.NewContextKey()

// marks sees each inline mark first. It charges for a search of the mark's whole block, and keeps the stars of 2*3*4.
type marks struct{}

func (marks) Trigger() []byte { return []byte("*_`[]!") }

func (marks) Parse(parent ast.Node, block text.Reader, state parser.Context) ast.Node {
	allowance, lines := state.Get(allowanceKey).(*int), parent.Lines()
	*allowance -= lines.At(lines.Len()-1).Stop - lines.At(0).Start
	line, at := block.PeekLine()
	n := len(line)
	if *allowance >= 0 {
		rest, before := bytes.TrimLeft(line, "*"), block.PrecendingCharacter()
		if n -= len(rest); n == 0 || len(rest) == 0 || before > 'z' || !util.IsAlphaNumeric(byte(before)) || !util.IsAlphaNumeric(rest[0]) {
			return nil
		}
	}
	block.Advance(n)
	return ast.NewTextSegment(at.WithStop(at.Start + n))
}

// prose writes a document's HTML. Text is as it was written, with its entities and backslashes.
type prose struct {
	source []byte
	html   strings.Builder
	shown  int  // the substance that has been written
	marked bool // there is more than paragraphs of text
}

var proseTags = map[ast.NodeKind]string{
	ast.KindParagraph: "p", ast.KindBlockquote: "blockquote", ast.KindCodeSpan: "code",
	tables.KindTable: "table", tables.KindTableHeader: "tr", tables.KindTableRow: "tr",
}

func (p *prose) visit(node ast.Node, entering bool) (ast.WalkStatus, error) {
	p.marked = p.marked || !slices.Contains([]ast.NodeKind{ast.KindDocument, ast.KindParagraph, ast.KindText}, node.Kind())
	tag, attributes := proseTags[node.Kind()], ""
	switch n := node.(type) {
	case *ast.Heading: // beneath the page's own
		tag = fmt.Sprint("h", min(n.Level+2, 6))
	case *ast.Emphasis:
		tag = []string{1: "em", 2: "strong"}[n.Level]
	case *ast.List:
		if tag = "ul"; n.IsOrdered() {
			tag = "ol"
		}
	case *ast.ListItem:
		if tag = "li"; entering && n.Parent().(*ast.List).IsOrdered() { // a browser would number them anew
			number := digitsAt(p.source[n.Pos():])
			attributes, p.shown = ` value="`+number+`"`, p.shown+len(number)
		}
	case *tables.TableCell:
		if tag, attributes = "td", ` class="`+n.Alignment.String()+`"`; n.Parent().Kind() == tables.KindTableHeader {
			tag = "th"
		}
	case *ast.Link:
		p.link(entering, "", n.Destination, n.Title)
	case *ast.Image:
		p.link(entering, "image, not loaded: ", n.Destination, n.Title)
	default:
		if entering {
			p.leaf(node)
		}
	}
	if tag != "" && entering {
		p.html.WriteString("<" + tag + attributes + ">")
	} else if tag != "" {
		p.html.WriteString("</" + tag + ">")
	}
	return ast.WalkContinue, nil
}

func digitsAt(source []byte) string {
	source = bytes.TrimLeft(source, " \t")
	return string(source[:len(source)-len(bytes.TrimLeft(source, "0123456789"))])
}

func (p *prose) leaf(node ast.Node) {
	switch n := node.(type) {
	case *ast.Text:
		if p.write("", n.Segment.Value(p.source), ""); n.SoftLineBreak() || n.HardLineBreak() {
			p.html.WriteString("<br>")
		}
	case *ast.ThematicBreak:
		p.html.WriteString("<hr>")
	case *ast.FencedCodeBlock:
		if n.Info != nil {
			p.write(`<p class="hint">`, n.Info.Segment.Value(p.source), "</p>")
		}
		p.write("<pre><code>", n.Lines().Value(p.source), "</code></pre>")
	case *ast.CodeBlock:
		p.write("<pre><code>", n.Lines().Value(p.source), "</code></pre>")
	}
}

// link puts the target after the words, and only the target can be clicked.
func (p *prose) link(entering bool, what string, target, title []byte) {
	if entering {
		return
	}
	p.html.WriteString(` <span class="target">(` + what)
	if u, err := url.Parse(string(target)); err == nil && (u.Scheme == "mailto" || u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")) {
		p.write(`<a href="`+template.HTMLEscapeString(u.String())+`" target="_blank" rel="noreferrer">`, target, "</a>")
	} else {
		p.write("", target, "")
	}
	if len(title) > 0 {
		p.write(" “", title, "”")
	}
	p.html.WriteString(")</span>")
}

func (p *prose) write(before string, text []byte, after string) {
	p.shown += substance(text)
	p.html.WriteString(before + string(Visible(string(text))) + after)
}
