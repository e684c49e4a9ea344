package kvcontext

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// The server's codes that its client has no names for.
const (
	codeAccountFull jetstream.ErrorCode = 10002
	codeServerFull  jetstream.ErrorCode = 10023
	codeMemoryFull  jetstream.ErrorCode = 10028
	codeStorageFull jetstream.ErrorCode = 10047
	codeStoreFailed jetstream.ErrorCode = 10077
	// A replicated stream has this one for a conflict with a write that is still in flight.
	codeInFlight jetstream.ErrorCode = 10164

	codeConsumers     jetstream.ErrorCode = 10026
	codeStreams       jetstream.ErrorCode = 10027
	codeOverlap       jetstream.ErrorCode = 10065
	codeNoCluster     jetstream.ErrorCode = 10074
	codePurgeFailed   jetstream.ErrorCode = 10110
	codeNeedsMaxBytes jetstream.ErrorCode = 10113
	codeNoTier        jetstream.ErrorCode = 10120
	codeAckPending    jetstream.ErrorCode = 10121
	codeBatchDropped  jetstream.ErrorCode = 10176
	codeBatchSize     jetstream.ErrorCode = 10199
	codeBatchesOpen   jetstream.ErrorCode = 10210
)

var errNoCluster = fmt.Errorf("%w: more than one replica needs a cluster, and this server is in none", streams.ErrIncompatible)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// refused reports whether the server has turned a request down, and will do so again.
func refused(err error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.Code == http.StatusBadRequest || errors.Is(err, nats.ErrPermissionViolation)
}

// explain names the stream in an error, says what to change, and gives it the kind that callers tell it by.
func (s *stream) explain(err error) error {
	if err == nil {
		return nil
	}
	switch denied := s.denied(err, s.config.Name, strings.TrimRight(s.config.Subjects[0], ".*>"), `Subscription to "`); {
	case denied != nil:
		err = denied
	case hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, codeInFlight):
		return streams.ErrConflict
	case hasCode(err, jetstream.JSErrCodeStreamNotFound), errors.Is(err, jetstream.ErrNoStreamResponse):
		err = streams.ErrNoStream
	case hasCode(err, codeAccountFull):
		err = fmt.Errorf("%w: the account's quota is used up: raise its max_file", streams.ErrFull)
	case hasCode(err, codeServerFull, codeStorageFull, codeMemoryFull):
		err = fmt.Errorf("%w: the server has reached its own limit: raise its max_file_store (%w)", streams.ErrFull, err)
	case hasCode(err, codeStoreFailed) && strings.Contains(err.Error(), "maximum"):
		err = streams.ErrShareFull
	case hasCode(err, codeConsumers):
		err = fmt.Errorf("the account may have no more consumers, and each agent needs one: raise its max_consumers (%w)", err)
	case hasCode(err, codePurgeFailed) && strings.Contains(err.Error(), "not permitted"):
		err = task.Final(fmt.Errorf("it has deny_purge, so nothing can be removed from it: make it anew without that (%w)", err))
	case errors.Is(err, nats.ErrMaxPayload):
		err = errors.Join(err, bus.CheckPayload(s.nc))
	}
	return fmt.Errorf("stream %s: %w", s.config.Name, err)
}

// explainWrite is explain for a write. A server that cannot write to its disk says so only in its own log.
func (s *stream) explainWrite(err error) error {
	err = s.explain(err)
	if errors.Is(err, nats.ErrTimeout) {
		return cmp.Or(s.fault(), fmt.Errorf("%w (if this lasts, see whether the server's disk is full)", err))
	}
	return err
}

// explainSetting is explain for the making or changing of a stream, where a limit is there to stay.
func (s *stream) explainSetting(err error) error {
	var advice string
	switch {
	case hasCode(err, codeNoCluster):
		return errNoCluster
	case hasCode(err, codeNeedsMaxBytes):
		advice = "the account wants a limit on every stream: give --max-bytes a size" + s.quota()
	case hasCode(err, codeStorageFull) && s.maxBytes > 0:
		advice = "the account or the server has no room for --max-bytes " + size(s.maxBytes) + s.quota()
	case hasCode(err, codeStorageFull):
		advice = "the account or the server has no storage left to reserve: raise max_file or max_file_store" + s.quota()
	case hasCode(err, codeStreams):
		advice = fmt.Sprintf("a mesh needs %d streams: raise the account's max_streams", len(table))
	case hasCode(err, codeNoTier):
		advice = fmt.Sprintf("the account may have no stream with %d replicas: give another --replicas", s.replicas.Load())
	case hasCode(err, codeOverlap):
		advice = "another stream has its subjects: give another --namespace"
	default:
		return s.explain(err)
	}
	return fmt.Errorf("%w: stream %s: %s", streams.ErrIncompatible, s.config.Name, advice)
}

// denied returns the cause of a request's silence, if the server has lately barred a subject with one of some
// texts in it. It tells the connection, not the request.
func (at *site) denied(err error, texts ...string) error {
	if !errors.Is(err, nats.ErrTimeout) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, jetstream.ErrNoHeartbeat) {
		return nil
	}
	last := at.nc.LastError()
	if !errors.Is(last, nats.ErrPermissionViolation) || !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(last.Error(), text) }) {
		return nil
	}
	return fmt.Errorf("these credentials lack a permission that a coordinator needs: %w", last)
}
