package kvcontext

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/schemas"
)

// PutValues stores values whose ids are hashes of their content, so a repeat does no harm.
func (s *Store) PutValues(ctx context.Context, root string, values map[string][]byte) error {
	var msgs []*nats.Msg
	for id, data := range values {
		for part := 0; part*schemas.PartBytes < len(data); part++ {
			subject := s.ns.Value(root, id, part)
			if _, stored := s.cache.get(subject); !stored {
				msgs = append(msgs, &nats.Msg{Subject: subject, Data: data[part*schemas.PartBytes : min((part+1)*schemas.PartBytes, len(data))]})
			}
		}
	}
	for i, err := range s.values.writeAll(ctx, msgs) {
		if err != nil {
			return fmt.Errorf("storing a value: %w", err)
		}
		if data := msgs[i].Data; cap(data) <= schemas.PartBytes { // a part would keep its whole value in memory
			s.cache.add(msgs[i].Subject, data)
		}
	}
	return nil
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
	subject := s.ns.Value(root, id, part)
	_, err := s.values.write(ctx, &nats.Msg{Subject: subject, Header: expecting(0), Data: data})
	if errors.Is(err, ErrConflict) { // the first may still be in flight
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
		subject := s.ns.Value(root, id, part)
		data, cached := s.cache.get(subject)
		if cached {
			return data, nil
		}
		data, err := s.readPart(ctx, subject)
		if err == nil {
			s.cache.add(subject, data)
		}
		return data, err
	}
}

// readPart takes a part from any replica that has it, since parts never change.
func (s *Store) readPart(ctx context.Context, subject string) ([]byte, error) {
	direct, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := s.nc.RequestWithContext(direct, "$JS.API.DIRECT.GET."+s.ns.ValueStream()+"."+subject, nil)
	if err == nil && len(msg.Data) > 0 {
		return msg.Data, nil
	}
	stored, err := s.Read(ctx, s.ns.ValueStream(), Query{LastFor: subject})
	if err == nil && stored.Seq == 0 {
		err = schemas.ErrNoValue
	}
	return stored.Data, err
}

// Cached returns a small value, if it is at hand.
func (s *Store) Cached(root string, ref schemas.Ref) ([]byte, bool) {
	data, cached := s.cache.get(s.ns.Value(root, ref.ID, 0))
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
