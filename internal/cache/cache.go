// Package cache keeps bytes in memory, within a bound.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const overhead = 256 // for each entry

// Cache drops what has gone unused for longest. It is safe for concurrent use, and shares its bytes: change none.
type Cache struct {
	mu          sync.Mutex
	entries     *simplelru.LRU[string, []byte]
	bytes, room int
}

// New returns a cache with room for so many bytes.
func New(room int) *Cache {
	c := &Cache{room: room}
	// It fails only for a size below 1.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, data []byte) { c.bytes -= len(data) + overhead })
	return c
}

// Get returns what is kept under a key.
func (c *Cache) Get(key string) ([]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries.Get(key)
}

// Put keeps data in place of what the key had, unless it is larger than all the room.
func (c *Cache) Put(key string, data []byte) {
	if len(data)+overhead > c.room {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, data)
	for c.bytes += len(data) + overhead; c.bytes > c.room; {
		c.entries.RemoveOldest()
	}
}

// Clear drops everything.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}
