package damage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
)

// block is what one of a stream's files holds, up to its first flaw.
type block struct {
	index int
	path  string

	spans    []span // of its messages
	deleted  []uint64
	subjects []uint64 // hashed, and only in a stream that keeps one message for each subject
	// highest is the last sequence that it names, and rollup the last message that replaces others.
	highest, rollup uint64
	// sum is the file's last bytes.
	sum []byte

	flaw *flaw
	// writes is about all its messages or, if it has a flaw, those after it.
	writes writes
}

type span struct{ first, last uint64 }

type flaw struct {
	what       string
	unfinished bool
	// unseen means that the server would not cut the file there.
	unseen bool
	// beyond is the last sequence in the rest of the file.
	beyond uint64
}

// writes tells whether some messages were synced together, as one batch.
type writes struct {
	batch   string
	several bool
}

func (w *writes) add(batch string) {
	w.several = w.several || batch == "" || w.batch != "" && w.batch != batch
	w.batch = batch
}

var seed = maphash.MakeSeed()

// scan reads the block into a buffer that it may reuse.
func (b *block) scan(s *stream, buffer *bytes.Buffer) error {
	data, err := load(b.path, buffer)
	if errors.Is(err, fs.ErrPermission) {
		return err
	}
	b.sum = bytes.Clone(data[max(len(data)-sumBytes, 0):])
	compressed := bytes.HasPrefix(data, []byte(compressedMark))
	if err == nil && compressed {
		data, err = decompress(data)
	}
	if err != nil {
		b.flaw = &flaw{what: "cannot be read: " + err.Error(), unseen: true}
		return nil
	}
	h := hasher(fmt.Sprintf("%s-%d", s.name, b.index))
	for offset := 0; offset < len(data); {
		r, ok := readAt(data, offset, h)
		misdivided := ok && r.misdivided(!s.takesCallers())
		if ok && !misdivided {
			b.take(s, &r)
			offset += r.length
			continue
		}
		found := &flaw{what: fmt.Sprintf("has a bad message at byte %d of %d", offset, len(data)), unseen: misdivided || compressed}
		found.unfinished = !found.unseen && unfinished(data, offset, h)
		if b.flaw == nil {
			b.flaw, b.writes = found, writes{}
		}
		b.flaw.unfinished = b.flaw.unfinished && found.unfinished
		offset = nextWhole(data, offset, h)
	}
	return nil
}

func (b *block) take(s *stream, r *record) {
	seq := r.seq &^ (erased | tombstone)
	message := seq == r.seq
	if message && !b.writes.several {
		b.writes.add(string(r.header(server.JSBatchId)))
	}
	if b.flaw != nil {
		b.flaw.beyond = max(b.flaw.beyond, seq)
		return
	}
	b.highest = max(b.highest, seq)
	switch n := len(b.spans); {
	case !message:
		b.deleted = append(b.deleted, seq)
		return
	case n > 0 && b.spans[n-1].last+1 == seq:
		b.spans[n-1].last = seq
	default:
		b.spans = append(b.spans, span{seq, seq})
	}
	if s.config.MaxMsgsPer == 1 {
		b.subjects = append(b.subjects, maphash.Bytes(seed, r.subject))
	}
	if s.config.AllowRollup && bytes.Contains(r.rest[:r.headers], []byte(server.JSMsgRollup)) {
		b.rollup = seq
	}
}

func load(path string, buffer *bytes.Buffer) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buffer.Reset()
	_, err = buffer.ReadFrom(file)
	return buffer.Bytes(), err
}

// A compressed block is this, its size as a varint, an S2 stream, and the last record's checksum as it is.
const compressedMark = "cmp\x01"

func decompress(data []byte) ([]byte, error) {
	const largest = 1 << 27
	size, n := binary.Uvarint(data[len(compressedMark):])
	from, to := len(compressedMark)+n, len(data)-sumBytes
	if n <= 0 || from > to || size > largest {
		return nil, io.ErrUnexpectedEOF
	}
	plain := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := plain.ReadFrom(io.LimitReader(s2.NewReader(bytes.NewReader(data[from:to])), int64(size))); err != nil {
		return nil, err
	}
	plain.Write(data[to:])
	if uint64(plain.Len()) != size {
		return nil, io.ErrUnexpectedEOF
	}
	return plain.Bytes(), nil
}
