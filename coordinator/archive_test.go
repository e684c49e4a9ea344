package coordinator_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const broom = "---\nfsm: { name: broom, initialState: done, states: { done: { terminal: true } } }\n"

// trim has all that the bucket holds now moved to the archive, by purging a run that comes after it.
func (r *rig) trim() {
	r.t.Helper()
	run := must(r.Run(r.ctx, client.Start{Machine: "broom"}))(r.t)
	r.check(r.Purge(r.ctx, run.ID))
	r.check(r.AwaitErased(r.ctx))
}

func (r *rig) inBucket(key string) bool {
	r.t.Helper()
	_, err := must(r.js.Stream(r.ctx, topology.RunStream(ns)))(r.t).GetLastMsgForSubject(r.ctx, topology.Record(ns, key))
	return err == nil
}

// picture is all that can be read of the mesh's runs.
func (r *rig) picture() string {
	r.t.Helper()
	var b strings.Builder
	for line, err := range r.List(r.ctx, client.Filter{}) {
		r.check(err)
		fmt.Fprintln(&b, schemas.JSON(line), schemas.JSON(must(r.Show(r.ctx, line.ID))(r.t)))
		fmt.Fprintln(&b, schemas.JSON(must(r.Recent(r.ctx, schemas.RecentRequest{Run: line.ID, Limit: 2}))(r.t)))
		for e, err := range r.History(r.ctx, line.ID) {
			r.check(err)
			fmt.Fprintln(&b, schemas.JSON(e))
		}
	}
	return b.String()
}

func (r *rig) wantPicture(when, want string) {
	r.t.Helper()
	if got := r.picture(); got != want {
		r.t.Fatalf("%s, the runs differ: %s", when, gocmp.Diff(want, got))
	}
}

func TestRunsReadTheSameWhereverTheyAre(t *testing.T) {
	r := newRig(t)
	leader := r.lead(family + pipeline + "---" + gate + broom)
	r.serve("first", suffix("1"))
	r.serve("second", suffix("2"))
	long := strings.Repeat("n", 3000)
	r.start("gate", "parked")
	for i := range 12 { // so that the history of one run is in many segments
		r.publish(ns.Answer("parked", "notes"), long)
		must(r.Run(r.ctx, client.Start{Machine: "family", ID: fmt.Sprint("r", i), Input: long[:i*250]}))(t)
		r.count()
	}
	want := r.picture()
	r.trim()
	if r.inBucket("r1") || r.inBucket("r11.>") || !r.inBucket("parked") || !r.inBucket("parked.>") {
		t.Error("the bucket must have the live run and its values, and no others")
	}
	r.wantPicture("in the archive", want)
	r.trim()
	leader.Close()
	r.lead("")
	r.wantPicture("with a new index", want)

	must(r.Start(r.ctx, client.Start{Machine: "family", ID: "r1", Input: long[:250]}))(t)
	_, err := r.Start(r.ctx, client.Start{Machine: "family", ID: "r1", Input: "another"})
	r.wantRefusal(err, "exists already")
	r.wantPicture("after a repeated start", want)
	r.publish(ns.Answer("parked", "verdict"), "go")
	r.wantOutput("parked", "1 "+schemas.JSON(slices.Repeat([]string{long}, 12)))
	must(r.Fork(r.ctx, client.Fork{Run: "r11", At: "each", ID: "fork"}))(t)
	r.check(r.Purge(r.ctx, "r11"))
	r.trim()
	r.wantOutput("fork", "5507")
}

func TestARunThatIsRetriedFromTheArchiveHasItsValuesJournalAndMemory(t *testing.T) {
	r := newRig(t)
	r.lead(family + pipeline + broom)
	var broken atomic.Bool
	broken.Store(true)
	r.serve("first", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, err := call.Input()
		return stageworker.Result{Output: input}, errors.Join(err, call.Remember("notes", "asked", "said"))
	})
	r.serve("second", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if broken.Load() {
			return stageworker.Result{}, errors.Join(call.Checkpoint([]byte("half")), errors.New("broken"))
		}
		input, errInput := call.Input()
		saved, errSaved := call.Checkpoints()
		recalled, errRecall := call.Recall("notes", 5)
		return stageworker.Result{Output: fmt.Sprintf("%d %s %d", len(input), saved, len(recalled))}, errors.Join(errInput, errSaved, errRecall)
	})
	must(r.Run(r.ctx, client.Start{Machine: "line", ID: "r", Input: strings.Repeat("x", 5000)}))(t)
	r.trim()
	broken.Store(false)
	r.check(r.Retry(r.ctx, client.Retry{Run: "r"}))
	r.wantOutput("r", "5000 [half] 1")
}

func TestAnIndexThatWasAwayKnowsOfNoRunThatHasBeenErasedSince(t *testing.T) {
	r := newRig(t)
	away := t.TempDir()
	r.index = away
	leader := r.lead(gate + broom)
	for _, id := range []string{"kept", "gone", "again"} {
		must(r.Run(r.ctx, client.Start{Machine: "broom", ID: id, Input: id + "-text"}))(t)
	}
	r.trim()
	leader.Close()

	r.index = ""
	leader = r.lead("")
	r.check(errors.Join(r.Purge(r.ctx, "gone"), r.Purge(r.ctx, "again"), r.AwaitErased(r.ctx)))
	must(r.Run(r.ctx, client.Start{Machine: "broom", ID: "again", Input: "new"}))(t)
	r.trim()
	want := r.picture()
	leader.Close()

	r.index = away
	r.lead("")
	r.wantPicture("with the old index", want)
	r.check(r.AwaitErased(r.ctx))
	if holders := slices.Concat(r.holders("gone-text"), r.holders("again-text")); holders != nil || r.count() != 2 {
		t.Errorf("%d runs are listed, and the text of purged ones is in %v", r.count(), holders)
	}
}

func TestLiveRunsGoOnFromTheArchiveIfTheBucketIsLost(t *testing.T) {
	r := newRig(t)
	leader := r.lead(gate + broom)
	r.start("gate", "parked")
	note := strings.Repeat("n", 3000)
	r.check(r.Answer(r.ctx, client.Answer{Run: "parked", Context: map[string]any{"notes": note}}))
	r.start("broom", "ended")
	want := r.picture()
	leader.Close()
	r.check(r.js.DeleteStream(r.ctx, topology.RunStream(ns)))
	r.lead("")
	r.wantPicture("with a new bucket", want)
	r.publish(ns.Answer("parked", "verdict"), "go")
	r.wantOutput("parked", `1 ["`+note+`"]`)
}

func TestAPurgeErasesTheUploadOfARepeatedStart(t *testing.T) {
	r := newRig(t)
	r.lead(gate + broom)
	for range 2 {
		must(r.Run(r.ctx, client.Start{Machine: "broom", ID: "twice", Input: strings.Repeat("private ", 200_000)}))(t)
	}
	r.check(errors.Join(r.Purge(r.ctx, "twice"), r.AwaitErased(r.ctx)))
	if holders := r.holders("private"); holders != nil {
		t.Errorf("its text is in %v", holders)
	}
}

func TestAPurgeHidesAnUploadAtOnce(t *testing.T) {
	r := newRig(t)
	r.lead(gate + broom)
	must(r.Run(r.ctx, client.Start{Machine: "broom", ID: "r", Input: strings.Repeat("private ", 200_000)}))(t)
	input := must(r.Peek(r.ctx, "r"))(t).Stored["input"]
	must(r.Load(r.ctx, "r", input))(t)
	r.check(r.Purge(r.ctx, "r"))
	if _, err := r.Load(r.ctx, "r", input); err == nil {
		t.Error("its input can still be read")
	}
}

func TestValuesThatRevisionsCarryOutliveTheirLeaderAndTheBucketsFront(t *testing.T) {
	r := newRig(t)
	leader := r.lead(gate + broom)
	notes := []string{strings.Repeat("a", 3000), strings.Repeat("b", 3000), strings.Repeat("c", 3000)}
	r.start("gate", "parked")
	for _, note := range notes {
		r.check(r.Answer(r.ctx, client.Answer{Run: "parked", Context: map[string]any{"notes": note}}))
	}
	r.check(r.Answer(r.ctx, client.Answer{Run: "parked", Context: map[string]any{"notes": "d"}}))
	if r.inBucket("parked.>") {
		t.Error("a value has taken a write of its own")
	}
	want := schemas.JSON(must(r.Show(r.ctx, "parked"))(t))
	for _, trimmed := range []bool{false, true} {
		leader.Close()
		leader = r.lead("")
		if got := schemas.JSON(must(r.Show(r.ctx, "parked"))(t)); got != want || r.inBucket("parked.>") != trimmed {
			t.Errorf("trimmed: %v, values with keys: %v, and the run differs: %s", trimmed, !trimmed, gocmp.Diff(want, got))
		}
		r.trim()
	}
	r.publish(ns.Answer("parked", "verdict"), "go")
	r.wantOutput("parked", "1 "+schemas.JSON(append(notes, "d")))
}

func TestRunsAreFoundInEachSegmentOfALot(t *testing.T) {
	r := newRig(t)
	leader := r.lead(gate + broom)
	notes := map[string][]string{}
	for round := range 4 { // some megabytes that do not compress, with each run all through them
		for i := range 20 {
			id, noise := fmt.Sprint("r", i), make([]byte, 40_000)
			if round == 0 {
				r.start("gate", id)
			}
			rand.Read(noise)
			notes[id] = append(notes[id], base64.StdEncoding.EncodeToString(noise))
			r.check(r.Answer(r.ctx, client.Answer{Run: id, Context: map[string]any{"notes": notes[id][round]}}))
		}
	}
	want := r.picture()
	r.trim()
	r.wantPicture("in the archive", want)
	leader.Close()
	r.lead("")
	r.wantPicture("with a new index", want)
	r.publish(ns.Answer("r7", "verdict"), "go")
	r.wantOutput("r7", "1 "+schemas.JSON(notes["r7"]))
}
