package web

import (
	"errors"
	"strings"
	"testing"
)

func TestAFullRoomTurnsAwayOnlyLargeBodies(t *testing.T) {
	room := Room{Bytes: 1 << 20}
	read := func(size int) error {
		_, release, err := room.Read(strings.NewReader(strings.Repeat("x", size)), -1, room.Bytes)
		release()
		return err
	}
	release, err := room.Take(room.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	releaseMore, errMore := room.Take(freeBytes + 1)
	if small, large := read(freeBytes-1), read(freeBytes+1); small != nil || !errors.Is(large, errNoRoom) || !errors.Is(errMore, errNoRoom) {
		t.Errorf("a small body gives %v, a large one %v, and decoding %v", small, large, errMore)
	}
	release()
	releaseMore()
	if err := read(int(room.Bytes) - 1); err != nil || room.used.Load() != 0 {
		t.Errorf("afterwards a large body gives %v, and %d bytes are held", err, room.used.Load())
	}
}
