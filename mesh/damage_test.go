package mesh_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/internal/damage"
	"github.com/stagebell/stagebell/mesh/internal/tally"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
)

const keeper = `
fsm:
  name: keep
  initialState: done
  states: { done: { terminal: true, output: "{{ input }}" } }
`

const (
	runs, values, catalog, inbox = "KV_stagebell_runs", "stagebell_VALUES", "stagebell_CATALOG", "stagebell_INBOX"
	tallyFile                    = "stagebell.tally"
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited a minute for " + what)
		}
	}
}

func keeping(t testing.TB, dir string) mesh.Config {
	set, findings := machine.Parse(machine.File{Name: "keep.yaml", Data: []byte(keeper)})
	check(t, findings.Err())
	return mesh.Config{Dir: dir, Sources: set.Sources}
}

func in(dir, stream string, names ...string) string {
	return filepath.Join(append([]string{dir, "jetstream", "$G", "streams", stream}, names...)...)
}

func blocks(t testing.TB, dir, stream string) []string {
	paths := must(filepath.Glob(in(dir, stream, "msgs", "*.blk")))(t)
	slices.SortFunc(paths, func(a, b string) int { return strings.Compare(fmt.Sprintf("%200s", a), fmt.Sprintf("%200s", b)) })
	return paths
}

func lastBlock(t testing.TB, dir, stream string) string {
	paths := blocks(t, dir, stream)
	return paths[len(paths)-1]
}

// offsets returns where each record of a block begins.
func offsets(data []byte) (all []int) {
	for at := 0; at < len(data); at += int(binary.LittleEndian.Uint32(data[at:]) &^ (1 << 31)) {
		all = append(all, at)
	}
	return all
}

func edit(t testing.TB, path string, change func([]byte) []byte) {
	check(t, os.WriteFile(path, change(must(os.ReadFile(path))(t)), 0o600))
}

func clone(t testing.TB, dir string) string {
	to := t.TempDir()
	check(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func contents(t testing.TB, dir string) map[string]string {
	all := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		all[path] = must(entry.Info())(t).Mode().String()
		if !entry.IsDir() {
			all[path] += string(must(os.ReadFile(path))(t))
		}
		return nil
	}))
	return all
}

func problems(t testing.TB, dir string) []damage.Problem {
	return must(damage.Check(t.Context(), dir, must(tally.Read(filepath.Join(dir, tallyFile)))(t)))(t).Problems
}

// asKilled copies the store of a mesh that is at rest but for its lease, as a kill would leave it.
func asKilled(t testing.TB, dir string) string {
	claims := must(os.ReadFile(filepath.Join(dir, tallyFile)))(t) // first, since the lease moves on
	to := clone(t, dir)
	check(t, os.WriteFile(filepath.Join(to, tallyFile), claims, 0o600))
	return to
}

// fill gives every synced stream messages, and two more streams several small blocks each, of which one is compressed.
func fill(t *testing.T, m *meshtest.Mesh, dir string) {
	js := must(jetstream.New(m.Conn()))(t)
	for i := range 6 {
		must(m.Client().Run(t.Context(), client.Start{Machine: "keep", ID: fmt.Sprint("run-", i), Input: strings.Repeat(fmt.Sprint(i), 500*i+70_000*(i/5))}))(t)
	}
	must(js.Publish(t.Context(), "stagebell.input.keep.by-subject", []byte("x")))(t)
	must(js.Publish(t.Context(), "stagebell.input.nowhere", []byte("x")))(t)
	must(must(js.KeyValue(t.Context(), "stagebell_memory"))(t).Create(t.Context(), "thread", []byte("remembered")))(t)
	for name, compression := range map[string]jetstream.StoreCompression{"PLAIN": jetstream.NoCompression, "PACKED": jetstream.S2Compression} {
		must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, MaxBytes: 120_000, Discard: jetstream.DiscardNew, Compression: compression}))(t)
		for i := range 100 {
			must(js.Publish(t.Context(), name, bytes.Repeat([]byte{byte(i), 'x'}, 500)))(t)
		}
	}
	await(t, "the store to be at rest", func() bool {
		claims := must(tally.Read(filepath.Join(dir, tallyFile)))(t)
		packed, _ := os.ReadFile(in(dir, "PACKED", "msgs", "3.blk"))
		_, purging := os.Stat(in(dir, inbox, "__msgs__"))
		return claims["PLAIN"].Last == 100 && claims["PACKED"].Last == 100 && claims["stagebell_OUTBOX"].Last == 7 &&
			claims[inbox].Last == 2 && claims[inbox].Floor == 2 && claims[inbox].Subjects == 0 && claims["KV_stagebell_memory"].Last == 1 &&
			bytes.HasPrefix(packed, []byte("cmp")) && purging != nil && must(must(js.Stream(t.Context(), inbox))(t).Info(t.Context()))(t).State.Msgs == 0
	})
}

// samples returns one store as a kill leaves it, after a clean stop, and as a release with no tally left it.
func samples(t *testing.T) map[string]string {
	dir := t.TempDir()
	m := meshtest.Start(t, keeping(t, dir))
	fill(t, m, dir)
	killed := asKilled(t, dir)
	check(t, m.Close())
	untallied := clone(t, dir)
	check(t, os.Remove(filepath.Join(untallied, tallyFile)))
	return map[string]string{"killed": killed, "stopped": dir, "untallied": untallied}
}

func TestEveryFlippedBitIsFound(t *testing.T) {
	t.Parallel()
	for name, dir := range samples(t) {
		if found := problems(t, dir); found != nil {
			t.Fatalf("the %s store is whole, and has %v", name, found)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for _, path := range must(filepath.Glob(in(dir, "*", "msgs", "*.blk")))(t) {
			data := must(os.ReadFile(path))(t)
			if strings.Contains(path, "SUMMONS") || len(data) == 0 {
				continue
			}
			var bits []int
			for range 10 {
				bits = append(bits, random.IntN(8*len(data)))
			}
			// The lengths in the last record of each of the mesh's own streams, which no checksum covers.
			if strings.Contains(path, "stagebell_") && !strings.Contains(path, "memory") && name == "killed" {
				last := offsets(data)[len(offsets(data))-1]
				headers := last + 22 + int(binary.LittleEndian.Uint16(data[last+20:]))
				for bit := range 32 {
					bits = append(bits, 8*last+bit, 8*(last+20)+bit%16, 8*headers+bit)
				}
			}
			for _, bit := range bits {
				data[bit/8] ^= 1 << (bit % 8)
				check(t, os.WriteFile(path, data, 0o600))
				if found := problems(t, dir); len(found) != 1 || found[0].Path != path {
					t.Errorf("%s: bit %d of byte %d of %d in %s gave %v", name, bit%8, bit/8, len(data), path, found)
				}
				data[bit/8] ^= 1 << (bit % 8)
			}
			check(t, os.WriteFile(path, data, 0o600))
		}
	}
}

// A harm damages a file or folder.
type harm func(t *testing.T, path string)

func flip(t *testing.T, path string) {
	edit(t, path, func(data []byte) []byte {
		data[len(data)/2] ^= 1
		return data
	})
}

func remove(t *testing.T, path string) { check(t, os.RemoveAll(path)) }

func empty(t *testing.T, path string) { check(t, os.Truncate(path, 0)) }

func cutInARecord(t *testing.T, path string) {
	edit(t, path, func(data []byte) []byte { return data[:len(data)-9] })
}

func cutBetweenRecords(t *testing.T, path string) {
	edit(t, path, func(data []byte) []byte { return data[:offsets(data)[len(offsets(data))-1]] })
}

func zeroASector(t *testing.T, path string) {
	edit(t, path, func(data []byte) []byte {
		clear(data[512:1024])
		return data
	})
}

func TestADamagedStoreIsRefusedUntouchedUntilItsLossIsAccepted(t *testing.T) {
	t.Parallel()
	all := samples(t)
	for _, c := range []struct {
		stream, file string
		harms        map[string]harm
	}{
		{runs, "msgs/1.blk", map[string]harm{"flipped": flip, "missing": remove, "empty": empty, "torn": cutInARecord, "short": cutBetweenRecords, "zeroed": zeroASector}},
		{values, "msgs/1.blk", map[string]harm{"flipped": flip, "missing": remove}},
		{catalog, "msgs/1.blk", map[string]harm{"empty": empty}},
		{inbox, "msgs/2.blk", map[string]harm{"empty": empty}},
		{"KV_stagebell_meta", "msgs/1.blk", map[string]harm{"flipped": flip}},
		{"KV_stagebell_memory", "msgs/1.blk", map[string]harm{"missing": remove}},
		{"stagebell_OUTBOX", "msgs/1.blk", map[string]harm{"short": cutBetweenRecords}},
		{"PLAIN", "msgs/1.blk", map[string]harm{"missing": remove}},
		{"PLAIN", "msgs/2.blk", map[string]harm{"missing": remove, "empty": empty, "torn": cutInARecord, "short": cutBetweenRecords}},
		{"PLAIN", "msgs/4.blk", map[string]harm{"missing": remove}},
		{"PACKED", "msgs/2.blk", map[string]harm{"flipped": flip, "torn": cutInARecord}},
		{runs, "meta.inf", map[string]harm{"flipped": flip, "missing": remove, "empty": empty}},
		{values, "meta.sum", map[string]harm{"flipped": flip, "missing": remove}},
		{"PLAIN", "meta.inf", map[string]harm{"missing": remove}},
		{runs, "", map[string]harm{"missing": remove}},
		{values, "", map[string]harm{"missing": remove}},
		{catalog, "", map[string]harm{"missing": remove}},
	} {
		for what, harm := range c.harms {
			for name, sample := range all {
				t.Run(fmt.Sprint(c.stream, " ", c.file, " ", what, " ", name), func(t *testing.T) {
					dir := clone(t, sample)
					path := in(dir, c.stream, c.file)
					if c.stream == inbox {
						path = lastBlock(t, dir, inbox)
					}
					harm(t, path)
					wantRefusedUntilAccepted(t, dir, path, name != "untallied")
				})
			}
		}
	}
}

func wantRefusedUntilAccepted(t *testing.T, dir, path string, accept bool) {
	before, config := contents(t, dir), keeping(t, dir)
	damaged, _ := os.ReadFile(path)
	m, err := mesh.Start(t.Context(), config)
	if err == nil {
		check(t, m.Close())
	}
	stream, _, _ := strings.Cut(strings.TrimPrefix(path, in(dir, "")+"/"), "/")
	if !errors.Is(err, mesh.ErrDamaged) || !strings.Contains(err.Error(), in(dir, stream)) || !strings.Contains(err.Error(), filepath.Base(path)) {
		t.Fatalf("got %v", err)
	}
	if !maps.Equal(before, contents(t, dir)) {
		t.Error("the store has changed")
	}
	if !accept {
		return
	}
	config.AcceptLoss = true
	accepted := meshtest.Start(t, config)
	// A start by subject is known by its place in the inbox.
	ack := must(must(jetstream.New(accepted.Conn()))(t).Publish(t.Context(), "stagebell.input.keep.later", []byte("whole")))(t)
	if run := must(accepted.Client().Wait(t.Context(), "later"))(t); *run.Output != "whole" || ack.Sequence != 3 {
		t.Errorf("message %d gave %s", ack.Sequence, schemas.JSON(run))
	}
	check(t, accepted.Close())
	copies := must(filepath.Glob(filepath.Join(dir, "damaged", "*", strings.TrimPrefix(path, dir))))(t)
	if damaged != nil && (len(copies) != 1 || !bytes.Equal(must(os.ReadFile(copies[0]))(t), damaged)) {
		t.Errorf("the copies are %v", copies)
	}
	if found := problems(t, dir); found != nil {
		t.Errorf("the next start would find %v", found)
	}
}

func TestAcceptingALossKeepsWhatIsLeft(t *testing.T) {
	t.Parallel()
	sample := samples(t)["stopped"]
	for name, c := range map[string]struct {
		path string
		harm harm
		want map[string]bool // whether a run can be shown
	}{
		"the settings of the records":          {in("", runs, "meta.inf"), flip, map[string]bool{"run-0": true, "run-5": true, "by-subject": true}},
		"the last record":                      {in("", runs, "msgs", "1.blk"), cutInARecord, map[string]bool{"run-5": true, "by-subject": false}},
		"the values, with the definitions too": {in("", values), remove, map[string]bool{"run-1": true, "run-5": false}},
	} {
		t.Run(name, func(t *testing.T) {
			config := keeping(t, clone(t, sample))
			c.harm(t, filepath.Join(config.Dir, c.path))
			config.AcceptLoss = true
			m := meshtest.Start(t, config)
			for id, want := range c.want {
				if _, err := m.Client().Show(t.Context(), id); (err == nil) != want {
					t.Errorf("showing %s gave %v", id, err)
				}
			}
		})
	}
	t.Run("the values, with no files to apply", func(t *testing.T) {
		dir := clone(t, sample)
		remove(t, in(dir, values))
		m := meshtest.Start(t, mesh.Config{Dir: dir, AcceptLoss: true})
		m.Apply(keeper)
		if run := m.Run("keep", "anew"); *run.Output != "anew" {
			t.Errorf("got %s", schemas.JSON(run))
		}
	})
}

// What a kill or a power cut leaves of a write that was never acknowledged is no damage.
func TestATornTailIsNoDamage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	m := meshtest.Start(t, keeping(t, dir))
	fill(t, m, dir)
	before := asKilled(t, dir)
	// These are written after the copy: one large record, and a batch.
	must(m.Client().Run(t.Context(), client.Start{Machine: "keep", Input: strings.Repeat("large", 300)}))(t)
	js := must(jetstream.New(m.Conn()))(t)
	for i := range 20 {
		msg := batched("stagebell.value.r.u1."+fmt.Sprint(i), i+1, i == 19)
		if i < 19 {
			check(t, m.Conn().PublishMsg(msg))
		} else {
			must(js.PublishMsg(t.Context(), msg))(t)
		}
	}
	after := asKilled(t, dir)
	for _, stream := range []string{runs, values} {
		old, all := must(os.ReadFile(lastBlock(t, before, stream)))(t), must(os.ReadFile(lastBlock(t, after, stream)))(t)
		sector := len(old)/512*512 + 512
		tails := map[string][]byte{
			"zeros":        append(slices.Clone(old), make([]byte, 4096)...),
			"noise":        append(slices.Clone(old), bytes.Repeat([]byte("\xde\xad\xbe\xef"), 100)...),
			"first sector": slices.Concat(old, make([]byte, sector-len(old)), all[sector:]),
			"later sector": slices.Concat(all[:sector+512], make([]byte, 512), all[sector+1024:]),
			"last sectors": slices.Concat(all[:sector+512], make([]byte, len(all)-sector-512)),
		}
		for _, n := range []int{1, 21, 22, 30, 700, len(all) - len(old) - 1} {
			tails[fmt.Sprint(n, " bytes")] = all[:len(old)+n]
		}
		for name, data := range tails {
			t.Run(stream+" "+name, func(t *testing.T) {
				torn := clone(t, before)
				check(t, os.WriteFile(lastBlock(t, torn, stream), data, 0o600))
				m := meshtest.Start(t, keeping(t, torn))
				must(m.Client().Show(t.Context(), "run-5"))(t)
				check(t, m.Close())
				if found := problems(t, torn); found != nil {
					t.Errorf("the next start would find %v", found)
				}
			})
		}
	}
}

func TestTheQueueAndTheServersIndexesMayBeLostOrDamaged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	m := meshtest.Start(t, mesh.Config{Dir: dir})
	m.Apply(pipeline)
	id := must(m.Client().Start(t.Context(), client.Start{Machine: "line", Input: "x"}))(t)
	check(t, m.Close())
	const queue = "stagebell_SUMMONS"
	for name, harm := range map[string]func(t *testing.T, dir string){
		"a flipped summon": func(t *testing.T, dir string) { flip(t, lastBlock(t, dir, queue)) },
		"no summons":       func(t *testing.T, dir string) { remove(t, lastBlock(t, dir, queue)) },
		"no settings":      func(t *testing.T, dir string) { remove(t, in(dir, queue, "meta.sum")) },
		"no queue":         func(t *testing.T, dir string) { remove(t, in(dir, queue)) },
		"a flipped index":  func(t *testing.T, dir string) { flip(t, in(dir, runs, "msgs", "index.db")) },
		"a flipped tally":  func(t *testing.T, dir string) { flip(t, filepath.Join(dir, tallyFile)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harmed := clone(t, dir)
			harm(t, harmed)
			m := meshtest.Start(t, mesh.Config{Dir: harmed})
			m.Handle("mark", mark("!"))
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if run := must(m.Client().Wait(ctx, id))(t); *run.Output != "x!!" {
				t.Errorf("got %s", schemas.JSON(run))
			}
		})
	}
}

func TestAMeshStopsWhenItsServerComesUponALoss(t *testing.T) {
	t.Parallel()
	sample := samples(t)["stopped"]
	for name, harm := range map[string]harm{"missing": remove, "torn": cutInARecord, "short": cutBetweenRecords} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := keeping(t, clone(t, sample))
			m := must(mesh.Start(t.Context(), config))(t)
			path := in(config.Dir, "PLAIN", "msgs", "2.blk")
			harm(t, path)
			stream := must(must(jetstream.New(m.Conn()))(t).Stream(t.Context(), "PLAIN"))(t)
			for _, seq := range []uint64{40, 62} {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				_, _ = stream.GetMsg(ctx, seq) // which has the server read the block
				cancel()
			}
			await(t, "the mesh to give up", m.Conn().IsClosed)
			if err := m.Close(); !errors.Is(err, mesh.ErrDamaged) || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// BenchmarkCheck reads a store of about 1 GB, half in small messages, and sets that against reading its files.
func BenchmarkCheck(b *testing.B) {
	dir := b.TempDir()
	m := meshtest.Start(b, mesh.Config{Dir: dir})
	for size, n := range map[int]int{1 << 10: 500_000, 512 << 10: 1000} {
		perBatch := min(1000, 4<<20/size)
		for i := range n {
			msg := batched(fmt.Sprint("stagebell.value.r.u", size, ".", i), i%perBatch+1, i%perBatch == perBatch-1)
			msg.Data = make([]byte, size)
			if i%perBatch < perBatch-1 {
				check(b, m.Conn().PublishMsg(msg))
			} else {
				must(m.Conn().RequestMsg(msg, time.Minute))(b)
			}
		}
	}
	check(b, m.Close())
	var checking, reading time.Duration
	var total int
	for b.Loop() {
		began := time.Now()
		if found := problems(b, dir); found != nil {
			b.Fatal(found)
		}
		checking += time.Since(began)
		began = time.Now()
		for _, path := range blocks(b, dir, values) {
			total += len(must(os.ReadFile(path))(b))
		}
		reading += time.Since(began)
	}
	b.ReportMetric(checking.Seconds()/float64(total)*1e9, "s/GB")
	b.ReportMetric(float64(checking)/float64(reading), "x-reading")
}

func batched(subject string, place int, last bool) *nats.Msg {
	msg := &nats.Msg{Subject: subject, Data: bytes.Repeat([]byte("batch"), 100), Header: nats.Header{}}
	msg.Header.Set("Nats-Batch-Id", "one")
	msg.Header.Set("Nats-Batch-Sequence", fmt.Sprint(place))
	if last {
		msg.Header.Set("Nats-Batch-Commit", "1")
	}
	return msg
}
