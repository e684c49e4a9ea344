// Package xlsx reads the values in a sheet of an Excel workbook, one row at a time.
//
// It gives a number with all its digits whatever its format shows, a date as ISO 8601, and a fault for a
// cell that has no true value. The library excelize (v2.11) cannot stand in. Its stream of rows has no types,
// and ends with no error at damaged XML. Its typed reads load a whole sheet and fill every gap, so that a
// workbook which unpacks to 13 KB can take 600 MB.
package xlsx

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxBytes is the most that is unpacked of any workbook.
	MaxBytes = 1 << 30
	// Past freeBytes, a workbook may unpack to maxRatio times its size. Real ones stay below 30 times.
	freeBytes = 16 << 20
	maxRatio  = 100
)

// Book is an open workbook. It holds the text that its sheets share in memory.
type Book struct {
	// Sheets has the names of those that are not hidden, in order.
	Sheets []string

	parts    map[string]*zip.File // by lower-case path
	unpacked uint64
	limit    uint64
	sheets   []sheetEntry
	texts    []string
	formats  []format // by a cell's style
	from1904 bool
	// uncalculated is a workbook that a program wrote, and that asks to be calculated when it is opened.
	uncalculated bool
}

type sheetEntry struct {
	Name  string `xml:"name,attr"`
	State string `xml:"state,attr"`
	ID    string `xml:"id,attr"`
	part  string
}

// Open reads all of a workbook but its sheets.
func Open(r io.ReaderAt, size int64) (*Book, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, errors.New("it is not a whole .xlsx workbook, or it has a password: save it again as .xlsx, with none")
	}
	b := &Book{parts: map[string]*zip.File{}, limit: uint64(min(freeBytes+maxRatio*size, MaxBytes))}
	for _, part := range archive.File {
		b.parts[strings.ToLower(part.Name)] = part
	}
	root, err := b.relations("")
	if err != nil {
		return nil, err
	}
	if root["officeDocument"] == "" {
		return nil, errors.New("it is no Excel workbook: save it as .xlsx")
	}
	related, err := b.relations(root["officeDocument"])
	if err != nil {
		return nil, err
	}
	if err := b.readWorkbook(root["officeDocument"], related); err != nil {
		return nil, err
	}
	if err := b.readTexts(related["sharedStrings"]); err != nil {
		return nil, err
	}
	return b, b.readFormats(related["styles"])
}

// relations gives the parts that a part refers to, each by its id and by its kind.
func (b *Book) relations(from string) (map[string]string, error) {
	dir, name := path.Split(from)
	var list struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Type   string `xml:",attr"`
			Target string `xml:",attr"`
		}
	}
	err := b.decode(dir+"_rels/"+name+".rels", &list)
	parts := map[string]string{}
	for _, r := range list.Relationship {
		part, absolute := strings.CutPrefix(r.Target, "/")
		if !absolute {
			part = path.Join(dir, part)
		}
		parts[r.ID], parts[path.Base(r.Type)] = part, part
	}
	return parts, err
}

func (b *Book) readWorkbook(part string, related map[string]string) error {
	var workbook struct {
		Properties struct {
			From1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Calculation struct {
			OnLoad bool `xml:"fullCalcOnLoad,attr"`
		} `xml:"calcPr"`
		Sheets []sheetEntry `xml:"sheets>sheet"`
	}
	if err := b.decode(part, &workbook); err != nil {
		return err
	}
	b.from1904, b.uncalculated = workbook.Properties.From1904, workbook.Calculation.OnLoad
	for _, s := range workbook.Sheets {
		s.part = related[s.ID]
		if strings.Contains(s.part, "chartsheets/") {
			continue
		}
		b.sheets = append(b.sheets, s)
		if s.State == "" || s.State == "visible" {
			b.Sheets = append(b.Sheets, s.Name)
		}
	}
	if len(b.Sheets) == 0 {
		return errors.New("it has no sheet: save it as an .xlsx workbook")
	}
	return nil
}

func (b *Book) readTexts(part string) error {
	for e, err := range b.elements(part, "si") {
		var text richText
		if err == nil {
			err = e.decode(&text)
		}
		if err != nil {
			return err
		}
		b.texts = append(b.texts, text.String())
	}
	return nil
}

// Sheet finds a sheet by its name in any letter case, or else by its number in [Book.Sheets], from 1. With no
// name it is the first.
func (b *Book) Sheet(name string) (*Sheet, error) {
	find := func(name string) int {
		return slices.IndexFunc(b.sheets, func(s sheetEntry) bool {
			return strings.EqualFold(strings.TrimSpace(s.Name), strings.TrimSpace(name))
		})
	}
	i := find(name)
	switch number, _ := strconv.Atoi(name); {
	case name == "":
		i = find(b.Sheets[0])
	case i < 0 && number > 0 && number <= len(b.Sheets):
		i = find(b.Sheets[number-1])
	case i < 0:
		return nil, fmt.Errorf("it has no sheet %q: it has %q", name, b.Sheets)
	}
	if b.sheets[i].part == "" {
		return nil, damaged(b.sheets[i].Name, errors.New("the sheet is missing"))
	}
	return &Sheet{Name: b.sheets[i].Name, book: b, part: b.sheets[i].part}, nil
}

func damaged(part string, err error) error {
	return fmt.Errorf("the workbook is damaged (%s: %w): open it, and save it again", part, err)
}

// open goes by the size that the archive declares, which the package zip holds it to.
func (b *Book) open(name string) (io.ReadCloser, error) {
	part := b.parts[strings.ToLower(name)]
	if part == nil {
		return nil, fmt.Errorf("it is no Excel workbook, or a damaged one (it lacks %s): save it as .xlsx", name)
	}
	if part.UncompressedSize64 > b.limit-b.unpacked {
		return nil, fmt.Errorf("it unpacks to more than %d MiB, the limit for a workbook of its size: save the sheet as CSV", b.limit>>20)
	}
	b.unpacked += part.UncompressedSize64
	r, err := part.Open()
	if err != nil {
		return nil, damaged(name, err)
	}
	return r, nil
}

func (b *Book) decode(part string, into any) error {
	r, err := b.open(part)
	if err != nil {
		return err
	}
	defer r.Close()
	err = xml.NewDecoder(r).Decode(into)
	if err == nil {
		_, err = io.Copy(io.Discard, r) // its checksum is tested only at its end
	}
	if err != nil {
		return damaged(part, err)
	}
	return nil
}

// element is the start of an element in a part.
type element struct {
	xml.StartElement
	part    string
	decoder *xml.Decoder
}

func (e element) decode(into any) error {
	if err := e.decoder.DecodeElement(into, &e.StartElement); err != nil {
		return damaged(e.part, err)
	}
	return nil
}

// elements yields those with one of the names, and reads the part to its end, where its checksum is tested.
// A part with no name has none.
func (b *Book) elements(part string, names ...string) iter.Seq2[element, error] {
	return func(yield func(element, error) bool) {
		if part == "" {
			return
		}
		r, err := b.open(part)
		if err != nil {
			yield(element{}, err)
			return
		}
		defer r.Close()
		for decoder := xml.NewDecoder(r); ; {
			token, err := decoder.Token()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(element{}, damaged(part, err))
				}
				return
			}
			start, ok := token.(xml.StartElement)
			if ok && slices.Contains(names, start.Name.Local) && !yield(element{start, part, decoder}, nil) {
				return
			}
		}
	}
}
