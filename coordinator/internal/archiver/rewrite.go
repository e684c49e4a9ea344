package archiver

import (
	"errors"
	"slices"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/stored"
)

// Erase writes each segment that covers one of some sequences again, without the entries for which drop says so.
// It goes from the oldest, and stops at the first error. It must be called within [store.Upkeep.Do].
func (a *Archiver) Erase(seqs []uint64, drop func(*stored.Entry) (bool, error)) error {
	p := &a.parts
	var done uint64
	for _, seq := range slices.Sorted(slices.Values(seqs)) {
		if seq <= done {
			continue
		}
		err := a.rewrite(drop, func() ([]archive.Segment, error) {
			segment, err := p.Store.Index.Segment(p.Term, seq)
			done = segment.Last
			if segment.Last == 0 {
				return nil, err
			}
			return []archive.Segment{segment}, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const (
	// smallBytes is the size of a segment that is worth merging, once there are mergeCount in a row.
	smallBytes = fullBytes / 3
	mergeCount = 8
	// mergedAtOnce bounds how long a merge keeps new segments waiting.
	mergedAtOnce = 256
)

// merge joins the small segments that a quiet mesh writes, and those that erasing has left.
func (a *Archiver) merge() error {
	p := &a.parts
	pick := func() ([]archive.Segment, error) {
		small, err := p.Store.Index.Small(p.Term, smallBytes)
		for len(small) > 0 {
			n, size := 1, small[0].Bytes
			for n < min(len(small), mergedAtOnce) && small[n].First == small[n-1].Last+1 && size+small[n].Bytes <= fullBytes {
				n, size = n+1, size+small[n].Bytes
			}
			if n >= mergeCount || size > smallBytes {
				return small[:n], err
			}
			small = small[n:]
		}
		return nil, err
	}
	for {
		if row, err := pick(); row == nil {
			return err
		}
		if err := p.Upkeep.Do(p.Term, func() error { return a.rewrite(nil, pick) }); err != nil {
			return err
		}
	}
}

// Tidy deletes the segments that a leader has replaced just before it died.
func (a *Archiver) Tidy() error {
	p := &a.parts
	if replaced, err := p.Store.Index.Replaced(p.Term); replaced == nil {
		return err
	}
	return p.Upkeep.Do(p.Term, func() error { return p.Store.Index.DeleteReplaced(p.Term) })
}

// rewrite replaces some segments that follow each other with one.
func (a *Archiver) rewrite(drop func(*stored.Entry) (bool, error), pick func() ([]archive.Segment, error)) error {
	p := &a.parts
	if err := a.writing.Acquire(p.Term, 1); err != nil {
		return err
	}
	defer a.writing.Release(1)
	if err := p.Store.Index.DeleteReplaced(p.Term); err != nil { // as in Tidy
		return err
	}
	place := p.Store.Index.Place()
	row, err := pick()
	if row == nil {
		return err
	}
	var kept []stored.Entry
	changed := len(row) > 1
	for _, segment := range row {
		entries, err := a.read(segment)
		for i := 0; i < len(entries) && err == nil; i++ {
			var dropped bool
			if drop != nil {
				dropped, err = drop(&entries[i])
			}
			changed = changed || dropped
			if !dropped {
				kept = append(kept, entries[i])
			}
		}
		if err != nil {
			return err
		}
	}
	if !changed {
		return nil
	}
	archive.Sort(kept)
	if err := a.add(archive.Span{First: row[0].First, Last: row[len(row)-1].Last}, kept, archive.Encode(kept), place); err != nil {
		return err
	}
	return p.Store.Index.DeleteReplaced(p.Term)
}

func (a *Archiver) read(segment archive.Segment) ([]stored.Entry, error) {
	p := &a.parts
	body, err := p.Store.Archive.Body(p.Term, segment)
	if err != nil {
		return nil, errors.Join(err, p.Store.Index.CatchUp(p.Term))
	}
	return archive.Decode(body)
}
