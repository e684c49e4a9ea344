package coordinator_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go/jetstream"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func (r *rig) count() (runs int) {
	r.t.Helper()
	for _, err := range r.List(r.ctx, client.Filter{}) {
		r.check(err)
		runs++
	}
	return runs
}

const family = `
fsm:
  name: family
  initialState: each
  states:
    each: { forEach: "[input, input + 'b']", call: line, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ size(output) }}" }
`

// holders names the streams, and the files of the index, that have some text.
func (r *rig) holders(text string) (names []string) {
	r.t.Helper()
	for info := range r.js.ListStreams(r.ctx).Info() {
		stream := must(r.js.Stream(r.ctx, info.Config.Name))(r.t)
		for seq := info.State.FirstSeq; seq <= info.State.LastSeq && info.State.Msgs > 0; seq++ {
			m, err := stream.GetMsg(r.ctx, seq)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				continue
			}
			r.check(err)
			data := m.Data
			if info.Config.Name == topology.ArchiveStream(ns) {
				for _, e := range must(archive.Decode(m.Data))(r.t) {
					data = append(data, e.Data...)
				}
			}
			refusal := new(schemas.Refusal)
			if info.Config.Name == topology.RefusedStream(ns) {
				r.check(json.Unmarshal(m.Data, refusal)) // its body is in Base64
				data = append(data, refusal.Body...)
			}
			if bytes.Contains(data, []byte(text)) {
				names = append(names, info.Config.Name)
			}
		}
	}
	for _, path := range must(filepath.Glob(filepath.Join(cmp.Or(r.index, "none"), "*")))(r.t) {
		if bytes.Contains(must(os.ReadFile(path))(r.t), []byte(text)) {
			names = append(names, "index")
		}
		if filepath.Ext(path) == ".db" && !strings.Contains(filepath.Base(path), ".receipts.") && slices.ContainsFunc(r.inputPacks(path), func(pack string) bool { return r.packHas(pack, text) }) {
			names = append(names, "inputs")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// inputPacks returns the starts of inputs as an index keeps them. They are packed, so a search of its bytes would miss them.
func (r *rig) inputPacks(path string) (packs []string) {
	conn := must(sqlite.OpenConn("file:"+url.PathEscape(path)+"?vfs=unix-excl", sqlite.OpenReadWrite, sqlite.OpenURI))(r.t)
	defer conn.Close()
	r.check(sqlitex.Execute(conn, "select packed from inputs", &sqlitex.ExecOptions{
		ResultFunc: func(row *sqlite.Stmt) error { packs = append(packs, row.ColumnText(0)); return nil },
	}))
	return packs
}

func (r *rig) packHas(pack, text string) bool {
	return bytes.Contains(must(zstd.DecodeTo(nil, []byte(pack)))(r.t), []byte(strings.ToLower(text)))
}

// packedInput is the pack in which an index keeps some input.
func (r *rig) packedInput(text string) (packed string) {
	for _, path := range must(filepath.Glob(filepath.Join(r.index, "*.db")))(r.t) {
		for _, pack := range r.inputPacks(path) {
			if r.packHas(pack, text) {
				packed = pack
			}
		}
	}
	return packed
}

func TestPurgeErasesAWholeTreeAndNothingElse(t *testing.T) {
	r := newRig(t)
	r.index = t.TempDir()
	r.lead(family + pipeline + "---" + gate)
	r.standBy("")
	r.serve("first", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, _ := call.Input()
		if err := call.Checkpoint([]byte(input)); err != nil {
			return stageworker.Result{}, err
		}
		return stageworker.Result{Output: input}, call.Remember("notes", input[:10], "out")
	})
	r.serve("second", suffix(""))
	start := func(id string, size int) {
		t.Helper()
		must(r.Run(r.ctx, client.Start{Machine: "family", ID: id, Input: strings.Repeat(id+"-text", size/9)}))(t)
		r.wantOutput(id, fmt.Sprint(size/9*18+3))
	}
	start("kept", 300_000)
	r.start("gate", "live")
	refused := r.events(schemas.EventRefused)
	for _, size := range []int{100, 5000, 300_000, 300_000} { // the id is free again, and its values are stored again
		start("gone", size)
		r.publish(ns.Answer("gone", "late"), "gone-text")
		receive(r, refused)
		child := r.history("gone", schemas.EventDelegate)[0].ChildRun
		r.wantRefusal(r.Purge(r.ctx, child), "purge its root, gone")
		if r.count() != 7 {
			t.Fatalf("%d runs are listed, want 7", r.count())
		}
		packed := r.packedInput("gone-text")
		if !slices.Contains(r.holders(packed), "index") {
			t.Fatalf("the index's form of the input is in %v", r.holders(packed))
		}
		r.check(r.Purge(r.ctx, "gone"))
		_, err := r.Show(r.ctx, child)
		r.wantRefusal(err, "no run")
		r.check(r.AwaitErased(r.ctx))
		if holders := append(r.holders("gone-text"), r.holders(packed)...); holders != nil {
			t.Errorf("of %d bytes, some are still in %v", size, holders)
		}
	}
	r.wantRefusal(r.Purge(r.ctx, "gone"), "no run")
	r.wantRefusal(r.Purge(r.ctx, "live"), "cancel it first")
	r.wantOutput("kept", "599997")
	if r.count() != 4 {
		t.Errorf("%d runs are listed, want 4", r.count())
	}
}

func TestABackupAfterAPurgeHasNoneOfItsText(t *testing.T) {
	r := newRig(t)
	r.index = t.TempDir()
	r.lead(`
fsm:
  name: letter
  initialState: write
  context: { to: { type: string, input: true, index: true }, scan: { type: blob, input: true } }
  states:
    write: { call: first, onExit: [{ emit: { type: drafted, data: "{{ output }}" } }], transitions: [{ toState: lost }] }
    lost: { terminal: true, fail: "nobody knows {{ context.to }}" }
`)
	r.standBy("")
	r.serve("first", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, _ := call.Input()
		return stageworker.Result{Output: input}, call.Remember("notes", input, input)
	})
	refused := r.events(schemas.EventRefused)
	for _, id := range []string{"kept", "gone"} {
		text := id + "-text"
		scan := map[string]io.Reader{"scan": strings.NewReader(strings.Repeat(text, 100_000))}
		must(r.Run(r.ctx, client.Start{Machine: "letter", ID: id, Input: text, Thread: text, Text: map[string]string{"to": text}, Files: scan}))(t)
		r.publish(ns.Input("letter", id), "another "+text)
		receive(r, refused)
	}
	r.count()
	stored, cancel := context.WithTimeout(r.ctx, 30*time.Second)
	defer cancel()
	for _, holder := range []string{topology.ArchiveStream(ns), topology.MemoryStream(ns), topology.OutboxStream(ns), topology.RefusedStream(ns), topology.ValueStream(ns), "index"} {
		for !slices.Contains(r.holders("gone-text"), holder) {
			if task.Pause(stored) != nil {
				t.Fatalf("the text never came to %s", holder)
			}
		}
	}
	r.check(errors.Join(r.Purge(r.ctx, "gone"), r.PurgeThread(r.ctx, "gone-text"), r.AwaitErased(r.ctx)))
	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))
	restored := openRig(t)
	restored.lead("")
	r.check(coordinator.Restore(r.ctx, restored.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())))
	for what, mesh := range map[string]*rig{"mesh": r, "backup": restored} {
		if gone, kept := mesh.holders("gone-text"), mesh.holders("kept-text"); gone != nil || !slices.Contains(kept, topology.MemoryStream(ns)) {
			t.Errorf("the %s has the purged run's text in %v, and the other's in %v", what, gone, kept)
		}
	}
}

func TestUploadsThatNoRunTookAreSweptAfterAnHour(t *testing.T) {
	r := newRig(t)
	leader := r.lead(`fsm: { name: file, initialState: done, context: { scan: { type: blob, input: true } }, states: { done: { terminal: true } } }`)
	start := func(id, text string, more map[string]string) error {
		scan := map[string]io.Reader{"scan": strings.NewReader(strings.Repeat(text, 100_000))}
		_, err := r.Start(r.ctx, client.Start{Machine: "file", ID: id, Files: scan, Text: more})
		return err
	}
	parts := func() uint64 { return must(r.js.Stream(r.ctx, topology.ValueStream(ns)))(t).CachedInfo().State.Msgs }
	r.check(start("r", "taken-text", nil))
	taken := parts()
	r.check(start("r", "taken-text", nil))
	r.wantRefusal(start("r", "other-text", nil), "exists already")
	r.wantRefusal(start("s", "unfit-text", map[string]string{"colour": "red"}), "colour")
	uploaded := parts()
	r.check(leader.Advance(r.ctx, 59*time.Minute))
	if uploaded < taken+3 || parts() != uploaded {
		t.Errorf("a run has %d parts, four starts have %d, and within the hour %d are left", taken, uploaded, parts())
	}
	r.check(leader.Advance(r.ctx, time.Hour))
	if holders := slices.Concat(r.holders("other-text"), r.holders("unfit-text")); parts() != taken || holders != nil {
		t.Errorf("%d parts are left, want %d, and refused text is in %v", parts(), taken, holders)
	}
	blob, _ := schemas.BlobOf(must(r.Show(r.ctx, "r"))(t).Context["scan"])
	if got := must(io.ReadAll(r.OpenBlob(r.ctx, "r", blob)))(t); string(got) != strings.Repeat("taken-text", 100_000) {
		t.Errorf("the run's own blob has %d bytes", len(got))
	}
}

func TestRetentionPurgesThroughAChangeOfLeaderAndLeavesTheOutbox(t *testing.T) {
	r := newRig(t)
	leader := r.lead(family + "  policy: { retention: 1s }" + pipeline)
	r.serve("first", suffix(""))
	r.serve("second", suffix(""))
	if run := must(r.Run(r.ctx, client.Start{Machine: "family", Input: "private"}))(t); run.Status != schemas.StatusCompleted {
		t.Fatalf("the run is %s", run.Status)
	}
	leader.Close()
	r.lead("")
	for r.count() > 0 {
		r.check(task.Pause(r.ctx))
	}
	r.check(r.AwaitErased(r.ctx))
	if holders := r.holders("private"); !slices.Equal(holders, []string{topology.OutboxStream(ns)}) {
		t.Errorf("the text is in %v", holders)
	}
}

func TestABackupUnderLoadRestoresEveryRunAcknowledgedBeforeIt(t *testing.T) {
	r := newRig(t)
	r.lead(family + pipeline + "---" + gate + broom)
	r.serve("first", suffix("1"))
	r.serve("second", suffix("2"))
	r.start("gate", "parked")
	r.publish(ns.Answer("parked", "notes"), strings.Repeat("n", 3000))

	var acknowledged atomic.Int32
	var load sync.WaitGroup
	loading, stop := context.WithCancel(r.ctx)
	defer stop()
	going := make(chan struct{})
	load.Go(func() {
		for i := 0; loading.Err() == nil; i++ {
			if _, err := r.js.Publish(loading, ns.Input("family", fmt.Sprint("r", i)), []byte("a")); err != nil {
				return
			}
			if acknowledged.Add(1) == 200 {
				close(going)
			}
			if i%10 == 0 { // so that the inbox does not outrun the mesh
				_, _ = r.Wait(loading, fmt.Sprint("r", max(i-10, 0)))
			}
		}
	})
	receive(r, going)
	r.trim()
	runs := int(acknowledged.Load())
	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))
	stop()
	load.Wait()
	r.wantRefusal(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())), "empty mesh")

	t.Run("restored", func(t *testing.T) {
		r := newRig(t)
		r.lead(strings.Replace(gate, "{{ visits.ask }}", "another revision", 1))
		r.wantRefusal(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes()[:backup.Len()-5])), "cut short")
		r.wantRefusal(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, strings.NewReader("notes")), "not a Stagebell backup")
		r.check(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())))
		r.serve("first", suffix("1"))
		r.serve("second", suffix("2"))
		for i := range runs {
			r.wantOutput(fmt.Sprint("r", i), "9")
		}
		r.publish(ns.Answer("parked", "verdict"), "go")
		r.wantOutput("parked", `1 ["`+strings.Repeat("n", 3000)+`"]`)
		if events := r.history("parked", schemas.EventWritten); len(events) != 2 {
			t.Errorf("the history has %+v", events)
		}
	})
}

func TestCarriedValuesAreRestoredAfterOtherDefinitions(t *testing.T) {
	r := newRig(t)
	r.lead(gate + broom)
	var notes []string
	answer := func(letter string) {
		notes = append(notes, strings.Repeat(letter, 3000))
		r.check(r.Answer(r.ctx, client.Answer{Run: "parked", Context: map[string]any{"notes": notes[len(notes)-1]}}))
	}
	r.start("gate", "parked")
	answer("a")
	r.trim() // which gives that one a key
	answer("b")
	r.count() // which archives that one
	answer("c")
	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))

	other := openRig(t)
	leader := other.lead(strings.Replace(gate, "{{ visits.ask }}", "another revision", 1))
	r.check(coordinator.Restore(r.ctx, other.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())))
	other.trim()
	leader.Close()
	other.lead("")
	other.publish(ns.Answer("parked", "verdict"), "go")
	other.wantOutput("parked", "1 "+schemas.JSON(notes))
	r.check(errors.Join(other.Purge(r.ctx, "parked"), other.AwaitErased(r.ctx)))
	for _, note := range notes {
		if holders := other.holders(note); holders != nil {
			t.Errorf("a purged value is in %v", holders)
		}
	}
}
