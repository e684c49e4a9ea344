// Package kvcontext keeps runs in JetStream: each run's record as the revisions of one key in a KV
// bucket, and large values by reference in a stream beside it.
//
// Every write is acknowledged only once the server has stored it, and concurrent writes share their
// syncs. On a server with sync_interval: always, acknowledged therefore means on disk.
package kvcontext

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// requestTimeout is how long JetStream may take to answer before the request is sent again.
const requestTimeout = 2 * time.Second

// ErrIncompatible reports a server that is too old, or a store that is too new. Trying again will not help.
var ErrIncompatible = errors.New("incompatible")

// Store is one namespace's streams. It is safe for concurrent use.
type Store struct {
	nc       *nats.Conn
	js       jetstream.JetStream
	ns       subjects.Namespace
	replicas int
	meta     jetstream.KeyValue

	records, values, outbox *group
	cache                   *cache
	committed               atomic.Uint64 // a recent revision of this store's own
}

// Open makes whatever the namespace lacks, and gives every stream that many replicas. With none given, a
// mesh keeps what it has, and a new one has three in a cluster.
func Open(ctx context.Context, nc *nats.Conn, ns subjects.Namespace, replicas int) (*Store, error) {
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(requestTimeout), jetstream.WithPublishAsyncTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	s := &Store{nc: nc, js: js, ns: ns, replicas: replicas, cache: newCache()}
	if replicas == 0 {
		if s.replicas, err = s.presentReplicas(ctx); err != nil {
			return nil, err
		}
	}
	if err := s.Prepare(ctx); err != nil {
		return nil, err
	}
	if replicas != 0 {
		if err := s.scale(ctx); err != nil {
			return nil, err
		}
	}
	if s.meta, err = s.openMeta(ctx); err != nil {
		return nil, err
	}
	for _, g := range []**group{&s.records, &s.values, &s.outbox} {
		if *g, err = newGroup(nc); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// OpenExisting is [Open] for a mesh that a coordinator has set up.
func OpenExisting(ctx context.Context, nc *nats.Conn, ns subjects.Namespace) (*Store, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	_, err = js.Stream(ctx, ns.RunStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("this server has no mesh in namespace %s: run `stagebell serve` there first", ns)
	} else if err != nil {
		return nil, err
	}
	return Open(ctx, nc, ns, 0)
}

// Close ends the writes that are under way. Their outcome is unknown.
func (s *Store) Close() {
	for _, g := range []*group{s.records, s.values, s.outbox} {
		if g != nil {
			g.close()
		}
	}
}

// JetStream returns the API that the store uses.
func (s *Store) JetStream() jetstream.JetStream { return s.js }

// Meta returns the bucket for the mesh's own few keys.
func (s *Store) Meta() jetstream.KeyValue { return s.meta }

// PutMeta stores a key of that bucket if it is still at a revision, which is 0 for a key that is not there.
func (s *Store) PutMeta(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	if revision == 0 {
		return s.meta.Create(ctx, key, value)
	}
	return s.meta.Update(ctx, key, value, revision)
}

// Prepare checks the server and the store's format, and makes any stream that is missing.
func (s *Store) Prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	if err := checkServer(s.nc.ConnectedServerVersion()); err != nil {
		return err
	}
	if s.replicas > 1 && s.nc.ConnectedClusterName() == "" {
		return fmt.Errorf("%w: %d replicas need a cluster, and this server is in none", ErrIncompatible, s.replicas)
	}
	meta, err := s.openMeta(ctx)
	if err != nil {
		return err
	}
	if err := checkFormat(ctx, meta); err != nil {
		return err
	}
	for _, config := range append(s.ns.Streams(s.replicas), s.ns.Summons(s.replicas, schemas.TimeOf(time.Now()))) {
		_, err := s.Info(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			_, err = s.js.CreateStream(ctx, config)
		}
		if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	return nil
}

func (s *Store) openMeta(ctx context.Context) (jetstream.KeyValue, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	meta, err := Insist(ctx, func(ctx context.Context) (jetstream.KeyValue, error) { return s.js.KeyValue(ctx, s.ns.MetaBucket()) })
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		meta, err = s.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: s.ns.MetaBucket(), Replicas: s.replicas})
	}
	if err != nil {
		return nil, fmt.Errorf("bucket %s (is JetStream enabled?): %w", s.ns.MetaBucket(), err)
	}
	return meta, nil
}

func checkServer(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return nats.ErrDisconnected
	}
	if major < 2 || major == 2 && minor < 14 {
		return fmt.Errorf("%w: the NATS server is version %s, and Stagebell needs 2.14 or later", ErrIncompatible, version)
	}
	return nil
}

const formatKey = "format"

// checkFormat also marks an older store as one of this release's, which an older release then refuses.
func checkFormat(ctx context.Context, meta jetstream.KeyValue) error {
	format := strconv.Itoa(schemas.StoreFormat)
	entry, err := Insist(ctx, func(ctx context.Context) (jetstream.KeyValueEntry, error) { return meta.Get(ctx, formatKey) })
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		_, err = meta.Create(ctx, formatKey, []byte(format))
		return err
	}
	if err != nil {
		return err
	}
	if err := CheckFormat(string(entry.Value())); err != nil || string(entry.Value()) == format {
		return err
	}
	_, err = meta.Update(ctx, formatKey, []byte(format), entry.Revision())
	return err
}

// CheckFormat refuses a stored format, given as its number, that this release does not know.
func CheckFormat(format string) error {
	if n, err := strconv.Atoi(format); err != nil || n > schemas.StoreFormat {
		return fmt.Errorf("%w: the store has format %q, and this release reads up to %d: use a newer stagebell",
			ErrIncompatible, schemas.Cut(format, 20), schemas.StoreFormat)
	}
	return nil
}

// Query picks one message of a stream: the last on a subject, the one at a sequence, or the first on a
// subject from a sequence on.
type Query struct {
	Seq     uint64 `json:"seq,omitempty"`
	LastFor string `json:"last_by_subj,omitempty"`
	NextFor string `json:"next_by_subj,omitempty"`
	// StartTime stands in for Seq.
	StartTime *time.Time `json:"start_time,omitempty"`
}

// Stored is a message of a stream.
type Stored struct {
	Seq  uint64 `json:"seq"`
	Data []byte `json:"data"`
}

// Read asks the stream's leader, so the answer is neither stale nor unsynced, as a direct get or a
// consumer's message may be. If there is no such message, Seq is 0.
func (s *Store) Read(ctx context.Context, stream string, q Query) (Stored, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(q)
	if err != nil {
		return Stored{}, err
	}
	msg, err := s.nc.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+stream, body)
	if err != nil {
		return Stored{}, fmt.Errorf("reading %s: %w", stream, err)
	}
	var reply struct {
		Message Stored              `json:"message"`
		Error   *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return Stored{}, err
	}
	if reply.Error != nil && reply.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		return Stored{}, fmt.Errorf("reading %s: %w", stream, reply.Error)
	}
	return reply.Message, nil
}

// Info returns a stream's current settings and state.
func (s *Store) Info(ctx context.Context, stream string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := Insist(ctx, func(ctx context.Context) (jetstream.Stream, error) { return s.js.Stream(ctx, stream) })
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", stream, err)
	}
	return found.CachedInfo(), nil
}

// Announce appends messages to the outbox, in order. The last is stored only if all the others are.
func (s *Store) Announce(ctx context.Context, msgs []*nats.Msg) error {
	if len(msgs) == 0 {
		return nil
	}
	err := errors.Join(s.outbox.writeAll(ctx, msgs[:len(msgs)-1])...)
	if err == nil {
		_, err = s.outbox.write(ctx, msgs[len(msgs)-1])
	}
	return err
}
