package batch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
)

// table has the columns of CSV or of a sheet by position, up to the last with a name. One with none is nil.
type table []*column

// newTable takes an unnamed column before the first name for the row labels that pandas and R write.
func (f *File) newTable(line int, names []string) (t table, err error) {
	f.Table = true
	for i, name := range names {
		if codec.Blank(name) {
			continue
		}
		if len(t) == 0 && i > 0 {
			t = append(make(table, i-1), f.indexColumn())
		}
		had := len(f.columns)
		c, err := f.column(name)
		if err != nil {
			return nil, fmt.Errorf("line %d: column %w", line, err)
		}
		if len(f.columns) == had {
			return nil, fmt.Errorf("line %d: columns %q and %q have one name: rename or delete one", line, cut(c.name), cut(name))
		}
		t = append(append(t, make(table, i-len(t))...), c)
	}
	return t, nil
}

// fail keeps a record's first fault.
func (r *record) fail(err error) {
	if r.fault == nil {
		r.fault = err
	}
}

// arrange puts the cells that are given under their columns. It returns a record with no line for an empty row.
// The advice is for a cell that is under no name.
func (t table) arrange(line int, cells []cell, advice string) record {
	r := record{line: line, cells: make([]cell, 0, min(len(cells), len(t)))}
	filled, repeated := 0, 0
	for i, c := range cells {
		text := strings.TrimSpace(c.value.(string))
		if i < len(t) {
			c.column = t[i]
		}
		if c.column != nil && (text != "" || !c.column.isIndex()) {
			r.cells = append(r.cells, c)
		}
		switch {
		case codec.Blank(text):
			continue
		case c.column == nil:
			r.fail(fmt.Errorf("%q is in column %d, which has no name: %s", cut(text), i+1, advice))
		case c.column.isIndex(): // a row with nothing else is empty
			continue
		case isError(text):
			r.fail(fmt.Errorf("%q in column %q is a spreadsheet's error: mend the formula", text, cut(c.column.name)))
		case strings.Trim(codec.Unmarked(text), `"`) == c.column.name: // files that were joined have a mark each
			repeated++
		}
		filled++
	}
	if filled == 0 {
		return record{}
	}
	if repeated > 1 && repeated == filled {
		r.fail(errors.New("the row repeats the header: delete it"))
	}
	return r
}

// errorValues are what spreadsheets save in place of a formula's value, in the languages that they translate them to.
// No pattern would do, since #WOW! is a hashtag.
//
//nolint:misspell // they are not English
const errorValues = " #N/A #REF! #DIV/0! #VALUE! #NAME? #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #CONNECT! #BUSY! #UNKNOWN!" +
	" #GETTING_DATA #ERROR! #NV #BEZUG! #WERT! #ZAHL! #ÜBERLAUF! #VALEUR! #NOM? #NOMBRE! #NUL! #N/D #¡REF! #¡DIV/0! #¡VALOR!" +
	" #¿NOMBRE? #¡NUM! #¡NULO! #VALOR! #NOME? #NÚM! #NULO! #RIF! #VALORE! #NULLO! #N/B #VERW! #DEEL/0! #DELING.DOOR.0! #WAARDE!" +
	" #NAAM? #GETAL! #LEEG! #N/D! #ADR! #DZIEL/0! #ARG! #NAZWA? #LICZBA! #SAKNAS! #REFERENS! #DIVISION/0! #VÄRDEFEL! #NAMN?" +
	" #I/T #REFERENCE! #VÆRDI! #VERDI! #NAVN? #YOK #BAŞV! #SAYI/0! #DEĞER! #AD? #Н/Д #ССЫЛКА! #ДЕЛ/0! #ЗНАЧ! #ИМЯ? #ЧИСЛО! #ПУСТО! "

func isError(text string) bool {
	if code, isCalc := strings.CutPrefix(text, "Err:5"); isCalc { // LibreOffice numbers its own
		return len(code) == 2 && strings.Trim(code, "0123456789") == ""
	}
	return strings.HasPrefix(text, "#") && !strings.Contains(text, " ") && strings.Contains(errorValues, " "+text+" ")
}
