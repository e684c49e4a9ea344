package web

import (
	"bytes"
	"container/list"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// Room bounds the memory of the bodies that a door holds. A small body always fits, and a large one is
// counted as it arrives, so a sender cannot reserve what it does not send.
type Room struct {
	Bytes int64
	// Stay, unless it is zero, is how long a large body may take to arrive before it must give way to a later one. It is
	// for a door that cannot know its senders until it has their bodies: slow strangers would otherwise keep it full.
	Stay time.Duration

	mu       sync.Mutex
	used     int64
	arriving list.List // of *arrival, the oldest first
}

// arrival is a large body. The room holds its pieces, so it can free them while their reader waits for the sender.
type arrival struct {
	began   time.Time
	pieces  [][]byte
	held    int64
	place   *list.Element
	dropped bool
}

var errNoRoom = Errorf(http.StatusServiceUnavailable, "too many large bodies are being read just now")

// Read returns all of a body, of which the sender has announced a size, or else -1. The caller must call
// release when it is done with the data, also after an error.
func (room *Room) Read(body io.Reader, size, limit int64) (data []byte, release func(), _ error) {
	var a arrival
	release = func() {
		room.mu.Lock()
		defer room.mu.Unlock()
		room.drop(&a)
	}
	for read := int64(0); max(size, read) <= limit; {
		piece, err := io.ReadAll(io.LimitReader(body, min(freeBytes, limit+1-read)))
		if err != nil {
			return nil, release, err
		}
		if read += int64(len(piece)); read > limit {
			break
		} else if read < freeBytes {
			return piece, release, nil
		}
		last := len(piece) < freeBytes
		if !room.add(&a, piece, last) {
			return nil, release, errNoRoom
		} else if last {
			data, a.pieces = bytes.Join(a.pieces, nil), nil
			return data, release, nil
		}
	}
	return nil, release, Errorf(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %s", humanize.IBytes(uint64(limit)))
}

// add reports whether a body is still in the room, with one more piece. After the last it need not give way.
func (room *Room) add(a *arrival, piece []byte, last bool) bool {
	room.mu.Lock()
	defer room.mu.Unlock()
	if a.dropped {
		return false
	}
	if a.place == nil {
		a.began, a.place = time.Now(), room.arriving.PushBack(a)
	}
	size := int64(len(piece))
	for room.used+size > room.Bytes {
		oldest := room.arriving.Front().Value.(*arrival)
		if room.Stay == 0 || time.Since(oldest.began) < room.Stay {
			oldest = a
		}
		room.drop(oldest)
		if oldest == a {
			return false
		}
	}
	a.pieces, a.held, room.used = append(a.pieces, piece), a.held+size, room.used+size
	if last {
		room.arriving.Remove(a.place)
	}
	return true
}

func (room *Room) drop(a *arrival) {
	if a.place != nil {
		room.arriving.Remove(a.place)
	}
	room.used -= a.held
	*a = arrival{dropped: true}
}

// Take counts memory that a body takes once it is decoded. The caller must call release, also after an error.
func (room *Room) Take(bytes int64) (release func(), _ error) {
	if bytes <= freeBytes {
		return func() {}, nil
	}
	room.mu.Lock()
	defer room.mu.Unlock()
	if room.used+bytes > room.Bytes {
		return func() {}, errNoRoom
	}
	room.used += bytes
	return func() {
		room.mu.Lock()
		defer room.mu.Unlock()
		room.used -= bytes
	}, nil
}
