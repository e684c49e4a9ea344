package expr

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

const (
	maxPatternSize = 20_000 // in bytes, and in instructions once repeats are written out
	matchCost      = 10     // for each byte of text and each instruction
	compileCost    = 500    // for each byte of a pattern, and each instruction
)

// pattern is a valid regular expression. It is compiled at its first use, since checking needs no program.
type pattern struct {
	size    int
	program func() *regexp.Regexp
}

// parseCost is what reading a pattern may take. A Unicode class is a table, and ignoring case in a range
// beyond ASCII visits each character in it.
func parseCost(source string) int64 {
	cost := int64(len(source))*compileCost + int64(strings.Count(source, `\p`)+strings.Count(source, `\P`))*200_000
	wide := strings.Contains(source, `\x{`) || utf8.RuneCountInString(source) < len(source)
	if wide && strings.Contains(source, "(?") {
		cost += int64(strings.Count(source, "-")) * 5_000_000
	}
	return cost
}

func parsePattern(source string) (*pattern, error) {
	errTooLarge := errors.New("it is too large: use several shorter ones")
	if len(source) > maxPatternSize || parseCost(source) > maxWork/4 {
		return nil, errTooLarge
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	size := instructions(tree)
	if size > maxPatternSize {
		return nil, errTooLarge
	}
	return &pattern{size, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })}, nil
}

func instructions(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += instructions(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

// matcher returns the function for matches() with the given pattern.
func (c *compiler) matcher(e ast.Expr) function {
	var fixed *pattern
	if source, ok := textOf(e); ok {
		var err error
		if fixed, err = parsePattern(source); err != nil {
			c.reportAt(e, "%s", badPattern(oneLine(err.Error(), maxQuoted)))
		}
	}
	return func(ev *evaluation, args []ref.Val) ref.Val {
		text, ok := args[0].(types.String)
		source, both := args[1].(types.String)
		if !ok || !both {
			return ev.mismatch(overloads.Matches, args)
		}
		p := fixed
		if p == nil {
			var err error
			if p, err = ev.pattern(string(source)); err != nil {
				return ev.fail("%s", badPattern(ev.detail(err.Error())))
			}
		}
		return types.Bool(ev.match(p, string(text)))
	}
}

func badPattern(cause string) string {
	return fmt.Sprintf("the pattern is not a usable RE2 expression: %s", cause)
}

// pattern remembers the last one, which a loop is likely to use again.
func (ev *evaluation) pattern(source string) (*pattern, error) {
	ev.spend(len(source) / compareRate)
	if ev.lastPattern != nil && ev.lastSource == source {
		return ev.lastPattern, nil
	}
	ev.spend(int(min(parseCost(source), maxWork/4)))
	p, err := parsePattern(source)
	if err == nil {
		ev.spendEach(p.size, compileCost)
		ev.lastSource, ev.lastPattern = source, p
	}
	return p, err
}

func (ev *evaluation) match(p *pattern, text string) bool {
	re, each := p.program(), (p.size+2)*matchCost
	if literal, whole := re.LiteralPrefix(); whole && literal == re.String() {
		ev.spend(callCost + len(text)/searchRate)
		return strings.Contains(text, literal)
	}
	if len(text) < 1024 {
		ev.spendEach(len(text)+1, each)
		return re.MatchString(text)
	}
	// A long text is paid for as it is read, since an anchor or an early match may leave most of it unread.
	return re.MatchReader(&paidReader{ev, strings.NewReader(text), each})
}

type paidReader struct {
	ev   *evaluation
	text *strings.Reader
	each int
}

func (r *paidReader) ReadRune() (rune, int, error) {
	r.ev.spend(r.each)
	return r.text.ReadRune()
}
