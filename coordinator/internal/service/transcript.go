package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// pageCalls is how many calls one page looks at. If none of them is a model's, it is empty, and has a cursor all the same.
	pageCalls = 1000
	// pieceBytes fit in a message as base64.
	pieceBytes = 600 << 10
)

var errPageFull = errors.New("the page is full")

// Transcript returns a page of what the models of a run and its descendants were sent and have said, call by call.
// It is read from the calls' checkpoints, so it stores nothing of its own, and goes when they are purged.
func (s *Service) Transcript(ctx context.Context, who Principal, request *protocol.HistoryRequest) (*schemas.Page[protocol.TranscriptItem], error) {
	if who.outsider() {
		return nil, protocol.Errorf(schemas.CodeRefused, "a submitter sees no transcript")
	}
	newest, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	from, err := parsePlace(request.Cursor)
	if err != nil {
		return nil, err
	}
	tree := stored.TreeOf(newest.Record)
	tree.Archived = true // it may be by the time that a part is read
	r := transcriber{store: s.Store, load: s.Store.Loader(ctx, tree), page: newPager[protocol.TranscriptItem](request.Limit), brief: request.Brief}
	if err := r.run(ctx, newest, nil, from); err != nil && !errors.Is(err, errPageFull) {
		return nil, err
	}
	return &r.page.Page, nil
}

// place is a cursor. It has a revision and an event for each run on the way down to a call. Then come the call's last
// checkpoint with a reply, a later checkpoint, an entry of that, and a piece of the entry. Numbers that it lacks are 0.
type place []int

func parsePlace(cursor string) (p place, _ error) {
	for word := range strings.FieldsFuncSeq(cursor, func(c rune) bool { return c == '.' }) {
		n, err := strconv.Atoi(word)
		if err != nil || n < 0 {
			return nil, errCursor
		}
		p = append(p, n)
	}
	return p, nil
}

func (p place) at(i int) int {
	if i < len(p) {
		return p[i]
	}
	return 0
}

func (p place) with(more ...int) place { return slices.Concat(p, more) }

func (p place) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int(p)), "[]"), " ", ".")
}

// transcriber fills one page. Its methods take the place that they are at, and the rest of the place to begin from.
type transcriber struct {
	store *store.Store
	load  refs.Loader
	page  *pager[protocol.TranscriptItem]
	calls int
	brief bool
}

func (r *transcriber) run(ctx context.Context, newest store.Revision, at, from place) error {
	next := from.at(1)
	for revision, err := range r.store.Revisions(ctx, newest.Record.ID, uint64(from.at(0)), newest.Seq) {
		if err != nil {
			return err
		}
		if revision.Record.Started != newest.Record.Started { // of a deleted run with the same id
			continue
		}
		events, err := reducer.Events(revision.Record, r.load)
		if err != nil {
			return err
		}
		for _, e := range events {
			if e.Seq < next || e.Type != schemas.EventDelegate {
				continue
			}
			var rest place
			if e.Seq == from.at(1) {
				rest = from[2:]
			}
			next = e.Seq + 1
			if err := r.attempt(ctx, revision.Record, &e, at.with(int(revision.Seq), e.Seq), rest); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *transcriber) attempt(ctx context.Context, record *stored.Record, e *schemas.Event, at, from place) error {
	if r.calls++; r.calls > pageCalls {
		r.page.Next = at.String()
		return errPageFull
	}
	switch c := reducer.OpenCall(record, e.Call); {
	case c == nil: // it never left
		return nil
	case e.ChildRun == "":
		return r.call(reducer.JournalOf(record, c), e, at, from)
	case c.Run != "": // a retry has taken on a child of an earlier attempt
		return nil
	}
	child, err := r.store.Newest(ctx, e.ChildRun)
	if child.Record == nil {
		return err
	}
	return r.run(ctx, child, at, from)
}

// call gives all of a call's attempts, if e is the first that has saved anything.
func (r *transcriber) call(journal string, e *schemas.Event, at, from place) error {
	var reader transcript.Reader
	replied := from.at(0)
	for part := replied; ; part = max(part+1, from.at(1)) {
		checkpoint, err := r.checkpoint(journal, part)
		if errors.Is(err, schemas.ErrNoValue) || err == nil && part == 0 && transcript.FirstToken(checkpoint) != e.Call {
			return nil
		} else if err != nil {
			return err
		}
		entries, hasReply, err := reader.Read(checkpoint)
		if err != nil {
			return protocol.Errorf(schemas.CodeRefused, "run %s, state %s: %v", e.Run, e.State, err)
		}
		for i := range entries {
			if slices.Compare(place{part, i}, place{from.at(1), from.at(2)}) < 0 {
				continue
			}
			piece := 0
			if part == from.at(1) && i == from.at(2) {
				piece = from.at(3)
			}
			entry := &entries[i]
			entry.Run, entry.State, entry.Agent = e.Run, e.State, e.Agent
			if err := r.entry(entry, at.with(replied, part, i), piece); err != nil {
				return err
			}
		}
		if hasReply {
			replied = part
		}
	}
}

func (r *transcriber) entry(entry *transcript.Entry, at place, piece int) error {
	whole := []byte(schemas.JSON(entry))
	cut := r.brief && len(whole) > pieceBytes
	if cut {
		whole = []byte(schemas.JSON(entry.Abridged()))
	}
	for ; piece <= (len(whole)-1)/pieceBytes; piece++ {
		item := protocol.TranscriptItem{Entry: whole, Cut: cut}
		if rest := whole[piece*pieceBytes:]; len(whole) > pieceBytes {
			item = protocol.TranscriptItem{Piece: rest[:min(len(rest), pieceBytes)], More: len(rest) > pieceBytes}
		}
		if !r.page.add(item, at.with(piece).String()) {
			return errPageFull
		}
	}
	return nil
}

// checkpoint returns nil for one that cannot be a transcript's. Other workers may store anything, of any size.
func (r *transcriber) checkpoint(journal string, part int) ([]byte, error) {
	var entry protocol.JournalEntry
	data, err := r.load(journal, part)
	if err != nil || codec.Unpack(data, &entry) != nil || entry.Ref == nil {
		return entry.Data, err
	}
	head, err := refs.Part(*entry.Ref, r.load, 0)
	if err != nil || !bytes.HasPrefix(head, []byte(`{"v":`)) {
		return nil, err
	}
	if entry.Ref.Size > 2*schemas.MaxValueBytes {
		return nil, protocol.Errorf(schemas.CodeRefused, "a checkpoint has %d MiB, which is too much to show", entry.Ref.Size>>20)
	}
	return io.ReadAll(upload.Open(*entry.Ref, r.load))
}
