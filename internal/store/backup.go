package store

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// A backup is gzip of one line, backupMagic and the format, and then entries: each a 32-bit length and
// that much MessagePack. Subjects are stored without their namespace, so it restores into any.
const backupMagic = "stagebell backup "

type backupEntry struct {
	Section int    `json:"section"`
	Key     string `json:"key,omitempty"`
	Head    string `json:"head,omitempty"`
	Data    []byte `json:"data,omitempty"`
}

// The sections, in the order of a backup. Any prefix of the records is a state that a crash could have
// left, and all that they refer to was stored before them, so it is in the later sections.
const (
	recordSection = iota
	catalogSection
	valueSection
	memorySection
)

type section struct {
	stream kvcontext.Stream
	prefix string
}

func (s *Store) sections() []section {
	return []section{
		recordSection:  {s.Runs, s.ns.Record("")},
		catalogSection: {s.Catalog, s.ns.Catalog()},
		valueSection:   {s.Values, s.ns.Value("")},
		memorySection:  {s.Memory, s.ns.Memory("")},
	}
}

// Backup writes the records, definitions, values and memory of a mesh that may be busy.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	w, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "%s%d\n", backupMagic, schemas.StoreFormat); err != nil {
		return err
	}
	for i, section := range s.sections() {
		state, err := section.stream.State(ctx)
		if err != nil {
			return err
		}
		if state.Messages == 0 {
			continue
		}
		var failure error
		err = through(ctx, section.stream, kvcontext.Cursor{}, state.Last, func(m *kvcontext.Message) bool {
			packed := schemas.Pack(&backupEntry{i, strings.TrimPrefix(m.Subject, section.prefix), m.Header.Get(stored.HeadHeader), m.Data})
			_, failure = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(packed))), packed...))
			return failure == nil
		})
		if err := errors.Join(err, failure); err != nil {
			return err
		}
	}
	return w.Close()
}

// CheckBackup reads a backup to its end, and says if it is not whole.
func CheckBackup(from io.Reader) error {
	return readBackup(from, func(*backupEntry) error { return nil })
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
			err = schemas.Unpack(packed, &entry)
		}
		if err != nil || entry.Section < recordSection || entry.Section > memorySection {
			return errors.Join(errors.New("the backup is cut short or damaged"), err)
		}
		if err := take(&entry); err != nil {
			return err
		}
	}
}

// Restore loads a backup in place of any records, while no coordinator leads. Its definitions are
// applied after any that the mesh has.
func (s *Store) Restore(ctx context.Context, from io.Reader) error {
	catalog, err := s.Catalog.State(ctx)
	if err != nil {
		return err
	}
	if err := purgeAll(ctx, s.Runs, s.ns.Record(">")); err != nil {
		return err
	}
	sections := s.sections()
	var pending []kvcontext.Write
	var current, size int
	flush := func() error {
		defer func() { pending, size = nil, 0 }()
		return AppendAll(ctx, sections[current].stream, pending)
	}
	err = readBackup(from, func(entry *backupEntry) error {
		if entry.Section != current || len(pending) == kvcontext.MaxWrites || size > kvcontext.MaxWriteBytes {
			if err := flush(); err != nil {
				return err
			}
		}
		msg := kvcontext.Write{Subject: sections[entry.Section].prefix + entry.Key, Data: entry.Data}
		if entry.Section == recordSection {
			msg.Data = repin(entry.Key, entry.Data, catalog.Last)
		}
		if entry.Head != "" {
			msg.Header = nats.Header{stored.HeadHeader: {entry.Head}}
		}
		pending, size, current = append(pending, msg), size+len(msg.Data), entry.Section
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// repin keeps a record on its definitions when they come after others.
func repin(run string, data []byte, earlier uint64) []byte {
	if earlier == 0 {
		return data
	}
	revision, _ := decode(run, kvcontext.Message{Data: data})
	if revision.Record == nil || revision.Record.Catalog == 0 {
		return data
	}
	revision.Record.Catalog += earlier
	return schemas.Pack(revision.Record)
}
