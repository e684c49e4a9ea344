// Package damage reads a store's files before the server does. At a bad checksum the server would cut the file
// and say nothing, and it takes whatever is missing for deleted.
package damage

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/mesh/internal/tally"
)

// Problem is a file or folder that is not as it was written.
type Problem struct {
	Path, What string
	// remove has the files that must be out of the way before the server starts.
	remove []string
}

func (p Problem) String() string { return p.Path + " " + p.What }

// Report is how a store stands.
type Report struct {
	// Problems is empty if the store is whole.
	Problems []Problem
	// Reached has, for each stream with a problem, the last sequence that it is known to have given out.
	Reached map[string]uint64
	// Sound has the folders of the other synced streams.
	Sound []string

	dir string
	// worthless has the folders that hold nothing of value, and would be in the server's way.
	worthless []string
	// halfUpdated has the folders whose earlier settings are to be put back.
	halfUpdated []string
}

// Check reads every file of a store that no server has open, and changes none.
func Check(ctx context.Context, dir string, claims map[string]tally.Claim) (*Report, error) {
	streams, err := openStreams(dir)
	if err == nil {
		err = scan(ctx, streams)
	}
	if err != nil {
		return nil, err
	}
	r := &Report{Reached: map[string]uint64{}, dir: dir}
	tallied := len(claims) > 0
	stopped := !tallied && stoppedCleanly(streams)
	matched := map[string]bool{}
	for _, s := range streams {
		if s.halfUpdated {
			r.halfUpdated = append(r.halfUpdated, s.dir)
		}
		claim, claimed := claims[s.name]
		claimed = claimed && (s.badSettings != nil || claim.Created == s.created)
		switch {
		case claimed:
			matched[s.name] = true
		case tallied:
			claim = tally.Claim{}
		default:
			var exact bool
			if claim, exact = s.indexed(); !exact || !stopped {
				claim.Holes = tally.Any
			}
		}
		r.add(s, claim, claimed, tallied)
	}
	for name, claim := range claims {
		if !matched[name] && !claim.MayVanish {
			r.addMissing(streams, name, claim.Last)
		}
	}
	if !tallied {
		for _, name := range missingSiblings(streams) {
			r.addMissing(streams, name, 0)
		}
	}
	slices.SortStableFunc(r.Problems, func(a, b Problem) int { return strings.Compare(filepath.Dir(a.Path), filepath.Dir(b.Path)) })
	return r, nil
}

func (r *Report) add(s *stream, claim tally.Claim, claimed, tallied bool) {
	// The server deletes a stream's settings first.
	if s.badSettings != nil && (s.queue() || claim.MayVanish && s.badSettings.What == missing) {
		r.worthless = append(r.worthless, s.dir)
		return
	}
	if s.config.PersistMode == server.AsyncPersistMode {
		if s.queue() && slices.ContainsFunc(s.blocks, func(b *block) bool { return b.flaw != nil }) {
			r.worthless = append(r.worthless, s.dir)
		}
		return
	}
	problems := s.judge(claim)
	switch {
	case problems == nil:
		r.Sound = append(r.Sound, s.dir)
		return
	case s.badSettings != nil && !claimed && len(problems) == 1 && s.highest() == 0: // its making was cut short
		r.worthless = append(r.worthless, s.dir)
		return
	case s.badSettings != nil && !claimed && tallied: // its loss has been accepted
		return
	}
	// With its index, the server would not look at the blocks.
	problems[0].remove = append(problems[0].remove, filepath.Join(s.messages, indexName))
	r.Problems = append(r.Problems, problems...)
	r.Reached[s.name] = max(claim.Last, claim.Counted, s.highest())
	for _, b := range s.blocks {
		if b.flaw != nil {
			r.Reached[s.name] = max(r.Reached[s.name], b.flaw.beyond, b.highest+1)
		}
	}
}

func (r *Report) addMissing(streams []*stream, name string, reached uint64) {
	folder := filepath.Join(r.dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, streamsName)
	if len(streams) > 0 {
		folder = filepath.Dir(streams[0].dir)
	}
	problem := Problem{Path: filepath.Join(folder, name), What: missing}
	if slices.ContainsFunc(streams, func(s *stream) bool { return s.dir == problem.Path }) {
		problem.What = "is that of another stream of the same name"
	}
	r.Problems, r.Reached[name] = append(r.Problems, problem), reached
}

const (
	streamsName = "streams"
	missing     = "is missing"
)

func openStreams(dir string) (streams []*stream, err error) {
	root := filepath.Join(dir, server.JetStreamStoreDir)
	accounts, err := readDir(root)
	if err != nil {
		return nil, err
	}
	for _, account := range accounts {
		if account.Type().IsRegular() {
			continue
		}
		folder := filepath.Join(root, account.Name(), streamsName)
		entries, err := readDir(folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), ".") { // which is being deleted
				continue
			}
			s, err := openStream(filepath.Join(folder, entry.Name()))
			if err != nil {
				return nil, err
			}
			streams = append(streams, s)
		}
	}
	return streams, nil
}

func scan(ctx context.Context, streams []*stream) error {
	const mostReaders = 4 // each holds a block
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	var readers errgroup.Group
	readers.SetLimit(min(runtime.GOMAXPROCS(0), mostReaders))
	for _, s := range streams {
		for _, b := range s.blocks {
			if ctx.Err() != nil {
				break
			}
			readers.Go(func() error {
				buffer := buffers.Get().(*bytes.Buffer)
				defer buffers.Put(buffer)
				return b.scan(s, buffer)
			})
		}
	}
	return errors.Join(readers.Wait(), ctx.Err())
}

// stoppedCleanly goes by the stream with the leader's lease, which is written every second.
func stoppedCleanly(streams []*stream) bool {
	return slices.ContainsFunc(streams, func(s *stream) bool {
		if _, meta := s.is(topology.MetaStream); !meta {
			return false
		}
		_, exact := s.indexed()
		return exact
	})
}

// missingSiblings names the streams that a mesh lacks, though it has had a leader and so had them all.
func missingSiblings(streams []*stream) (missing []string) {
	const seated = 3 // a sequence past the format's, which may have been written twice
	for _, s := range streams {
		ns, meta := s.is(topology.MetaStream)
		led := meta && s.highest() >= seated
		if !meta {
			ns, led = s.is(topology.RunStream)
			led = led && s.highest() > 0
		}
		if !led {
			continue
		}
		for _, name := range []string{
			topology.MetaStream(ns), topology.RunStream(ns), topology.ValueStream(ns), topology.CatalogStream(ns), topology.MemoryStream(ns), topology.InboxStream(ns), topology.OutboxStream(ns), topology.RefusedStream(ns),
		} {
			if !slices.Contains(missing, name) && !slices.ContainsFunc(streams, func(other *stream) bool { return other.name == name }) {
				missing = append(missing, name)
			}
		}
	}
	return missing
}

// String lists the first few problems.
func (r *Report) String() string {
	var lines []string
	for _, p := range r.Problems {
		lines = append(lines, p.String())
	}
	return codec.Some(lines, 10, "; ")
}
