package store

import (
	"context"
	"strings"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Holding is a scope of the values' stream, or one upload of a caller's.
type Holding struct {
	Root, Life string
	// Upload, if set, is the id of the upload, which belongs to no life.
	Upload string
}

func (s *Store) filter(h Holding) string {
	if h.Upload != "" {
		return topology.Value(s.ns, offered(h.Root)+"."+h.Upload+".*")
	}
	return topology.Value(s.ns, scopeOf(stored.Tree{Root: h.Root, Life: h.Life})+".>")
}

// HoldingOf returns what a message of the values' stream is part of. Definitions are part of none.
func (s *Store) HoldingOf(subject string) (_ Holding, ok bool) {
	scope, rest, _ := strings.Cut(strings.TrimPrefix(subject, topology.Value(s.ns, "")), ".")
	id, _, _ := strings.Cut(rest, ".")
	root, life, scoped := strings.Cut(scope, "=")
	if scoped && life == "" {
		return Holding{Root: root, Upload: id}, strings.HasPrefix(id, schemas.UploadPrefix)
	}
	return Holding{Root: root, Life: life}, true
}

// declinedPart stands for a part's number in the subject that marks an upload as declined.
const declinedPart = ".declined"

// Decline marks uploads that a message has named and its run has not taken, so that a purge of the run erases them.
// Any other may be for a start that is yet to come.
func (s *Store) Decline(ctx context.Context, root string, uploads []string) error {
	var writes []streams.Write
	for _, id := range uploads {
		if naming.Check("value id", id) == nil {
			writes = append(writes, streams.Write{Subject: topology.Value(s.ns, offered(root)+"."+id+declinedPart), Data: []byte{1}})
		}
	}
	_, err := s.values.writeAll(ctx, writes)
	return err
}

// Declined returns a root's uploads that have been marked so.
func (s *Store) Declined(ctx context.Context, root string) (uploads []Holding, err error) {
	for m := (streams.Message{}); ; {
		m, err = s.Values.Get(ctx, streams.Query{Seq: m.Seq + 1, NextFor: topology.Value(s.ns, offered(root)+".*"+declinedPart)})
		if err != nil || m.Seq == 0 {
			return uploads, err
		}
		upload, _ := s.HoldingOf(m.Subject)
		uploads = append(uploads, upload)
	}
}

// Erase removes a holding, unless a part of it was stored after some time. After uploads, drop the cache.
func (s *Store) Erase(ctx context.Context, h Holding, storedBy schemas.Time) error {
	last, err := s.Values.Get(ctx, streams.Query{LastFor: s.filter(h)})
	if err != nil || last.Seq == 0 || last.Time > storedBy {
		return err
	}
	if h.Life == "" && h.Upload == "" { // these subjects may be written again
		defer s.DropCache()
	}
	return s.Values.Purge(ctx, s.filter(h), last.Seq)
}

// EraseSummons removes any that are left of a run's.
func (s *Store) EraseSummons(ctx context.Context, run string, storedBy schemas.Time) error {
	filter := topology.Summon(s.ns, "*", run, "*")
	for seq := uint64(1); ; {
		m, err := s.Queue.Get(ctx, streams.Query{Seq: seq, NextFor: filter})
		if err != nil || m.Seq == 0 || m.Time > storedBy {
			return err
		}
		if err := s.Queue.Delete(ctx, m.Seq); err != nil {
			return err
		}
		seq = m.Seq + 1
	}
}

// purgeAll looks first, since a purge holds the stream's lock, and there is seldom anything to purge.
func purgeAll(ctx context.Context, stream streams.Inbox, filter string) error {
	last, err := stream.Get(ctx, streams.Query{LastFor: filter})
	if err != nil || last.Seq == 0 {
		return err
	}
	return stream.Purge(ctx, filter, last.Seq)
}
