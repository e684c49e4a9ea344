package damage

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"math/bits"
	"slices"
	"time"

	"github.com/minio/highwayhash"
)

// A block is records, one after another. Each has, in little-endian order:
//
//	length(4) sequence(8) time(8) subject's length(2) subject [headers' length(4) headers] body checksum(8)
//
// The checksum covers none of the three lengths.
const (
	headBytes  = 22
	sumBytes   = 8
	hasHeaders = 1 << 31 // in the length
	erased     = 1 << 63 // in the sequence
	tombstone  = 1 << 62 // in the sequence: the message that had it is deleted

	sectorBytes = 512
)

var le = binary.LittleEndian

// hasher returns the server's hash for a key: a stream's name, and for a block also its number.
func hasher(key string) hash.Hash64 {
	sum := sha256.Sum256([]byte(key))
	h, _ := highwayhash.New64(sum[:]) // it fails only for a key of another size
	return h
}

type record struct {
	length  int
	seq     uint64 // with its flags
	subject []byte
	// headers is as long as the record says, and rest has them and the body.
	headed  bool
	headers int
	rest    []byte
}

// read returns the record that data begins with, taking its first four bytes to be length, if that is whole.
func read(data []byte, length uint32, h hash.Hash64) (r record, ok bool) {
	r.length = int(length &^ hasHeaders)
	if r.length < headBytes+sumBytes || r.length > len(data) {
		return r, false
	}
	content, subject := data[headBytes:r.length-sumBytes], int(le.Uint16(data[20:]))
	skip := subject
	if length&hasHeaders != 0 {
		skip += 4
	}
	if skip > len(content) {
		return r, false
	}
	r.seq, r.subject, r.rest = le.Uint64(data[4:]), content[:subject], content[skip:]
	if skip > subject {
		r.headed, r.headers = true, int(le.Uint32(content[subject:]))
	}
	h.Reset()
	h.Write(data[4:20])
	h.Write(r.subject)
	h.Write(r.rest)
	return r, h.Sum64() == le.Uint64(data[r.length-sumBytes:])
}

func readAt(data []byte, offset int, h hash.Hash64) (record, bool) {
	if len(data)-offset < headBytes {
		return record{}, false
	}
	return read(data[offset:], le.Uint32(data[offset:]), h)
}

var endOfHeaders = []byte("\r\n\r\n")

// misdivided reports whether the headers' length is wrong. Unless their writer is trusted to end them
// properly, only a length that cannot be is known for wrong.
func (r *record) misdivided(trusted bool) bool {
	if r.headers > len(r.rest) {
		return true
	}
	if !trusted || !r.headed {
		return false
	}
	end := bytes.Index(r.rest, endOfHeaders)
	return end >= 0 && bits.OnesCount(uint(r.headers^(end+len(endOfHeaders)))) == 1
}

// header returns the value of one that the server has read too, or nil.
func (r *record) header(name string) []byte {
	_, after, _ := bytes.Cut(r.rest[:r.headers], []byte("\r\n"+name+":"))
	value, _, _ := bytes.Cut(after, []byte("\r\n"))
	return value
}

// unfinished reports whether a bad record looks like a write that a kill or a power cut has interrupted: it is
// cut short, or some sector of it never reached the disk. One that is all there, and wrong, does not.
func unfinished(data []byte, offset int, h hash.Hash64) bool {
	rest := data[offset:]
	if len(rest) < headBytes+sumBytes {
		return true
	}
	for bit := range 32 {
		if _, ok := read(rest, le.Uint32(rest)^1<<bit, h); ok {
			return false
		}
	}
	length := int(le.Uint32(rest) &^ hasHeaders)
	if length < headBytes+sumBytes || length > len(rest) || blank(rest[length-sumBytes:length]) {
		return true
	}
	for from, end := offset, offset+length; from < end; {
		to := min(from-from%sectorBytes+sectorBytes, end)
		if blank(data[from:to]) {
			return true
		}
		from = to
	}
	return false
}

func blank(data []byte) bool { return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) }

// Only where a record would have a time between these is one looked for.
var (
	earliest = uint64(time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	latest   = uint64(time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
)

// nextWhole returns the offset of the first whole record after a bad one, or the end.
func nextWhole(data []byte, offset int, h hash.Hash64) int {
	const mostMessages = 1 << 48
	for offset++; offset+headBytes+sumBytes <= len(data); offset++ {
		stored := le.Uint64(data[offset+12:])
		if stored < earliest || stored > latest || le.Uint64(data[offset+4:])&^tombstone > mostMessages {
			continue
		}
		if _, ok := readAt(data, offset, h); ok {
			return offset
		}
	}
	return len(data)
}
