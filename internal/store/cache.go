package store

import (
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// cacheBytes is the room for parts that are known to be stored.
const cacheBytes = 24 << 20

func (s *Store) cacheAll(writes []streams.Write) {
	for _, w := range writes {
		if cap(w.Data) <= schemas.PartBytes { // a part would keep its whole value in memory
			s.cache.Put(w.Subject, w.Data)
		}
	}
}

// DropCache forgets which values are stored. A new leader must, since another may have erased some.
func (s *Store) DropCache() { s.cache.Clear() }
