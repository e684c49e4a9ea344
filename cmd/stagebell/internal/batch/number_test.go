package batch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/stagebell/stagebell/internal/codec"
)

func TestNumbers(t *testing.T) {
	for _, c := range []struct{ field, column, decimal, want string }{ // want is that of the column's first cell
		{"unitPrice", "1.234", "", `"1.234" could be 1.234 or 1234: give --decimal`},
		{"unitPrice", "1.234|7", "", `could be`},
		{"unitPrice", "1.234|1.5|2,5", "", `could be`},
		{"unitPrice", "1.234|7|1.5", "", `^1.234$`},
		{"unitPrice", "1.234|12,50", "", `^1234$`},
		{"unitPrice", "1,234|1,000,000", "", `^1234$`},
		{"qty", "1.000", "", `could be 1.000 or 1000`},
		{"unitPrice", "1,5", "", `^1.5$`},
		{"unitPrice", "0,125", "", `^0.125$`},
		{"unitPrice", "1,234.5", "", `^1234.5$`},
		{"unitPrice", "1\u00a0234,5", "", `^1234.5$`},
		{"unitPrice", "1.234E+03", "", `^1234$`},
		{"unitPrice", "12,34,567.5", "", `^1234567.5$`},
		{"unitPrice", "1,23,4", "", `takes a number`},
		{"unitPrice", "1.234|2,5", ".", `^1.234$`},
		{"unitPrice", "1.234", ",", `^1234$`},
		{"unitPrice", "-1.234,5", ",", `^-1234.5$`},
		{"unitPrice", "1.5", ",", `does not have the decimal mark`},
		{"unitPrice", "1,5", ".", `does not have the decimal mark`},
		{"unitPrice", "0.125", "", `^0.125$`},
		{"unitPrice", "+.5", "", `^0.5$`},
		{"unitPrice", "$4", "", `takes a number, not "\$4"`},
		{"qty", "007", "", `^7$`},
		{"qty", "9007199254740993", "", `^9007199254740993$`},
		{"qty", "1.23457E+11", "", `how a spreadsheet rounds`},
		{"rush", "0", "", `^false$`},
		{"rush", "1.0", "", `^true$`},
		{"rush", "2", "", `takes`},
	} {
		text := c.field + "\n" + strings.ReplaceAll(c.column, "|", "\n")
		first := rowsOf(t, text, "", Reading{Format: CSV, Decimal: c.decimal})[0]
		got := codec.Text(first.start.Context[c.field])
		if first.fault != nil {
			got = first.fault.Error()
		}
		if !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%s with mark %q: got %v, want %s", c.column, c.decimal, got, c.want)
		}
	}
}

func TestIntNeedsTheFileToAgree(t *testing.T) {
	for table, want := range map[string]any{
		"input,qty\na,\"1,200\"":     int64(1200),
		"input;qty\na;1.200":         int64(1200),
		"unitPrice\tqty\n2,5\t1.200": int64(1200),
		"input,qty\na,3.125":         nil,
		"input;qty\na;1.000":         nil,
		"unitPrice;qty\n2.5;3.125":   nil,
		"input\tqty\na\t1,200":       nil,
	} {
		r := rowsOf(t, table, "", Reading{Format: CSV})[0]
		if r.start.Context["qty"] != want || (r.fault == nil) == (want == nil) {
			t.Errorf("%q: got %v, %v", table, r.start.Context, r.fault)
		}
	}
}

func totalsIn(t fataler, table string, reading Reading) (lines []int) {
	reading.Format, reading.Carry = CSV, true
	for _, r := range rowsOf(t, table, "", reading) {
		if r.fault == errTotal { //nolint:errorlint // it is never wrapped
			lines = append(lines, r.line)
		}
	}
	return lines
}

// A row that begins with * is a total.
func TestTotals(t *testing.T) {
	for _, table := range []string{
		"input;unitPrice|a;10|b;20|*Summe;30",
		"input;unitPrice|a;0,1|b;0,2|*合計;0,3|Source: the till;",
		"input;unitPrice|a;1.200,50|b;-200|c;n/a|*;1.000,50",
		"input;unitPrice|a;33.33|b;33.33|c;33.33|*all;100.00",
		"input;unitPrice|a;120.5|b;80.25|c;19|*sum;219.75|mean;73.25",
		"input;amount|a;10|b;20|*all;30",
		"input;qty;unitPrice|a;2;1|b;5;3|*all;7;",
		"input;qty;unitPrice;rush|a;2;1;no|b;5;3;no|*all and mean;7;2;",
		"id;input;qty|1;a;4|2;b;5|*;;9|3;c;1|4;d;7|*;;8",
		"input;qty|a;10|b;20|*north;30|c;5|d;6|*south;11|e;8|*west;8|*all;49",
		"input;qty|a;1|b;2|c;3|d;4|*all;10",
		";input;qty|0;a;4|1;b;5|*2;all;9",
		"qty|4|5|7|*16",
		";qty|north;4|south;5|*All;9",
		"input;cost|a;$120.50|b;$1,080|*all;$1,200.50",
		"input;cost|a;12,50 €|b;-2 €|*alle;10,50 €",

		"input;unitPrice|a;10|b;20|Total;64",
		"input;unitPrice|a;50|b;50",
		"input;unitPrice|a;0|b;50|c;50",
		"input;unitPrice|a;0|b;0|c;0",
		"input;unitPrice|a;10|b;20|c;30|d;5",
		"input;unitPrice|a;0.1|b;0.2|c;0.4",
		"input;qty;unitPrice|a;1;5|b;1;8|c;2;4",
		"input;qty|order 1;1|order 2;2|order 3;3",
		"id;input;qty|T-1;a;1|T-2;b;2|T-3;c;3",
		"id;input|1;a|2;b|3;c",
		"qty|1|2|3",
	} {
		var want []int
		for i, row := range strings.Split(table, "|") {
			if strings.HasPrefix(row, "*") {
				want = append(want, i+1)
			}
		}
		text := strings.NewReplacer("|", "\n", "*", "").Replace(table)
		if got := totalsIn(t, text, Reading{}); !slices.Equal(got, want) {
			t.Errorf("%s: the totals are on lines %v, want %v", table, got, want)
		}
		if got := totalsIn(t, text, Reading{NoTotals: true}); got != nil {
			t.Errorf("%s: with none wanted, the totals are on lines %v", table, got)
		}
	}
}

func TestAnySumIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, sum := "input;unitPrice\n", 0
		cents := rapid.SliceOfN(rapid.IntRange(1, 999), 2, 40).Draw(t, "cents")
		for _, n := range cents {
			table, sum = table+fmt.Sprintf("sale;%d,%02d\n", n/100, n%100), sum+n
		}
		table += fmt.Sprintf("%s;%d,%02d\n", cmp.Or(rapid.StringMatching(`[A-Zа-я]{0,6}`).Draw(t, "label"), " "), sum/100, sum%100)
		if got := totalsIn(t, table, Reading{}); !slices.Equal(got, []int{len(cents) + 2}) {
			t.Fatalf("the totals are on lines %v of\n%s", got, table)
		}
	})
}
