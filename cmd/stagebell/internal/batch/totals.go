package batch

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
)

var errTotal = errors.New("the row is the sum of rows above it, so it is taken for a total: delete it, or give --no-totals if it is to be run")

// findTotals knows a total by its numbers, since its label may be in any language, or a customer's name.
//
// Small numbers add up by chance, so that alone is enough only in the last row with numbers. Further up it takes
// more: a sum that chance would not give, or a last row that adds up only if such rows are subtotals.
func (f *File) findTotals() error {
	// The first ledger takes only certain rows for totals, and the second every possible one.
	wary, trusting := newLedger(len(f.columns), certain), newLedger(len(f.columns), possible)
	for r, err := range f.records {
		if err != nil {
			return err
		}
		if entries := f.entries(r); entries != nil {
			wary.add(r.line, entries)
			trusting.add(r.line, entries)
		}
	}
	switch {
	case wary.last == possible:
		f.totals = append(wary.totals, wary.lastLine) //nolint:gocritic // the ledger is done with
	case wary.last == unlikely && trusting.last >= possible:
		f.totals = trusting.totals
	default:
		f.totals = wary.totals
	}
	return nil
}

// entry is a cell that is not blank.
type entry struct {
	column   *column
	text     string
	isNumber bool
	value    float64
	decimals int
}

// entries returns nil for a row with no number.
func (f *File) entries(r record) []entry {
	entries, numbers := make([]entry, 0, len(r.cells)), 0
	for _, c := range r.cells {
		e := entry{column: c.column, text: strings.TrimSpace(c.value.(string))}
		number := f.reading.number(c, readings(amount(e.text)))
		if codec.Blank(e.text) || c.column.isIndex() && number != "" {
			continue
		}
		if number != "" && !c.column.isName() {
			e.value, _ = strconv.ParseFloat(number, 64) // one that is out of range is infinite, and no sum
			_, fraction, _ := strings.Cut(number, ".")
			e.isNumber, e.decimals = true, len(fraction)
			numbers++
		}
		entries = append(entries, e)
	}
	if numbers == 0 {
		return nil
	}
	return entries
}

// isName is true of a column whose numbers are no amounts.
func (c *column) isName() bool {
	return c.field == nil && (c.key == keyColumn || c.key == threadColumn || renamedIndex.MatchString(c.key))
}

// likelihood is that of a row being a total.
type likelihood int

const (
	unlikely likelihood = iota
	// echo repeats the one row since the last total, as the subtotal of a group of one does.
	echo
	possible
	certain
)

// ledger goes through the rows with numbers, and leaves those that it takes for totals out of its sums.
type ledger struct {
	enough     likelihood
	all, group block // the group begins after the last total
	previous   []entry
	totals     []int // their lines
	last       likelihood
	lastLine   int
}

func newLedger(columns int, enough likelihood) *ledger {
	return &ledger{enough: enough, all: block{sums: make([]sum, columns)}, group: block{sums: make([]sum, columns)}}
}

func (l *ledger) add(line int, entries []entry) {
	l.last, l.lastLine = max(l.judge(&l.all, entries), l.judge(&l.group, entries)), line
	if l.last >= l.enough || l.last == echo && l.enough == possible && l.totals != nil {
		l.totals = append(l.totals, line)
		clear(l.group.sums)
		l.group.rows = 0
		return
	}
	l.all.add(entries)
	l.group.add(entries)
	l.previous = entries
}

// block is some rows, added up.
type block struct {
	rows int
	sums []sum // by column
}

type sum struct {
	value              float64
	filled, terms      int // cells; and of those, numbers other than zero
	decimals           int // the most of any
	positive, negative bool
}

func (b *block) add(entries []entry) {
	b.rows++
	for _, e := range entries {
		s := &b.sums[e.column.index]
		s.filled++
		if e.value != 0 {
			s.value, s.terms, s.decimals = s.value+e.value, s.terms+1, max(s.decimals, e.decimals)
			s.positive, s.negative = s.positive || e.value > 0, s.negative || e.value < 0
		}
	}
}

// equals allows for terms that were rounded to be shown, where the sum has digits to spare.
func (s *sum) equals(e entry) bool {
	slack := math.Abs(e.value) * 1e-12
	if s.decimals > 0 {
		slack += min(math.Pow10(-s.decimals)*float64(s.terms)/2, math.Abs(e.value)/2000)
	}
	return e.value != 0 && !math.IsInf(e.value, 0) && math.Abs(s.value-e.value) <= slack
}

func (l *ledger) judge(b *block, entries []entry) likelihood {
	matches, misses, terms, telling := 0, 0, 0, false
	for _, e := range entries {
		s := &b.sums[e.column.index]
		switch {
		case !e.isNumber:
		case s.equals(e) && (s.terms > 1 || b.rows == 1):
			matches, terms = matches+1, max(terms, s.terms)
			long := len(strings.Trim(strings.Replace(strconv.FormatFloat(math.Abs(e.value), 'f', -1, 64), ".", "", 1), "0")) >= 4
			telling = telling || long && s.positive != s.negative
		case e.column.isNumeric() && !s.equals(e):
			misses++
		}
	}
	if matches == 0 {
		return unlikely
	}
	labels, gap := l.compare(entries), l.leavesGap(entries)
	switch {
	case labels == sameKind && !gap, labels == noLabels && !gap && terms < 3:
		return unlikely
	case misses >= matches && !gap && !telling: // a total may have an average or a year beside its sums
		return unlikely
	case b.rows == 1:
		return echo
	case gap, telling && terms > 2:
		return certain
	}
	return possible
}

// leavesGap reports a row with nothing in a column that every row before it fills.
func (l *ledger) leavesGap(entries []entry) bool {
	missing := 0
	for _, e := range l.previous {
		if l.all.sums[e.column.index].filled == l.all.rows {
			missing++
		}
	}
	for _, e := range entries {
		if l.all.sums[e.column.index].filled == l.all.rows {
			missing--
		}
	}
	return missing > 0
}

// labelling is how a row's text compares with that of the row before.
type labelling int

const (
	noLabels labelling = iota
	// sameKind differs at most in its digits, as "Order 7" and "Order 8" do. If the id does, the rest is not asked.
	sameKind
	otherKind
)

func (l *ledger) compare(entries []entry) labelling {
	before := make(map[*column]string, len(l.previous))
	for _, e := range l.previous {
		before[e.column] = e.text
	}
	labels := noLabels
	for _, e := range entries {
		switch {
		case e.isNumber:
		case shape(e.text) != shape(before[e.column]):
			labels = otherKind
		case e.column.key == keyColumn:
			return sameKind
		default:
			labels = max(labels, sameKind)
		}
	}
	return labels
}

var digitRuns = regexp.MustCompile(`\d+`)

func shape(text string) string { return digitRuns.ReplaceAllString(text, "0") }
