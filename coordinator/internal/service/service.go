// Package service is every operation on a mesh, once. An operation takes a principal and plain values, and
// knows no transport: doors decode requests, call it, and encode what it returns.
//
// An error with a [schemas.Code] is final. After any other, the outcome is unknown, and the same request
// may be made again.
package service

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/archiver"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/follow"
	"github.com/stagebell/stagebell/coordinator/internal/inbox"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/purge"
	"github.com/stagebell/stagebell/coordinator/internal/queues"
	"github.com/stagebell/stagebell/coordinator/internal/refusals"
	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Service is safe for concurrent use. Any coordinator answers what can be read from the store; the rest needs a [Leader].
type Service struct {
	Clock     *clock.Clock
	Store     *store.Store
	Catalog   *catalog.Catalog
	Roster    *queues.Roster
	Refusals  *refusals.Refusals
	Costly    *admission.Costly
	Pauses    *admission.Pauses
	Followers *follow.Hub
	// Engine returns one that reads within a context.
	Engine func(context.Context) *engine.Engine

	leader  atomic.Pointer[Leader]
	totals  sync.Map // of []schemas.Total whose pages are being read
	waiters atomic.Int32
}

// Leader is the parts of a term that operations use.
type Leader struct {
	Term      *election.Term
	Table     *live.Table
	Admission *admission.Admission
	Runs      *runs.Runs
	Inbox     *inbox.Inbox
	Queues    *queues.Queues
	Log       *store.Log
	Archiver  *archiver.Archiver
	Purges    *purge.Purges
}

// Lead makes a term's parts those of the service, or with nil, none.
func (s *Service) Lead(l *Leader) { s.leader.Store(l) }

var (
	errNoLeader = errors.New("this coordinator does not lead")
	// ErrBusy turns a request away.
	ErrBusy = errors.New("the coordinator has too many requests under way")
)

// Leader returns the parts of the term, unless the coordinator's lease has run out.
func (s *Service) Leader() (*Leader, error) {
	if l := s.leader.Load(); l != nil && l.Term.Seated() {
		return l, nil
	}
	return nil, errNoLeader
}

// Explain gives any error of an operation its code.
func Explain(err error) *schemas.APIError {
	code := schemas.CodeOf(err)
	if code == "" {
		code = schemas.CodeUnavailable
		if task.Lasting(err) || errors.Is(err, reducer.ErrNoMachine) || errors.As(err, new(*engine.PanicError)) {
			code = schemas.CodeRefused
		}
	}
	explained := &schemas.APIError{Code: code, Message: codec.Cut(err.Error(), 8*schemas.MaxErrorBytes)}
	if coded, ok := errors.AsType[*schemas.APIError](err); ok {
		explained.Fields = coded.Fields
	}
	return explained
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return protocol.Errorf(schemas.CodeInvalid, "%v", err)
}

func checkRun(id string) error { return invalid(naming.Check("run id", id)) }

// newest returns the record of a run that must exist, if only as a start in the inbox.
func (s *Service) newest(ctx context.Context, who Principal, run string) (store.Revision, error) {
	if err := checkRun(run); err != nil {
		return store.Revision{}, err
	}
	revision, err := s.Newest(ctx, run)
	if err == nil && revision.Record == nil {
		var may bool
		if may, err = s.mayHaveStarted(ctx, run); may {
			revision, err = s.Store.Newest(ctx, run)
		}
	}
	if err == nil && (revision.Record == nil || !who.sees(revision.Record)) {
		err = engine.NoSuchRun(run)
	}
	return revision, err
}

// Newest is [store.Store.Newest], but spares the server the search for a run that has long been at rest.
func (s *Service) Newest(ctx context.Context, run string) (store.Revision, error) {
	if l, err := s.Leader(); err == nil && l.Term.Seated() { // else another may have moved the run
		known := l.Table.Look(run)
		if revision, held := s.Store.Resting(ctx, run, known.Origin, known.Seq); held {
			return revision, nil
		}
	}
	return s.Store.Newest(ctx, run)
}

// mayHaveStarted returns once any start that the inbox has for a run has been applied.
func (s *Service) mayHaveStarted(ctx context.Context, run string) (bool, error) {
	l, err := s.Leader()
	if err != nil {
		err = s.checkInboxEmpty(ctx, run)
		return err == nil, err
	}
	if err := l.Inbox.AwaitStart(ctx, run); err != nil {
		return false, err
	}
	if l.Runs.Minds(run) {
		if _, err := s.send(ctx, Principal{}, run, reducer.Tick{}, 0); err != nil && schemas.CodeOf(err) != schemas.CodeNotFound {
			return false, err
		}
	}
	if known := l.Table.Look(run); !known.Lacks || !known.Joined {
		return true, nil
	}
	row, err := s.Store.Index.Find(ctx, run)
	return row != nil, err
}

func (s *Service) checkInboxEmpty(ctx context.Context, run string) error {
	state, err := s.Store.Inbox.State(ctx)
	if err == nil && state.Messages > 0 {
		err = fmt.Errorf("run %s may be among the starts that wait for a leader", run)
	}
	return err
}
