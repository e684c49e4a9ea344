package fetch

import (
	"io"
	"net/url"
	"slices"
	"strings"

	htmltomarkdown "github.com/JohannesKaufmann/html-to-markdown/v2"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/stagebell/stagebell/internal/codec"
)

// maxIndent bounds nested lists and quotes, each of which rewrites every line inside it.
const maxIndent = 8

// markdown converts a page, and reports whether it left the end out.
func markdown(page io.Reader, address *url.URL) (text []byte, pruned bool, err error) {
	root, err := html.Parse(page)
	if err != nil {
		return nil, false, err
	}
	p := pruner{base: *address, room: 2 * maxTextBytes}
	p.base.User = nil
	p.children(root, 0)
	text, err = htmltomarkdown.ConvertNode(root)
	return text, p.pruned, err
}

// pruner keeps about as much of a page as will be shown. The converter cannot be interrupted, so this
// is what bounds its time and memory.
type pruner struct {
	base   url.URL
	room   int
	pruned bool
}

func (p *pruner) children(parent *html.Node, indent int) {
	for _, n := range slices.Collect(parent.ChildNodes()) {
		p.pruned = p.pruned || p.room <= 0
		if p.pruned || !p.keep(n, indent) {
			parent.RemoveChild(n)
		}
	}
}

func (p *pruner) keep(n *html.Node, indent int) bool {
	if n.Type == html.TextNode {
		p.pruned = len(strings.TrimSpace(n.Data)) > p.room
		if p.pruned {
			n.Data = codec.Cut(strings.TrimSpace(n.Data), p.room)
		}
		p.room -= len(strings.TrimSpace(n.Data)) + 1
		return true
	}
	switch n.DataAtom {
	case atom.Head, atom.Script, atom.Style, atom.Noscript, atom.Template, atom.Svg, atom.Iframe:
		return false
	case atom.Ul, atom.Ol, atom.Blockquote:
		indent++
		if indent > maxIndent {
			n.Data = "div"
		}
	case atom.Tr:
		n.Data = "div"
	case atom.Td, atom.Th:
		n.AppendChild(&html.Node{Type: html.TextNode, Data: " | "})
	}
	for i, a := range n.Attr {
		if a.Key == "href" || a.Key == "src" {
			n.Attr[i].Val = p.link(a.Val)
			p.room -= len(n.Attr[i].Val)
		}
	}
	p.room -= 4
	p.children(n, indent)
	return n.Type == html.ElementNode
}

// link is an address that the model can fetch as it stands. Embedded data is of no use to it.
func (p *pruner) link(address string) string {
	u, err := p.base.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme == "data" {
		return ""
	}
	return u.String()
}
