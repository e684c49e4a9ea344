package store

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

const (
	cacheBytes    = 24 << 20
	cacheOverhead = 256 // for each entry
)

// cache holds parts that are known to be stored, by subject.
type cache struct {
	mu    sync.Mutex
	parts *simplelru.LRU[string, []byte]
	bytes int
}

func newCache() *cache {
	c := new(cache)
	// It fails only for a size below 1.
	c.parts, _ = simplelru.NewLRU(math.MaxInt, func(_ string, data []byte) { c.bytes -= len(data) + cacheOverhead })
	return c
}

func (c *cache) get(subject string) ([]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.parts.Get(subject)
}

func (c *cache) add(subject string, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.parts.Contains(subject) {
		c.parts.Add(subject, data)
		for c.bytes += len(data) + cacheOverhead; c.bytes > cacheBytes; {
			c.parts.RemoveOldest()
		}
	}
}

func (c *cache) addAll(writes []streams.Write) {
	for _, w := range writes {
		if cap(w.Data) <= schemas.PartBytes { // a part would keep its whole value in memory
			c.add(w.Subject, w.Data)
		}
	}
}

// DropCache forgets which values are stored. A new leader must, since another may have erased some.
func (s *Store) DropCache() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.parts.Purge()
}
