package kvcontext

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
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
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// explain names the stream in an error, and gives it the kind that callers tell it by.
func (s *stream) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, codeInFlight):
		return ErrConflict
	case hasCode(err, jetstream.JSErrCodeStreamNotFound), errors.Is(err, jetstream.ErrNoStreamResponse):
		err = ErrNoStream
	case hasCode(err, codeAccountFull, codeServerFull, codeMemoryFull, codeStorageFull, codeStoreFailed):
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	return fmt.Errorf("stream %s: %w", s.config.Name, err)
}
