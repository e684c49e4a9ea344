package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Restorer loads a backup that it has found to be whole.
type Restorer struct {
	from    io.ReadSeeker
	catalog []*backupEntry
	// last is the last sequence in the backup, and through the last that its archive covers.
	last, through uint64
	purged        map[string]uint64 // the marks in its bucket, by root
	triggers      bool              // it has something of theirs
}

// OpenBackup reads a backup to its end, and says if it is not whole.
func OpenBackup(from io.ReadSeeker) (*Restorer, error) {
	r := &Restorer{from: from, purged: map[string]uint64{}}
	return r, r.read(func(entry *backupEntry) error {
		switch entry.Section {
		case catalogSection:
			r.catalog = append(r.catalog, entry)
		case triggerSection, earlySection, choiceSection, receiptSection:
			r.triggers = true
		case archiveSection:
			span, _ := archive.ParseSpan(entry.Head)
			r.through = span.Last
		case recordSection:
			if head, _ := stored.ParseHead(entry.Head); head.Flags.Has(stored.Purging) {
				r.purged[entry.Key] = entry.Seq
			}
		}
		r.last = max(r.last, r.through, entry.Seq)
		return nil
	})
}

func (r *Restorer) read(take func(*backupEntry) error) error {
	if _, err := r.from.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return readBackup(r.from, take)
}

// lateDeletion is how long an unanswered request to delete a stream is given to take effect. Nothing can fence one, and
// it would take with it whatever another try had restored.
const lateDeletion = 20 * time.Second

// Restore puts the backup's runs in place of any others, while no coordinator leads. Its definitions are applied
// after any that the mesh has. Each thing is stored before what refers to it, so a coordinator can always start.
// Seated must fail unless this is still the only restore.
func (r *Restorer) Restore(ctx context.Context, s *Store, seated func() error) error {
	err := s.changeUpkeep(ctx, func(u *upkeep, _ schemas.Time) error {
		u.Round, u.Trimmed = u.Round+1, r.through // which fails any backup that is being written
		return nil
	})
	if err != nil {
		return err
	}
	for err = streams.ErrConflict; errors.Is(err, streams.ErrConflict); { // a coordinator that starts may store definitions
		err = r.loadValues(ctx, s)
	}
	if err != nil {
		return err
	}
	earlier, err := r.loadCatalog(ctx, s)
	if err != nil {
		return err
	}
	bucketEnd, errBucket := endOf(ctx, s.Runs)
	archiveEnd, errArchive := endOf(ctx, s.Archive)
	if err := cmp.Or(errBucket, errArchive); err != nil {
		return err
	}
	if err := seated(); err != nil {
		return err
	}
	// The segments keep their spans, so the bucket begins after them. The archive never again ends where it has, or
	// a segment that the last leader has sent could pass its fence, and replace the backup's.
	bucketEnd, archiveEnd = max(r.last, bucketEnd), archiveEnd+1
	if err := errors.Join(s.Runs.Reset(ctx, bucketEnd+1), s.Archive.Reset(ctx, archiveEnd+1), s.dropReceipts(ctx)); err != nil {
		if errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
			_ = task.Sleep(ctx, lateDeletion) // the error stands in any case
		}
		return err
	}
	if err := r.restoreTriggers(ctx, s); err != nil {
		return err
	}
	return r.load(ctx, func(entry *backupEntry) (streams.Write, streams.Stream, error) {
		switch entry.Section {
		case archiveSection:
			w, err := restoredSegment(s, entry, earlier)
			return fence(w, &archiveEnd), s.Archive, err
		case recordSection:
			if w, kept := r.restoredEntry(s, entry, earlier); kept {
				return fence(w, &bucketEnd), s.Runs, nil
			}
		}
		return streams.Write{}, nil, nil
	})
}

func endOf(ctx context.Context, stream streams.Stream) (uint64, error) {
	state, err := stream.State(ctx)
	if errors.Is(err, streams.ErrNoStream) {
		return 0, nil
	}
	return state.Last, err
}

// fence has a write expect its stream's end, and moves that on. So one of an earlier restore that comes late either fails,
// or fails this one.
func fence(w streams.Write, end *uint64) streams.Write {
	w.Fenced, w.After = true, *end
	*end++
	return w
}

// loadValues stores the values and the memory.
func (r *Restorer) loadValues(ctx context.Context, s *Store) error {
	valueEnd, errValues := endOf(ctx, s.Values)
	memoryEnd, errMemory := endOf(ctx, s.Memory)
	if err := cmp.Or(errValues, errMemory); err != nil {
		return err
	}
	ends := map[int]*uint64{valueSection: &valueEnd, memorySection: &memoryEnd}
	return r.load(ctx, func(entry *backupEntry) (w streams.Write, stream streams.Stream, _ error) {
		if end, section := ends[entry.Section], s.sections()[entry.Section]; end != nil {
			w, stream = fence(streams.Write{Subject: section.prefix + entry.Key, Data: entry.Data}, end), section.stream
		}
		return w, stream, nil
	})
}

// load stores each entry for which place gives a stream.
func (r *Restorer) load(ctx context.Context, place func(*backupEntry) (streams.Write, streams.Stream, error)) error {
	var pending []streams.Write
	var current streams.Stream
	size := 0
	flush := func() error {
		defer func() { pending, size = nil, 0 }()
		return AppendAll(ctx, current, pending)
	}
	err := r.read(func(entry *backupEntry) error {
		w, stream, err := place(entry)
		if err != nil || stream == nil {
			return err
		}
		if stream != current || len(pending) == streams.MaxWrites || size > streams.MaxWriteBytes {
			err = flush()
		}
		pending, size, current = append(pending, w), size+len(w.Data), stream
		return err
	})
	return cmp.Or(err, flush())
}

// loadCatalog returns how many applies come before the backup's. Each builds on the last, so if another comes
// between them, it begins again.
func (r *Restorer) loadCatalog(ctx context.Context, s *Store) (earlier uint64, err error) {
	for {
		state, err := s.Catalog.State(ctx)
		for rest, n := r.catalog, uint64(0); len(rest) > 0 && err == nil; n++ {
			data := codec.Pack(nil) // an entry that was lost keeps its number, as an apply of nothing
			if rest[0].Seq <= n+1 {
				data, rest = rest[0].Data, rest[1:]
			}
			_, err = Append(ctx, s.Catalog, streams.Write{Subject: topology.Catalog(s.ns), Data: data, Fenced: true, After: state.Last + n})
		}
		if !errors.Is(err, streams.ErrConflict) {
			return state.Last, err
		}
	}
}

func restoredSegment(s *Store, entry *backupEntry, earlier uint64) (streams.Write, error) {
	span, _ := archive.ParseSpan(entry.Head)
	if earlier == 0 {
		return s.Archive.Write(span, entry.Data, 0), nil
	}
	body, _, err := archive.Edit(entry.Data, func(e *stored.Entry) (bool, error) {
		e.Data = repin(e.Key, e.Data, earlier)
		return true, nil
	})
	return s.Archive.Write(span, body, 0), err
}

// restoredEntry makes a copy of what the archive has too, unless that has been purged.
func (r *Restorer) restoredEntry(s *Store, entry *backupEntry, earlier uint64) (_ streams.Write, kept bool) {
	w := streams.Write{Subject: s.records + entry.Key, Header: nats.Header{}, Data: repin(entry.Key, entry.Data, earlier)}
	if entry.Head != "" {
		w.Header.Set(stored.HeadHeader, entry.Head)
	}
	if entry.Copy != "" || entry.Seq != 0 && entry.Seq <= r.through {
		w.Header.Set(stored.CopyHeader, cmp.Or(entry.Copy, strconv.FormatUint(entry.Seq, 10)))
		e := stored.NewEntry(entry.Seq, entry.Key, entry.Head, entry.Data)
		return w, entry.Seq > r.purged[e.Root()]
	}
	return w, true
}

// repin keeps a record on its definitions when they come after others.
func repin(key string, data []byte, earlier uint64) []byte {
	if earlier == 0 || strings.Contains(key, ".") {
		return data
	}
	record, _ := stored.Decode(key, data)
	if record == nil || record.Catalog == 0 {
		return data
	}
	record.Catalog += earlier
	_, values := stored.Unload(data)
	return stored.Carry(codec.Pack(record), values)
}
