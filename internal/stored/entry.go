package stored

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// Entry is what the bucket holds: a revision of a run's record, or a part of a small value.
type Entry struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // it is read by reflection

	// Seq is its place in the bucket, which it keeps in the archive. A carried value has that of its revision.
	Seq  uint64
	Key  string
	Head string // as [Head.String], or empty
	Data []byte
	// Above is the root of a child's tree. For any other entry, the key begins with the root.
	Above string
}

// CopyHeader marks an entry that has been written again, only to keep it in the bucket. Its value is the
// sequence of the first.
const CopyHeader = "Stagebell-Copy"

// NewEntry returns the entry of a message.
func NewEntry(seq uint64, key, head string, data []byte) Entry {
	e := Entry{Seq: seq, Key: key, Head: head, Data: data}
	h, headed := ParseHead(head)
	e.Above = h.Root
	if e.IsRecord() && (!headed || h.Flags.Has(HasParent) && h.Root == "") {
		if record, _ := Decode(key, data); record != nil && record.Parent != nil {
			e.Above = record.Parent.Root
		}
	}
	return e
}

// Root is the id of the run at the top of the entry's tree.
func (e *Entry) Root() string {
	if e.Above != "" {
		return e.Above
	}
	root, _, _ := strings.Cut(e.Key, ".")
	return root
}

// IsRecord reports whether the key is a run's id.
func (e *Entry) IsRecord() bool { return !strings.Contains(e.Key, ".") }

// ErrUnreadable reports a key whose value is not a record that this release can read.
var ErrUnreadable = errors.New("its record cannot be read")

// Decode returns a run's record, or nil for no data, which is how the bucket marks a deleted key.
func Decode(run string, data []byte) (*Record, error) {
	if len(data) == 0 {
		return nil, nil
	}
	record := new(Record)
	data, _ = Unload(data)
	err := codec.Unpack(data, record)
	if err == nil && (record.V < 1 || record.V > Format) {
		err = fmt.Errorf("it has version %d, and this release reads 1 to %d", record.V, Format)
	} else if err == nil && record.ID != run {
		err = fmt.Errorf("it has the id %q", codec.Cut(record.ID, schemas.MaxNameLength))
	}
	if err != nil {
		return nil, fmt.Errorf("run %s: %w: %w", run, ErrUnreadable, err)
	}
	return record, nil
}

// Tree names a root run in one of its lives, which is what values and a run's own memory belong to. The zero
// Tree holds the definitions.
type Tree struct {
	Root, Life string
	// Archived means that its small values may have left the bucket, since it has ended at some time.
	Archived bool
}

// TreeOf returns the tree of a record.
func TreeOf(record *Record) Tree {
	return Tree{record.Root(), record.Life, record.Revived || record.Status.Ended()}
}

// PartKey is the key in the bucket of one part of a small value.
func (t Tree) PartKey(id string, part int) string {
	return t.Root + "." + t.Life + "." + id + "." + strconv.Itoa(part)
}

// TreeOfPart returns the tree in such a key.
func TreeOfPart(key string) Tree {
	root, rest, _ := strings.Cut(key, ".")
	life, _, _ := strings.Cut(rest, ".")
	return Tree{Root: root, Life: life}
}
