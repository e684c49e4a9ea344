// Package tally keeps, beside the server's files, what each synced stream must at least hold. The server keeps no
// such thing: to it, a block that is missing or short is one whose messages were deleted.
//
// A claim is true at every moment, so also after a kill or a power cut. It grows only by what is on disk, and needs no
// sync for that. It shrinks, and is synced, before anything is removed.
package tally

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"slices"
)

// Any stands for a number that nobody knows.
const Any = math.MaxUint64

// Claim is what a stream must hold.
type Claim struct {
	// Created tells the stream from others of its name. It and Oldest are in Unix nanoseconds.
	Created int64
	// Oldest is no later than any message's time.
	Oldest int64
	// Of the messages after Floor and up to Last, all but Holes are there.
	Floor, Last, Holes uint64
	// Subjects is how many had a message when the last one was Counted.
	Subjects, Counted uint64
	// MayVanish is set once somebody has asked to delete the stream.
	MayVanish bool
}

// A slot of the file has one claim. It is a sector long, so that it is written whole or not at all.
const slotBytes = 512

type slot struct {
	Claim
	Name [256]byte
}

func encode(name string, claim Claim) []byte {
	s := slot{Claim: claim}
	copy(s.Name[:], name)
	data := make([]byte, slotBytes)
	_, _ = binary.Encode(data[crc32.Size:], binary.LittleEndian, &s) // it fits
	binary.LittleEndian.PutUint32(data, crc32.ChecksumIEEE(data[crc32.Size:]))
	return data
}

// decode returns no name for a slot that is free, or damaged.
func decode(data []byte) (name string, _ Claim) {
	var s slot
	if len(data) < slotBytes || binary.LittleEndian.Uint32(data) != crc32.ChecksumIEEE(data[crc32.Size:]) {
		return "", Claim{}
	}
	_, _ = binary.Decode(data[crc32.Size:], binary.LittleEndian, &s) // it fits
	return string(bytes.TrimRight(s.Name[:], "\x00")), s.Claim
}

// Read returns a file's claims by their streams' names. A store of format 1 has none.
func Read(path string) (map[string]Claim, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	claims := map[string]Claim{}
	for sector := range slices.Chunk(data, slotBytes) {
		if name, claim := decode(sector); name != "" {
			claims[name] = claim
		}
	}
	return claims, nil
}
