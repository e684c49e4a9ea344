package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// PutValues stores values whose ids are hashes of their content, so a repeat does no harm.
func (s *Store) PutValues(ctx context.Context, root string, values map[string][]byte) error {
	var writes []kvcontext.Write
	for id, data := range values {
		for part := 0; part*schemas.PartBytes < len(data); part++ {
			subject := s.valueSubject(root, id, part)
			if _, stored := s.cache.get(subject); !stored {
				writes = append(writes, kvcontext.Write{Subject: subject, Data: data[part*schemas.PartBytes : min((part+1)*schemas.PartBytes, len(data))]})
			}
		}
	}
	if err := s.values.writeAll(ctx, writes); err != nil {
		return fmt.Errorf("storing a value: %w", err)
	}
	for _, w := range writes {
		if cap(w.Data) <= schemas.PartBytes { // a part would keep its whole value in memory
			s.cache.add(w.Subject, w.Data)
		}
	}
	return nil
}

// valueSubject holds one part of a value under its root run. Definitions have the root "".
func (s *Store) valueSubject(root, id string, part int) string {
	return s.ns.Value(cmp.Or(root, "=") + "." + id + "." + strconv.Itoa(part)) // no run has the id =
}

// CheckUpload refuses a part that a client or worker may not store.
func CheckUpload(id string, part int, data []byte) error {
	switch {
	case schemas.CheckName("value id", id) != nil || !strings.HasPrefix(id, schemas.UploadPrefix):
		return fmt.Errorf("a value's id is %q and then letters, digits, - and _", schemas.UploadPrefix)
	case part < 0 || part >= schemas.MaxBlobBytes/schemas.PartBytes:
		return fmt.Errorf("part %d is past the limit of %d GiB", part, schemas.MaxBlobBytes>>30)
	case len(data) == 0 || len(data) > schemas.PartBytes:
		return fmt.Errorf("a part has 1 to %d bytes, not %d", schemas.PartBytes, len(data))
	}
	return nil
}

// ErrPartDiffers refuses a second upload of a part with other bytes.
var ErrPartDiffers = errors.New("that part is stored already, with other bytes")

// Upload stores one part that has passed [CheckUpload]. A part never changes.
func (s *Store) Upload(ctx context.Context, root, id string, part int, data []byte) error {
	subject := s.valueSubject(root, id, part)
	_, err := s.values.write(ctx, kvcontext.Write{Subject: subject, Data: data, Compare: true})
	if errors.Is(err, kvcontext.ErrConflict) { // the first may still be in flight
		var first []byte
		if first, err = s.Loader(ctx, root)(id, part); err == nil && !bytes.Equal(first, data) {
			return ErrPartDiffers
		}
	} else if err == nil {
		s.cache.add(subject, data)
	}
	return err
}

// Loader reads the values under a root run. Definitions have the root "".
func (s *Store) Loader(ctx context.Context, root string) schemas.Loader {
	return func(id string, part int) ([]byte, error) {
		if schemas.CheckName("value id", id) != nil || part < 0 {
			return nil, schemas.ErrNoValue
		}
		subject := s.valueSubject(root, id, part)
		data, cached := s.cache.get(subject)
		if cached {
			return data, nil
		}
		m, err := s.Values.Get(ctx, kvcontext.Query{LastFor: subject, Fixed: true})
		if err == nil && m.Seq == 0 {
			err = schemas.ErrNoValue
		}
		if err == nil {
			s.cache.add(subject, m.Data)
		}
		return m.Data, err
	}
}

// Cached returns a small value, if it is at hand.
func (s *Store) Cached(root string, ref schemas.Ref) ([]byte, bool) {
	data, cached := s.cache.get(s.valueSubject(root, ref.ID, 0))
	return data, cached && int64(len(data)) == ref.Size
}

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
