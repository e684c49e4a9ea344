package store

import "github.com/stagebell/stagebell/schemas"

// cacheBytes is the room for parts that are known to be stored.
const cacheBytes = 24 << 20

func (s *Store) keep(subject string, part []byte) {
	if cap(part) <= schemas.PartBytes { // else it would keep its whole value in memory
		s.cache.Put(subject, part)
	}
}

// DropCache forgets which values are stored. A new leader must, since another may have erased some.
func (s *Store) DropCache() { s.cache.Clear() }
