package memory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// A thread has a list of its calls' keys, newest first, and a hash of their entries.
var (
	// The arguments are the call's key, its entry, and how many to keep.
	remember = redis.NewScript(`
if redis.call('HSET', KEYS[2], ARGV[1], ARGV[2]) == 1 and redis.call('LPUSH', KEYS[1], ARGV[1]) > tonumber(ARGV[3]) then
  redis.call('HDEL', KEYS[2], redis.call('RPOP', KEYS[1]))
end
return 1`)
	// The arguments are the call's key, and how many others to return.
	recall = redis.NewScript(`
local found = {}
for _, key in ipairs(redis.call('LRANGE', KEYS[1], 0, ARGV[2])) do
  if key ~= ARGV[1] and #found < tonumber(ARGV[2]) then
    found[#found + 1] = redis.call('HGET', KEYS[2], key) or nil
  end
end
return found`)
)

type inRedis struct {
	scope
	client  *redis.Client
	secrets secret.Set
}

type storedEntry struct {
	V     int   `json:"v"`
	Entry Entry `json:"entry"`
}

func openRedis(url string, s scope) (Store, error) {
	var settings setting.Reader
	url = settings.Secret("memory.url", url)
	if err := settings.Err(); err != nil {
		return nil, err
	}
	options, err := redis.ParseURL(url)
	if err != nil { // it may quote the password
		return nil, errors.New("memory.url must be like redis://[USER:PASSWORD@]HOST:PORT[/DB], or rediss:// for TLS, " +
			"with any punctuation in the password percent-encoded")
	}
	options.ContextTimeoutEnabled = true
	return &inRedis{scope: s, client: redis.NewClient(options), secrets: settings.Secrets.With(options.Password)}, nil
}

// keys has the thread in braces, which puts both in one slot of a Redis cluster.
func (r *inRedis) keys(mesh, thread, life string) []string {
	prefix := mesh + ":memory:{" + topology.MemoryKey(thread, life, r.namespace) + "}:"
	return []string{prefix + "calls", prefix + "entries"}
}

func (r *inRedis) Recall(ctx context.Context, call *stageworker.Call) ([]Entry, error) {
	found, err := recall.Run(ctx, r.client, r.keys(call.Namespace(), call.Thread, call.Life), call.Key, r.last).StringSlice()
	if err != nil {
		return nil, r.failed(err)
	}
	var entries []Entry
	for _, data := range slices.Backward(found) {
		var stored storedEntry
		if codec.Unpack([]byte(data), &stored) != nil || stored.V < 1 || stored.V > schemas.Version {
			return nil, r.failed(fmt.Errorf("an entry is not of version 1 to %d", schemas.Version))
		}
		entries = append(entries, stored.Entry)
	}
	return entries, nil
}

func (r *inRedis) Remember(ctx context.Context, call *stageworker.Call, entry Entry) error {
	entry.Key = call.Key
	data := codec.Pack(&storedEntry{V: schemas.Version, Entry: protocol.CutMemory(entry)})
	if err := remember.Run(ctx, r.client, r.keys(call.Namespace(), call.Thread, call.Life), call.Key, data, schemas.MaxMemoryEntries).Err(); err != nil {
		return r.failed(err)
	}
	return nil
}

func (r *inRedis) Forget(ctx context.Context, mesh, thread string) error {
	if err := r.client.Del(ctx, r.keys(mesh, thread, "")...).Err(); err != nil {
		return r.failed(err)
	}
	return nil
}

func (r *inRedis) Close() error { return r.client.Close() }

// failed masks the password: a server that does not know a command repeats its arguments.
func (r *inRedis) failed(err error) error {
	return r.secrets.Error(fmt.Errorf("memory in Redis at %s: %w", r.client.Options().Addr, err))
}
