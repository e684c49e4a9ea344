package memory_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm"
	"github.com/stagebell/stagebell/stageworker/llm/internal/memory"
	"github.com/stagebell/stagebell/subjects"
)

const password = "open-sesame"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// startRedis returns the address of a server of the test's own.
func startRedis(t *testing.T) string {
	program := natstest.Program(t, "redis-server")
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	free.Close()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	cmd := exec.CommandContext(t.Context(), program, "--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(), "--save", "", "--requirepass", password)
	log := bufio.NewScanner(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for log.Scan() {
		if strings.Contains(log.Text(), "Ready to accept connections") {
			return free.Addr().String()
		}
	}
	t.Fatal("redis-server did not start")
	return ""
}

// diary is a mesh whose agent notes what it recalls, and then remembers its input.
type diary struct {
	*meshtest.Mesh
	t        *testing.T
	settings schemas.Memory

	mu       sync.Mutex
	recalled []memory.Entry // by the latest call
}

func newDiary(t *testing.T, config mesh.Config, settings schemas.Memory) *diary {
	d := &diary{Mesh: meshtest.Start(t, config), t: t, settings: settings}
	for name, how := range map[string]string{"once": "retry: {attempts: 2, backoff: 1ms}", "each": `forEach: "[1, 2, 3]", concurrency: 1`} {
		d.Apply(`fsm: {name: ` + name + `, initialState: a, states: {a: {call: writer, transitions: [{toState: z}], ` + how + `}, z: {terminal: true}}}`)
	}
	d.use("writer", "", 0)
	return d
}

func (d *diary) use(agent, namespace string, last int) {
	d.settings.Namespace, d.settings.Last = namespace, last
	store := must(memory.Open(d.settings, agent))
	d.t.Cleanup(func() { store.Close() })
	d.Handle("writer", func(ctx context.Context, call *stageworker.Call) (result stageworker.Result, err error) {
		input := must(call.Input())
		entry := memory.Entry{Key: call.Key, Input: input, Output: fmt.Sprint("attempt ", call.Attempt)}
		if !strings.HasPrefix(input, "unread") {
			entries, err := store.Recall(ctx, call)
			if err != nil {
				return result, err
			}
			if last, sums := strings.CutPrefix(input, "sum to "); sums {
				entry.Summary, entry.Through, entry.Tools = "about "+last, entries[slices.Index(inputs(entries), last)].Key, "used"
			}
			d.mu.Lock()
			d.recalled = entries
			d.mu.Unlock()
		}
		err = store.Remember(ctx, call, entry)
		if err == nil && input == "stumble" && call.Attempt == 1 {
			err = errors.New("stumbled")
		}
		return result, err
	})
}

// run returns what the run's last call recalled.
func (d *diary) run(start client.Start) []memory.Entry {
	if run := must(d.Client().Run(d.t.Context(), start)); run.Error != nil {
		d.t.Error(run.Error)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.recalled
}

func (d *diary) write(thread, input string) []memory.Entry {
	return d.run(client.Start{Machine: "once", Thread: thread, Input: input})
}

func inputs(entries []memory.Entry) (texts []string) {
	for _, entry := range entries {
		texts = append(texts, entry.Input)
	}
	return texts
}

func (d *diary) expect(entries []memory.Entry, want ...string) {
	d.t.Helper()
	if got := inputs(entries); !slices.Equal(got, want) {
		d.t.Errorf("recalled %.40q, want %.40q", got, want)
	}
}

var suite = map[string]func(*testing.T, *diary){
	"a run's own is that of no other with its name": func(t *testing.T, d *diary) {
		d.write("seven", "named")
		for range 2 {
			d.expect(d.run(client.Start{Machine: "once", ID: "seven", Input: "own"}))
			if err := d.Client().Purge(t.Context(), "seven"); err != nil {
				t.Fatal(err)
			}
		}
		d.expect(d.write("seven", ""), "named")
	},
	"the last, oldest first": func(_ *testing.T, d *diary) {
		var all []string
		for i := range 23 {
			d.expect(d.write("t", fmt.Sprint(i)), all[max(i-20, 0):]...)
			all = append(all, fmt.Sprint(i))
		}
		d.use("writer", "", 2)
		d.expect(d.write("t", ""), "21", "22")
	},
	"a recall stops at what the newest summary stands for": func(t *testing.T, d *diary) {
		for _, input := range []string{"a", "b", "c", "sum to b"} {
			d.write("t", input)
		}
		entries := d.write("t", "d")
		d.expect(entries, "c", "sum to b")
		if e := entries[1]; e.Summary != "about b" || e.Tools != "used" {
			t.Errorf("recalled %+v", e)
		}
		d.write("t", "sum to sum to b")
		d.expect(d.write("t", "e"), "d", "sum to sum to b")
	},
	"a thread of many pages keeps its order": func(_ *testing.T, d *diary) {
		d.use("writer", "", schemas.MaxMemoryEntries)
		var all []string
		for i := range 70 {
			all = append(all, fmt.Sprint("unread ", i))
			d.write("t", all[i])
		}
		d.expect(d.write("t", ""), all...)
	},
	"threads are apart": func(_ *testing.T, d *diary) {
		threads := []string{"a", "A", "a/b", "a/c", "a.>", "* }{ é\n"}
		for _, thread := range threads {
			d.expect(d.write(thread, thread))
		}
		for _, thread := range threads {
			d.expect(d.write(thread, ""), thread)
		}
		d.write("", "a run's own")
		d.expect(d.write("", ""))
		d.expect(d.run(client.Start{Machine: "each", Thread: "a"}))
	},
	"a purge takes one thread's, in every namespace": func(t *testing.T, d *diary) {
		agents := []string{"writer", "once"}
		for _, agent := range agents {
			d.use(agent, "", 0)
			d.write("a", "gone")
			d.write("a/b", "kept")
		}
		if err := d.Client().PurgeThread(t.Context(), "a"); err != nil {
			t.Fatal(err)
		}
		for _, agent := range agents {
			if err := llm.PurgeThread(t.Context(), schemas.Agent{ID: agent, Memory: &d.settings}, string(subjects.Default), "a"); err != nil {
				t.Fatal(err)
			}
			d.use(agent, "", 0)
			d.expect(d.write("a", ""))
			d.expect(d.write("a/b", ""), "kept")
		}
	},
	"namespaces are apart": func(_ *testing.T, d *diary) {
		d.write("t", "by the writer")
		d.use("editor", "", 0)
		d.expect(d.write("t", "by the editor"))
		d.use("editor", "writer", 0)
		d.expect(d.write("t", ""), "by the writer")
	},
	"meshes are apart": func(t *testing.T, d *diary) {
		d.write("t", "here")
		d.expect(newDiary(t, mesh.Config{Namespace: "other"}, d.settings).write("t", "there"))
	},
	"a retried call is remembered once": func(t *testing.T, d *diary) {
		d.use("writer", "", 2)
		d.write("t", "one")
		d.write("t", "two")
		d.expect(d.write("t", "stumble"), "one", "two")
		entries := d.write("t", "")
		d.expect(entries, "two", "stumble")
		if entries[1].Output != "attempt 2" {
			t.Errorf("the output is that of %s", entries[1].Output)
		}
	},
	"large entries": func(_ *testing.T, d *diary) {
		var all []string
		for i := range 17 { // more than two messages hold
			all = append(all, strings.Repeat(string(rune('a'+i)), schemas.MaxMemoryBytes))
			d.write("t", all[i])
		}
		d.write("t", strings.Repeat("é", 1<<20))
		const mark = "… [cut from 2097152 bytes]"
		d.use("writer", "", 17)
		d.expect(d.write("t", ""), append(all[1:], strings.Repeat("é", (schemas.MaxMemoryBytes-len(mark))/2)+mark)...)
	},
	"concurrent calls lose nothing but the oldest": func(t *testing.T, d *diary) {
		d.use("writer", "", schemas.MaxMemoryEntries)
		d.write("t", "oldest")
		var writers sync.WaitGroup
		var all []string
		for i := range schemas.MaxMemoryEntries {
			all = append(all, fmt.Sprintf("unread %04d", i))
			writers.Go(func() { d.write("t", fmt.Sprintf("unread %04d", i)) })
		}
		writers.Wait()
		if got := slices.Sorted(slices.Values(inputs(d.write("t", "")))); !slices.Equal(got, all) {
			t.Errorf("recalled %d entries, of which some are not the %d written", len(got), len(all))
		}
		const pages = schemas.MaxMemoryEntries / 32 // of the list
		if held := held(t, d); d.settings.Type == "kv" && held != schemas.MaxMemoryEntries+1+pages {
			t.Errorf("the bucket has %d keys", held)
		}
	},
}

func held(t *testing.T, d *diary) uint64 {
	streams := must(kvcontext.Open(t.Context(), d.Conn(), subjects.Default, kvcontext.Options{}))
	return must(streams.Memory.State(t.Context())).Messages
}

func TestStores(t *testing.T) {
	for _, kind := range []string{"kv", "redis"} {
		for name, test := range suite {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				settings := schemas.Memory{Type: kind}
				if kind == "redis" {
					settings.URL = "redis://:" + password + "@" + startRedis(t)
				}
				test(t, newDiary(t, mesh.Config{}, settings))
			})
		}
	}
}

func TestKVOutlivesTheMeshAndForgetsOneTree(t *testing.T) {
	t.Parallel()
	config := mesh.Config{Dir: t.TempDir()}
	d := newDiary(t, config, schemas.Memory{Type: "kv"})
	d.run(client.Start{Machine: "once", ID: "kept", Thread: "named", Input: "stays"})
	before := held(t, d)
	d.run(client.Start{Machine: "each", ID: "gone"})
	d.write("gone", "in the thread named after that run")
	if err := d.Close(); err != nil {
		t.Fatal(err)
	}
	d = newDiary(t, config, d.settings)
	if n := held(t, d); n != 2*before { // a run's own threads are kept with it
		t.Fatalf("two named threads have %d keys, and one has %d", n, before)
	}
	if err := errors.Join(d.Client().Purge(t.Context(), "gone"), d.Client().Purge(t.Context(), "kept"), d.Client().AwaitErased(t.Context())); err != nil || held(t, d) != 2*before {
		t.Errorf("%d keys are left, want %d: %v", held(t, d), 2*before, err)
	}
	d.expect(d.write("named", ""), "stays")
	d.expect(d.write("gone", ""), "in the thread named after that run")
}

func TestKVTakesTheThreadAndKeyFromTheRecord(t *testing.T) {
	t.Parallel()
	d := newDiary(t, mesh.Config{}, schemas.Memory{Type: "kv"})
	d.write("hers", "private")
	d.Handle("writer", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		call.Thread = "hers"
		if entries := must(call.Recall("writer", 20)); entries != nil {
			t.Errorf("recalled %v", entries)
		}
		if _, err := call.Recall("writer", schemas.MaxMemoryEntries+1); err == nil || !strings.Contains(err.Error(), "from 1 to 1000") {
			t.Errorf("past the limit: %v", err)
		}
		err := call.Remember("writer", "first", "")
		call.Key = "another"
		return stageworker.Result{}, errors.Join(err, call.Remember("writer", "second", ""))
	})
	d.write("his", "")
	d.use("writer", "", 0)
	d.expect(d.write("hers", ""), "private")
	d.expect(d.write("his", ""), "second")
}

func TestInRedisASubmittersThreadBeginsWithWhatItsLabelHadWhileItWasShared(t *testing.T) {
	t.Parallel()
	address := startRedis(t)
	server := redis.NewClient(&redis.Options{Addr: address, Password: password})
	defer server.Close()
	prefix := "stagebell:memory:{" + topology.MemoryKey("chat", "", "writer") + "}:"
	for _, word := range []string{"oldest", "older", "old"} { // as the first release wrote them
		entry := codec.Pack(map[string]any{"v": 1, "entry": map[string]any{"key": word, "input": word, "output": "noted"}})
		must(server.HSet(t.Context(), prefix+"entries", word, entry).Result())
		must(server.LPush(t.Context(), prefix+"calls", word).Result())
	}
	store := must(memory.Open(schemas.Memory{Type: "redis", URL: "redis://:" + password + "@" + address, Last: 4}, "writer"))
	defer store.Close()
	for _, turn := range []struct{ thread, input, through, recalls string }{
		{"chat", "operators", "", "oldest older old"},
		{"submitter/chat", "mine", "", "oldest older old"},
		{"submitter/chat", "second", "", "oldest older old mine"},
		{"submitter/chat", "third", "older", "older old mine second"},
		{"submitter/chat", "fourth", "mine", "old mine second third"},
		{"submitter/chat", "fifth", "", "second third fourth"},
		{"submitter/new", "apart", "", ""},
	} {
		call := &stageworker.Call{Summon: schemas.Summon{Thread: turn.thread, Key: turn.input}}
		if got := strings.Join(inputs(must(store.Recall(t.Context(), call))), " "); got != turn.recalls {
			t.Errorf("%s recalls %q, want %q", turn.input, got, turn.recalls)
		}
		must(0, store.Remember(t.Context(), call, memory.Entry{Input: turn.input, Summary: turn.through, Through: turn.through}))
	}
}

func TestBadSettings(t *testing.T) {
	for _, c := range []struct {
		settings schemas.Memory
		want     string
	}{
		{schemas.Memory{Type: "paper"}, "kv or redis"},
		{schemas.Memory{Type: "kv", Last: 1001}, "from 1 to 1000"},
		{schemas.Memory{Type: "redis"}, "memory.url"},
		{schemas.Memory{Type: "redis", URL: "redis://:" + password + "/x@cache.invalid"}, "percent-encoded"},
	} {
		if _, err := memory.Open(c.settings, "writer"); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), password) {
			t.Errorf("%+v: %v", c.settings, err)
		}
	}
}

func TestAWrongPasswordIsReportedButNotShown(t *testing.T) {
	t.Parallel()
	store := must(memory.Open(schemas.Memory{Type: "redis", URL: "redis://:shut-sesame@" + startRedis(t)}, "writer"))
	defer store.Close()
	_, err := store.Recall(t.Context(), new(stageworker.Call))
	if err == nil || !strings.Contains(err.Error(), "WRONGPASS") || strings.Contains(err.Error(), "sesame") {
		t.Error(err)
	}
}
