package store

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// A backup is gzip of one line, backupMagic and the format, and then entries: each a 32-bit length and
// that much MessagePack. Subjects are stored without their namespace, so it restores into any.
const backupMagic = "stagebell backup "

type backupEntry struct {
	Section int    `json:"section"`
	Key     string `json:"key,omitempty"`
	Head    string `json:"head,omitempty"` // or a segment's span
	Data    []byte `json:"data,omitempty"`
	// Seq and Copy are those of an entry of the bucket or the catalog. Format 1 has neither.
	Seq  uint64 `json:"seq,omitempty"`
	Copy string `json:"copy,omitempty"`
}

// The sections. Any prefix of the records is a state that a crash could have left, and all that they refer to was
// stored before them, so it is in the sections that a backup has after them. A trigger's message leaves one section only
// once it is in the next, and has a receipt only once its effect is among the records. So those come before all others.
const (
	recordSection = iota
	catalogSection
	valueSection
	memorySection
	archiveSection
	triggerSection
	earlySection
	choiceSection
	receiptSection
)

type section struct {
	name   string
	stream streams.Stream
	prefix string
}

func (s *Store) sections() []section {
	return []section{
		recordSection:  {"bucket", s.Runs, s.records},
		catalogSection: {"catalog", s.Catalog, topology.Catalog(s.ns)},
		valueSection:   {"stream of values", s.Values, topology.Value(s.ns, "")},
		memorySection:  {"memory", s.Memory, topology.Memory(s.ns, "")},
		triggerSection: {"stream of triggers' messages", s.Triggers, topology.Trigger(s.ns, "")},
		earlySection:   {"stream of early messages", s.Early, topology.Trigger(s.ns, "")},
		choiceSection:  {"stream of choices", s.Choices, topology.Trigger(s.ns, "")},
		receiptSection: {"stream of receipts", s.Receipts, topology.Trigger(s.ns, "")},
	}
}

// Backup writes the runs, definitions, values, memory and triggers' messages of a mesh that may be busy.
func (s *Store) Backup(tasks *task.Group, mesh Mesh, to io.Writer) (err error) {
	w, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "%s%d\n", backupMagic, stored.Format); err != nil {
		return err
	}
	release, err := s.hold(tasks, mesh)
	if err != nil {
		return err
	}
	put := func(entry *backupEntry) error {
		packed := codec.Pack(entry)
		_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(packed))), packed...))
		return err
	}
	if err = mesh.Whole(tasks); err == nil {
		err = s.backUpTriggers(tasks, put)
	}
	if err == nil {
		err = s.backUpArchive(tasks, put)
	}
	for i := 0; i < archiveSection && err == nil; i++ {
		err = s.backUp(tasks, i, put)
	}
	if err = cmp.Or(release(), err); err != nil {
		return err
	}
	return w.Close()
}

func (s *Store) backUpArchive(ctx context.Context, put func(*backupEntry) error) error {
	state, err := s.Archive.State(ctx)
	if errors.Is(err, streams.ErrNoStream) { // the mesh has format 1
		return nil
	} else if err != nil {
		return err
	}
	added, _, err := s.Archive.List(ctx, state, 0)
	if err != nil {
		return err
	}
	current, _ := archive.Current(added)
	var through uint64
	for _, segment := range current {
		if segment.First != through+1 {
			return lossError{archive.Span{First: through + 1, Last: segment.First - 1}}
		}
		body, err := s.Archive.Body(ctx, segment)
		if err == nil {
			_, err = archive.Decode(body)
		}
		if err == nil {
			err = put(&backupEntry{Section: archiveSection, Head: segment.String(), Data: body})
		}
		if err != nil {
			return fmt.Errorf("segment %d: %w", segment.Seq, err)
		}
		through = segment.Last
	}
	trimmed, err := s.trimmed(ctx)
	if err == nil && through < trimmed {
		return lossError{archive.Span{First: through + 1, Last: trimmed}}
	}
	return err
}

func (s *Store) backUp(ctx context.Context, i int, put func(*backupEntry) error) error {
	section := s.sections()[i]
	var read, next uint64
	var failure error
	take := func(m *streams.Message) bool {
		entry := backupEntry{Section: i, Key: strings.TrimPrefix(m.Subject, section.prefix), Head: m.Header.Get(stored.HeadHeader), Data: m.Data}
		if i == recordSection || i == catalogSection {
			entry.Seq, entry.Copy = m.Seq, m.Header.Get(stored.CopyHeader)
		}
		read, next, failure = read+1, m.Seq+1, put(&entry)
		return failure == nil
	}
	// A key of the memory that changes moves to the end, so that is followed for a while.
	for range 10 {
		state, err := section.stream.State(ctx)
		if err != nil || state.Messages == 0 || state.Last < next {
			return err
		}
		if err := cmp.Or(streams.Through(ctx, section.stream, streams.Cursor{From: next}, state.Last, take), failure); err != nil {
			return err
		}
		next = max(next, state.Last+1)
		if i == memorySection {
			continue
		}
		if read < state.Messages {
			return fmt.Errorf("the %s is damaged: %d of its %d messages cannot be read", section.name, state.Messages-read, state.Messages)
		}
		break
	}
	return nil
}

func readBackup(from io.Reader, take func(*backupEntry) error) error {
	unzipped, err := gzip.NewReader(from)
	if err != nil {
		return fmt.Errorf("it is not a Stagebell backup: %w", err)
	}
	r := bufio.NewReader(unzipped)
	line, _ := r.ReadSlice('\n')
	format, isBackup := strings.CutPrefix(strings.TrimSpace(string(line)), backupMagic)
	if !isBackup {
		return errors.New("it is not a Stagebell backup")
	}
	if err := CheckFormat(format); err != nil {
		return err
	}
	for {
		var size uint32
		if err := binary.Read(r, binary.BigEndian, &size); errors.Is(err, io.EOF) {
			return nil // gzip has checked the length and the sum
		}
		var entry backupEntry
		packed, err := io.ReadAll(io.LimitReader(r, min(int64(size), schemas.MaxValueBytes)))
		if err == nil {
			err = codec.Unpack(packed, &entry)
		}
		if err != nil || entry.Section < recordSection || entry.Section > receiptSection {
			return errors.Join(errors.New("the backup is cut short or damaged"), err)
		}
		if err := take(&entry); err != nil {
			return err
		}
	}
}
