package web

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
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
	if err := read(int(room.Bytes) - 1); err != nil || room.used != 0 {
		t.Errorf("afterwards a large body gives %v, and %d bytes are held", err, room.used)
	}
}

func TestASlowBodyGivesWayOnceItHasHadItsStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room, body := Room{Bytes: 1 << 20, Stay: time.Second}, strings.Repeat("0123456789", 80_000)
		read := func(from io.Reader) error {
			data, release, err := room.Read(from, -1, room.Bytes)
			if release(); err == nil && string(data) != body {
				t.Errorf("got another body, of %d bytes", len(data))
			}
			return err
		}
		rest, sender := io.Pipe()
		slow := make(chan error)
		go func() { slow <- read(io.MultiReader(strings.NewReader(body), rest)) }()
		synctest.Wait()
		early := read(strings.NewReader(body))
		time.Sleep(room.Stay)
		late := read(strings.NewReader(body))
		sender.Close()
		if slow := <-slow; !errors.Is(early, errNoRoom) || late != nil || !errors.Is(slow, errNoRoom) || room.used != 0 {
			t.Errorf("the first rival gets %v, the second %v and the slow one %v; %d bytes are held", early, late, slow, room.used)
		}
	})
}
