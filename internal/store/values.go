package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// A tree's small values, journals and own memory are in the bucket, and move to the archive with its records.
// All else is in a stream of its own, under a scope:
//
//	ROOT=LIFE  a tree's
//	ROOT       a tree's that began in format 1, which keeps all its values there
//	ROOT=      what callers have uploaded for any run of that id
//	=          the definitions, and the uploads for them

func scopeOf(tree stored.Tree) string {
	if tree.Life == "" && tree.Root != "" {
		return tree.Root
	}
	return tree.Root + "=" + tree.Life
}

func offered(root string) string { return root + "=" }

func (s *Store) valueSubject(scope, id string, part int) string {
	return topology.Value(s.ns, scope+"."+id+"."+strconv.Itoa(part))
}

// isSmall reports whether a value belongs in the bucket.
func isSmall(tree stored.Tree, id string) bool {
	return tree.Life != "" && (strings.HasPrefix(id, stored.SmallPrefix) || strings.HasPrefix(id, protocol.JournalPrefix))
}

// PutValues stores values whose ids are hashes of their content, so a repeat does no harm. It returns the small
// ones instead, for [Log.Commit].
func (s *Store) PutValues(ctx context.Context, tree stored.Tree, values map[string][]byte) (small []stored.Carried, err error) {
	var large []streams.Write
	for _, id := range slices.Sorted(maps.Keys(values)) {
		if isSmall(tree, id) {
			if _, known := s.cache.Get(s.partSubject(tree, id)); !known && len(values[id]) > 0 { // an empty one has no part
				small = append(small, stored.Carried{ID: id, Data: values[id]})
			}
			continue
		}
		for part, data := 0, values[id]; len(data) > 0; part++ {
			w := streams.Write{Subject: s.valueSubject(scopeOf(tree), id, part), Data: data[:min(schemas.PartBytes, len(data))]}
			data = data[len(w.Data):]
			if _, known := s.cache.Get(w.Subject); !known {
				large = append(large, w)
			}
		}
	}
	if _, err := s.values.writeAll(ctx, large); err != nil {
		return nil, fmt.Errorf("storing a value: %w", err)
	}
	for _, w := range large {
		s.keep(w.Subject, w.Data)
	}
	return small, nil
}

// CheckUpload refuses a part that a client or worker may not store.
func CheckUpload(id string, part int, data []byte) error {
	switch {
	case naming.Check("value id", id) != nil || !strings.HasPrefix(id, schemas.UploadPrefix):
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

// Offer stores one part of a caller's upload for a root's id, or with none, for an apply. A part never changes.
func (s *Store) Offer(ctx context.Context, root, id string, part int, data []byte) error {
	return s.putOnce(ctx, s.valueSubject(offered(root), id, part), data)
}

// Give stores one part for a tree that is yet to start.
func (s *Store) Give(ctx context.Context, tree stored.Tree, id string, part int, data []byte) error {
	return s.putOnce(ctx, s.valueSubject(scopeOf(tree), id, part), data)
}

// Upload stores one part of a worker's for a live tree.
func (l *Log) Upload(tree stored.Tree, id string, part int, data []byte) error {
	return l.beforeMark(tree, func() error {
		s := l.store
		if !isSmall(tree, id) {
			return s.Give(l.tasks, tree, id, part, data)
		}
		w := streams.Write{Subject: topology.Record(s.ns, tree.PartKey(id, part)), Data: data, Compare: true}
		err := l.writeWithin(&commit{writes: []streams.Write{w}}, adds)
		return s.checkOnce(l.tasks, s.Runs, w, err)
	})
}

func (s *Store) putOnce(ctx context.Context, subject string, data []byte) error {
	w := streams.Write{Subject: subject, Data: data, Compare: true}
	_, err := s.values.write(ctx, w)
	return s.checkOnce(ctx, s.Values, w, err)
}

// checkOnce takes the outcome of a write that expects no key, for which an equal one that is there will do.
func (s *Store) checkOnce(ctx context.Context, stream streams.Stream, w streams.Write, err error) error {
	if errors.Is(err, streams.ErrConflict) {
		var first []byte
		if first, err = s.read(ctx, stream, w.Subject); err == nil && first == nil {
			return streams.ErrConflict // the first is still in flight
		} else if err == nil && !bytes.Equal(first, w.Data) {
			return ErrPartDiffers
		}
	} else if err == nil {
		s.cache.Put(w.Subject, w.Data)
	}
	return err
}

// read returns nil for a part that is not there.
func (s *Store) read(ctx context.Context, stream streams.Stream, subject string) ([]byte, error) {
	m, err := stream.Get(ctx, streams.Query{LastFor: subject, Fixed: true})
	if err == nil && m.Data != nil {
		s.cache.Put(subject, m.Data)
	}
	return m.Data, err
}

// Loader reads a tree's values.
func (s *Store) Loader(ctx context.Context, tree stored.Tree) refs.Loader {
	return func(id string, part int) (data []byte, err error) {
		if naming.Check("value id", id) != nil || part < 0 {
			return nil, schemas.ErrNoValue
		}
		switch {
		case isSmall(tree, id):
			data, err = s.loadSmall(ctx, tree, id, part)
		case strings.HasPrefix(id, schemas.UploadPrefix) && tree.Root != "":
			data, err = s.load(ctx, id, part, scopeOf(tree), offered(tree.Root))
		default:
			data, err = s.load(ctx, id, part, scopeOf(tree))
		}
		if err == nil && data == nil {
			err = schemas.ErrNoValue
		}
		return data, err
	}
}

func (s *Store) load(ctx context.Context, id string, part int, scopes ...string) (data []byte, err error) {
	for _, scope := range scopes {
		if data, cached := s.cache.Get(s.valueSubject(scope, id, part)); cached {
			return data, nil
		}
	}
	for i := 0; i < len(scopes) && data == nil && err == nil; i++ {
		data, err = s.read(ctx, s.Values, s.valueSubject(scopes[i], id, part))
	}
	return data, err
}

func (s *Store) loadSmall(ctx context.Context, tree stored.Tree, id string, part int) (data []byte, err error) {
	key := tree.PartKey(id, part)
	data, cached := s.cache.Get(topology.Record(s.ns, key))
	if cached {
		return data, nil
	}
	if tree.Archived {
		data, _ = s.archivedPart(ctx, tree.Root, key)
		if data != nil { // if that fails, the long way tells why
			return data, nil
		}
	}
	if data, err = s.read(ctx, s.Runs, topology.Record(s.ns, key)); data != nil || err != nil {
		return data, err
	}
	// A journal is read until a part is missing, and that must not take an index that a live tree has no need of.
	isJournal := strings.HasPrefix(id, protocol.JournalPrefix)
	if isJournal && !tree.Archived {
		return nil, nil
	}
	if !isJournal {
		data, err = s.load(ctx, id, part, scopeOf(tree)) // a fork has its copies there
	}
	mayBeCarried := !isJournal && part == 0
	if data == nil && err == nil && mayBeCarried {
		data, err = s.loadCarried(ctx, tree, id)
	}
	if data != nil || err != nil {
		return data, err
	}
	err = s.fromArchive(ctx, func() (err error) {
		data, err = s.archivedPart(ctx, tree.Root, key)
		return err
	})
	if err != nil && mayBeCarried { // a live run needs no archive, even one that has lost something
		if data, _ := s.findCarried(ctx, tree, id, 1); data != nil {
			return data, nil
		}
	}
	return data, err
}

// CachedText returns the text that a value refers to, if that has up to some size and is at hand.
func (s *Store) CachedText(tree stored.Tree, v schemas.Value, most int64) (_ string, cached bool) {
	ref := v.Ref
	if ref == nil || ref.Format != schemas.FormatText || ref.Size > most {
		return "", false
	}
	subject := s.partSubject(tree, ref.ID)
	if !isSmall(tree, ref.ID) {
		subject = s.valueSubject(scopeOf(tree), ref.ID, 0)
	}
	text, cached := s.cache.Get(subject)
	return string(text), cached && int64(len(text)) == ref.Size
}
