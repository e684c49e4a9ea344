package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// A thread has a list of its calls' keys, newest first, and a hash of their entries. Beside an entry with a summary,
// under "KEY through", is the key of the newest entry that it stands for.
var (
	// The arguments are the call's key, its entry, how many to keep, and the entry's Through.
	remember = redis.NewScript(`
if ARGV[4] ~= '' then
  redis.call('HSET', KEYS[2], ARGV[1] .. ' through', ARGV[4])
else
  redis.call('HDEL', KEYS[2], ARGV[1] .. ' through')
end
if redis.call('HSET', KEYS[2], ARGV[1], ARGV[2]) == 1 and redis.call('LPUSH', KEYS[1], ARGV[1]) > tonumber(ARGV[3]) then
  local oldest = redis.call('RPOP', KEYS[1])
  redis.call('HDEL', KEYS[2], oldest, oldest .. ' through')
end
return 1`)
	// The arguments are the call's key, and how many others to return.
	recall = redis.NewScript(`
local found, through = {}, false
for i = 0, tonumber(ARGV[2]) do
  local key = redis.call('LINDEX', KEYS[1], i)
  if not key or key == through or #found == tonumber(ARGV[2]) then
    break
  end
  if key ~= ARGV[1] then
    found[#found + 1] = redis.call('HGET', KEYS[2], key) or nil
    through = through or redis.call('HGET', KEYS[2], key .. ' through')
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
	// Apart is missing from an entry of the time when submitters shared their threads' labels with everybody.
	Apart bool `json:"apart,omitempty"`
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
	var through string
	for _, data := range slices.Backward(found) {
		stored, err := unpack(data)
		if err != nil {
			return nil, r.failed(err)
		}
		entries, through = append(entries, stored.Entry), cmp.Or(stored.Entry.Through, through)
	}
	label, own := topology.SubmitterLabel(call.Thread)
	if !own || call.Life != "" || len(entries) == r.last {
		return entries, nil
	}
	earlier, err := r.earlier(ctx, r.keys(call.Namespace(), label, ""))
	if err != nil {
		return nil, r.failed(err)
	}
	from := slices.IndexFunc(earlier, func(e Entry) bool { return e.Key == through }) + 1
	if through != "" && from == 0 {
		return entries, nil
	}
	return append(earlier[max(from, len(earlier)+len(entries)-r.last):], entries...), nil
}

// earlier returns, oldest first, what was remembered under a label while it was shared. A submitter's thread begins with that.
func (r *inRedis) earlier(ctx context.Context, keys []string) (entries []Entry, _ error) {
	for n := int64(1); ; n *= 32 { // the oldest first, since most labels have none
		calls, err := r.client.LRange(ctx, keys[0], -int64(len(entries))-n, -int64(len(entries))-1).Result()
		if err != nil || len(calls) == 0 {
			return entries, err
		}
		found, err := r.client.HMGet(ctx, keys[1], calls...).Result()
		if err != nil {
			return nil, err
		}
		for _, data := range slices.Backward(found) {
			text, there := data.(string)
			stored, err := unpack(text)
			if !there || stored.Apart {
				return entries, nil
			} else if err != nil {
				return nil, err
			}
			entries = append(entries, stored.Entry)
		}
	}
}

func unpack(data string) (stored storedEntry, _ error) {
	if codec.Unpack([]byte(data), &stored) != nil || stored.V < 1 || stored.V > schemas.Version {
		return stored, fmt.Errorf("an entry is not of version 1 to %d", schemas.Version)
	}
	return stored, nil
}

func (r *inRedis) Remember(ctx context.Context, call *stageworker.Call, entry Entry) error {
	entry.Key = call.Key
	data := codec.Pack(&storedEntry{V: schemas.Version, Entry: entry.Cut(), Apart: true})
	if err := remember.Run(ctx, r.client, r.keys(call.Namespace(), call.Thread, call.Life), call.Key, data, schemas.MaxMemoryEntries, entry.Through).Err(); err != nil {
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
