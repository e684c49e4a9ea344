package kvcontext

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

const (
	// totalKey, in a stream's metadata, has the total of which its limit is a share.
	totalKey = "stagebell.max_bytes"
	// leastFree is the room that each stream gets at the least: that of the largest message.
	leastFree = 1 << 20
	// closed is a limit on the size of a message that lets none through.
	closed = 1
	// safeMargin is more than can be written to a stream between two requests.
	safeMargin = 256 << 20
)

func totalOf(config jetstream.StreamConfig) int64 {
	total, _ := strconv.ParseInt(config.Metadata[totalKey], 10, 64)
	return total
}

// limit gives a stream's settings a share, or with -1, lifts it.
func (s *stream) limit(config *jetstream.StreamConfig, share int64) {
	metadata := map[string]string{}
	maps.Copy(metadata, config.Metadata)
	delete(metadata, totalKey)
	if share > 0 {
		metadata[totalKey] = strconv.FormatInt(s.maxBytes, 10)
	}
	config.MaxBytes, config.Metadata = share, metadata
	if s.config.MaxMsgs == 0 { // only a stream that keeps its newest few may drop any
		config.Discard = jetstream.DiscardNew
	}
}

// divide gives each stream its share, once. Shares that are of this total stay, unless one is running out.
// The optional streams get theirs if one of them exists, or is the one that needs it.
func (at *site) divide(ctx context.Context, needs *stream) error {
	if shares := at.shares.Load(); at.maxBytes == 0 || shares != nil && (*shares)[needs] != 0 {
		return nil
	}
	found, sharing := map[*stream]*jetstream.StreamInfo{}, at.streams[:len(table)]
	for _, s := range at.streams {
		info, err := s.info(ctx)
		if err == nil {
			found[s] = info
		} else if !errors.Is(err, streams.ErrNoStream) {
			return err
		}
		if s.optional && (err == nil || s == needs) {
			sharing = at.streams
		}
	}
	shares, err := at.plan(sharing, found)
	if err != nil {
		return err
	}
	if at.settled(found, shares) {
		for s, info := range found {
			shares[s] = info.Config.MaxBytes
		}
		at.shares.Store(&shares)
		return nil
	}
	// Those that fall go first, since the account may have no more to give.
	for _, falling := range []bool{true, false} {
		for _, s := range at.streams {
			if info := found[s]; info != nil && falls(info, shares[s]) == falling {
				if err := s.resize(ctx, shares[s]); err != nil {
					return err
				}
			}
		}
	}
	at.shares.Store(&shares)
	return nil
}

// plan gives each stream what it holds, and by its weight a part of what is free.
func (at *site) plan(sharing []*stream, found map[*stream]*jetstream.StreamInfo) (map[*stream]int64, error) {
	shares := map[*stream]int64{}
	var needed, weights int64
	for _, s := range sharing {
		shares[s] = leastFree
		if info := found[s]; info != nil {
			shares[s] += int64(info.State.Bytes)
		}
		needed, weights = needed+shares[s], weights+s.weight
	}
	if at.maxBytes > 0 && at.maxBytes < needed {
		return nil, fmt.Errorf("%w: --max-bytes is %s, and this mesh needs more than %s", streams.ErrIncompatible, size(at.maxBytes), size(needed))
	}
	most := at.account.Limits.StoreMaxStreamBytes
	for _, s := range sharing {
		switch {
		case at.maxBytes < 0:
			shares[s] = -1
		case most > 0 && shares[s] > most:
			return nil, fmt.Errorf("%w: stream %s needs more than %s: raise the account's disk_max_stream_bytes", streams.ErrIncompatible, s.config.Name, size(shares[s]))
		default:
			shares[s] += (at.maxBytes - needed) / weights * s.weight
			if most > 0 {
				shares[s] = min(shares[s], most)
			}
		}
	}
	return shares, nil
}

// settled reports whether every stream has a share of the total, with at least half the room that a new one would leave.
func (at *site) settled(found map[*stream]*jetstream.StreamInfo, shares map[*stream]int64) bool {
	for s, info := range found {
		held := int64(info.State.Bytes)
		short := s.config.MaxMsgs == 0 && 2*(info.Config.MaxBytes-held) < shares[s]-held
		if totalOf(info.Config) != at.maxBytes || short {
			return false
		}
	}
	return len(found) == len(shares)
}

func falls(info *jetstream.StreamInfo, share int64) bool {
	return share > 0 && (info.Config.MaxBytes <= 0 || share < info.Config.MaxBytes)
}

// resize never sets a limit below what a stream holds, for the server would then delete its oldest messages.
// Others may be writing, so a stream with little to spare is closed to them meanwhile.
func (s *stream) resize(ctx context.Context, share int64) error {
	info, err := s.info(ctx)
	if err != nil {
		return err
	}
	config := opened(info.Config)
	if falls(info, share) && share-int64(info.State.Bytes) < safeMargin {
		held, err := s.closeToWrites(ctx, config)
		if err == nil && held > share {
			err = fmt.Errorf("stream %s has outgrown its new share", config.Name)
		}
		if err != nil {
			return errors.Join(err, s.update(context.WithoutCancel(ctx), config))
		}
		ctx = context.WithoutCancel(ctx)
	}
	s.limit(&config, share)
	return s.update(ctx, config)
}

// closeToWrites returns how many bytes the stream then holds.
func (s *stream) closeToWrites(ctx context.Context, config jetstream.StreamConfig) (held int64, err error) {
	const inFlight = 250 * time.Millisecond // for what the replicas have yet to store
	config.MaxMsgSize = closed
	if err := s.update(ctx, config); err != nil {
		return 0, err
	}
	if config.Replicas > 1 {
		_ = task.Sleep(ctx, inFlight) // the request sees the end of ctx
	}
	state, err := s.State(ctx)
	return int64(state.Bytes), err
}

// opened undoes [stream.closeToWrites], which a crash may have left in force.
func opened(config jetstream.StreamConfig) jetstream.StreamConfig {
	if config.MaxMsgSize == closed {
		config.MaxMsgSize = -1
	}
	return config
}

// quota describes the account's storage, if that has a limit.
func (at *site) quota() string {
	limit := at.account.Limits.MaxStore
	if limit <= 0 {
		return ""
	}
	return fmt.Sprintf(" (the account has %s, of which %s is reserved; each replica counts)", size(limit), size(int64(at.account.ReservedStore)))
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
