package service

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Get returns one part of a stored value.
func (s *Service) Get(ctx context.Context, who Principal, request *protocol.PartRequest) ([]byte, error) {
	tree, record, err := s.treeOf(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	gone := request.Run != "" && record == nil // a purged run's uploads are still stored until they are erased
	// Every other id is random, or a hash of the value, so a submitter knows only those that it has been shown.
	if gone || who.outsider() && strings.HasPrefix(request.ID, protocol.JournalPrefix) {
		return nil, protocol.Errorf(schemas.CodeNotFound, "%v", schemas.ErrNoValue)
	}
	data, err := s.Store.Loader(ctx, tree)(request.ID, request.Part)
	if errors.Is(err, schemas.ErrNoValue) {
		err = protocol.Errorf(schemas.CodeNotFound, "%v", err)
	}
	return data, err
}

// partFor serves a worker's get. Besides its own tree's values it may read those of another run of its named thread,
// whose ids it can know only from the thread's memory.
func (s *Service) partFor(ctx context.Context, w *Write, own stored.Tree) ([]byte, error) {
	if w.From == "" || w.From == own.Root {
		return s.Store.Loader(ctx, own)(w.ID, w.Part)
	}
	if checkRun(w.From) != nil || strings.HasPrefix(w.ID, protocol.JournalPrefix) {
		return nil, schemas.ErrNoValue
	}
	asker, errAsker := s.Newest(ctx, w.Run)
	holder, errHolder := s.Newest(ctx, w.From)
	if err := errors.Join(errAsker, errHolder); err != nil {
		return nil, err
	}
	if asker.Record == nil || holder.Record == nil || holder.Record.Thread == "" || holder.Record.Thread != asker.Record.Thread {
		return nil, schemas.ErrNoValue
	}
	return s.Store.Loader(ctx, stored.TreeOf(holder.Record))(w.ID, w.Part)
}

// Put stores one part of a value for a start, an answer, a repair or an apply.
func (s *Service) Put(ctx context.Context, who Principal, request *protocol.PartRequest, data []byte) error {
	if err := store.CheckUpload(request.ID, request.Part, data); err != nil {
		return invalid(err)
	}
	// A journal's id can be worked out, and a worker resumes from whatever it finds in one.
	if strings.HasPrefix(request.ID, protocol.JournalPrefix) {
		return invalid(fmt.Errorf("only a call's worker may store a value whose id begins with %s", protocol.JournalPrefix))
	}
	if request.Machine != "" && !who.MayStart(request.Machine) {
		return who.CheckStart(request.Machine)
	}
	tree, record, err := s.treeOf(ctx, who, request.Run)
	if err == nil {
		err = s.checkPurpose(ctx, request, record)
	}
	if err == nil {
		err = s.Store.Offer(ctx, tree.Root, request.ID, request.Part, data)
	}
	if errors.Is(err, store.ErrPartDiffers) {
		return invalid(err)
	}
	return err
}

// treeOf returns where a run's values are. A run that does not exist yet will be its own root, and has only uploads.
func (s *Service) treeOf(ctx context.Context, who Principal, run string) (stored.Tree, *stored.Record, error) {
	if run == "" && who.Submitter == "" {
		return stored.Tree{}, nil, nil
	}
	if err := checkRun(run); err != nil {
		return stored.Tree{}, nil, err
	}
	revision, err := s.Newest(ctx, run)
	if err != nil || revision.Record == nil {
		return stored.Tree{Root: run, Life: "none"}, nil, err
	}
	if !who.owns(revision.Record) {
		return stored.Tree{}, nil, protocol.Errorf(schemas.CodeRefused, "run %s exists already, and is not yours", run)
	}
	return stored.TreeOf(revision.Record), revision.Record, nil
}

// checkPurpose refuses an upload for a machine that does not exist, or that is too large for its field.
func (s *Service) checkPurpose(ctx context.Context, request *protocol.PartRequest, record *stored.Record) (err error) {
	if request.Machine != "" {
		record = &stored.Record{Machine: request.Machine}
		record.Catalog, err = s.Catalog.Pin(ctx, request.Machine)
	}
	if err != nil || record == nil || request.Field == "" || request.Size <= schemas.MaxValueBytes {
		return err
	}
	run, err := reducer.Read(s.Engine(ctx).Env, record)
	if err != nil {
		return err
	}
	// A field that the run lacks may be a descendant's.
	if f := run.Definition().Field(request.Field); f == nil && request.Machine != "" || f != nil && f.Type != schemas.TypeBlob {
		return invalid(schemas.ErrValueTooLarge)
	}
	return nil
}
