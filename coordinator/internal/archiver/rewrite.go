package archiver

import (
	"cmp"
	"errors"
	"slices"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/stored"
)

// Erase writes each segment that covers one of some sequences again, with only the entries that keep says so of.
// It goes from the oldest, and stops at the first error. It must be called within [store.Upkeep.Do].
func (a *Archiver) Erase(seqs []uint64, keep func(*stored.Entry) (bool, error)) error {
	var done uint64
	for _, seq := range slices.Sorted(slices.Values(seqs)) {
		if seq <= done {
			continue
		}
		err := a.rewrite(func() (r replacement, err error) {
			segment, err := a.parts.Store.Index.Segment(a.parts.Term, seq)
			done = segment.Last
			if done == 0 {
				return r, err
			}
			body, err := a.read(segment)
			if err != nil {
				return r, err
			}
			r.body, r.entries, err = archive.Edit(body, func(e *stored.Entry) (bool, error) {
				stays, err := keep(e)
				if !stays {
					r.span = segment.Span
				}
				return stays, err
			})
			return r, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const (
	// Segments of a third of a full one's size are worth merging, once there are mergeCount in a row.
	mergeCount = 8
	// mergedAtOnce bounds how long a merge keeps new segments waiting.
	mergedAtOnce = 256
)

// merge joins the small segments that a quiet mesh writes, and those that erasing has left.
func (a *Archiver) merge() error {
	for {
		if row, err := a.mergeable(); row == nil {
			return err
		}
		if err := a.parts.Upkeep.Do(a.parts.Term, func() error { return a.rewrite(a.merged) }); err != nil {
			return err
		}
	}
}

func (a *Archiver) mergeable() ([]archive.Segment, error) {
	full := a.fullBytes()
	small, err := a.parts.Store.Index.Small(a.parts.Term, full/3)
	small = slices.DeleteFunc(small, func(s archive.Segment) bool { return s.Last <= a.unmerged })
	for len(small) > 0 {
		n, size := 1, small[0].Bytes
		for n < min(len(small), mergedAtOnce) && small[n].First == small[n-1].Last+1 && size+small[n].Bytes <= full {
			n, size = n+1, size+small[n].Bytes
		}
		if n >= mergeCount || size > full/3 {
			return small[:n], err
		}
		small = small[n:]
	}
	return nil, err
}

func (a *Archiver) merged() (r replacement, err error) {
	row, err := a.mergeable()
	if row == nil {
		return r, err
	}
	for _, segment := range row {
		body, err := a.read(segment)
		if err != nil {
			return r, err
		}
		entries, err := archive.Decode(body)
		if err != nil {
			return r, err
		}
		r.entries = append(r.entries, entries...)
	}
	archive.Sort(r.entries)
	r.span, r.body = archive.Span{First: row[0].First, Last: row[len(row)-1].Last}, new(archive.Packer).Encode(r.entries)
	if a.tooLarge(r.body) { // what was alike may no longer be side by side
		a.unmerged, r.span = r.span.Last, archive.Span{}
	}
	return r, nil
}

// Tidy deletes the segments that a leader has replaced just before it died.
func (a *Archiver) Tidy() error {
	p := &a.parts
	if replaced, err := p.Store.Index.Replaced(p.Term); replaced == nil {
		return err
	}
	return p.Upkeep.Do(p.Term, func() error { return p.Store.Index.DeleteReplaced(p.Term) })
}

// replacement is a segment for the span of one or more, or with no span, none.
type replacement struct {
	span    archive.Span
	entries []stored.Entry
	body    []byte
}

// rewrite has a replacement made while nothing else changes the archive, and stores it.
func (a *Archiver) rewrite(build func() (replacement, error)) error {
	p := &a.parts
	if err := a.writing.Acquire(p.Term, 1); err != nil {
		return err
	}
	defer a.writing.Release(1)
	if err := p.Store.Index.DeleteReplaced(p.Term); err != nil { // as in Tidy
		return err
	}
	place := p.Store.Index.Place()
	r, err := build()
	if err != nil || r.span.Last == 0 {
		return err
	}
	if err := a.add(place, index.Piece{Span: r.span, Entries: r.entries, Body: r.body}); err != nil {
		return err
	}
	return p.Store.Index.DeleteReplaced(p.Term)
}

func (a *Archiver) read(segment archive.Segment) ([]byte, error) {
	p := &a.parts
	body, err := p.Store.Archive.Body(p.Term, segment)
	if !errors.Is(err, archive.ErrReplaced) {
		return body, err
	}
	before := p.Store.Index.Place()
	if err := p.Store.Index.CatchUp(p.Term); err != nil || p.Store.Index.Place() != before {
		return nil, cmp.Or(err, archive.ErrReplaced)
	}
	return nil, archive.ErrMissing
}
