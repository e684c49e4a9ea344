package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"
)

var (
	schedules = flag.Uint64("schedules", quick, "play this many schedules")
	from      = flag.Uint64("from", 0, "the first seed")
	replay    = flag.Int64("seed", -1, "play only this schedule, and show its trace")
	enough    = flag.Int("failures", 1, "stop after this many schedules have failed")
)

// quick schedules take a minute or so.
const quick = 500

func TestMain(m *testing.M) {
	// On one processor goroutines take their turns in a fixed order, and wake each other at little cost.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1) // a collection would change that order, so there is one between schedules
	debug.SetMemoryLimit(1 << 30)
	os.Clearenv() // a worker looks for secrets in all of it at each failure
	// A panic in a coordinator or a worker ends the process. With this, its stack has the seed.
	_ = os.Setenv("GODEBUG", "tracebacklabels=1")
	m.Run()
}

// outcome is that of one schedule.
type outcome struct {
	seed    uint64
	program *program
	trace   *trace
	broken  *violation
}

func playSeed(t *testing.T, p *program, seed uint64, reached tally) outcome {
	o := outcome{seed: seed, program: p}
	runtime.GC()
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("seed", strconv.FormatUint(seed, 10))))
	synctest.Test(t, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed)
		o.trace, o.broken = play(p, seed, reached, t.TempDir)
	})
	return o
}

func programOf(t *testing.T, seed uint64) *program {
	p, err := generate(seed / perProgram)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// text gives the definitions and the trace: if a run has broken a promise, only of its tree.
func (o outcome) text(whole bool) string {
	about := o.trace.about
	if whole || o.broken == nil {
		about = ""
	}
	text, trace := "\n"+o.program.catalogs[0].text, o.trace.text(about)
	if strings.Contains(trace, "on the second definitions") {
		text += "\n# The second definitions:\n" + o.program.catalogs[1].text
	}
	return text + "\n" + trace
}

func TestSchedules(t *testing.T) {
	if *replay >= 0 {
		o := playSeed(t, programOf(t, uint64(*replay)), uint64(*replay), tally{})
		t.Log(o.text(o.broken == nil))
		if o.broken != nil {
			t.Fatal(o.broken)
		}
		return
	}
	began, played, reached := time.Now(), 0, tally{}
	var failed []outcome
	var p *program
	for seed := *from; seed < *from+*schedules && len(failed) < *enough; seed++ {
		if p == nil || seed%perProgram == 0 {
			p = programOf(t, seed)
		}
		played++
		if o := playSeed(t, p, seed, reached); o.broken != nil {
			failed = append(failed, o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%9d %s", reached[name], name)
	}
	t.Logf("%d schedules with %d commits in %s", played, reached["commits"], time.Since(began).Round(time.Millisecond))
	if len(failed) > 0 {
		t.Fatal(report(failed, played))
	}
	if *from == 0 && *schedules >= quick {
		for _, f := range features() {
			for _, name := range f.reaches {
				if reached[name] == 0 {
					t.Errorf("no schedule reached %q", name)
				}
			}
		}
	}
}

// report gives the trace of the first failure of each kind.
func report(failed []outcome, played int) (text string) {
	var list string
	shown := map[string]bool{}
	for _, o := range failed {
		line := fmt.Sprintf("seed %d: %v\n", o.seed, o.broken)
		if !shown[o.broken.check] {
			shown[o.broken.check] = true
			text += o.text(false) + line
		}
		list += line
	}
	return fmt.Sprintf("%s\n%d of %d schedules failed. Replay one with: go test ./integration/sim -v -seed %d\n%s", text, len(failed), played, failed[0].seed, list)
}

// About four in five do. The package's comment says why not all.
func TestSeedsTakeTheSameCourseTwice(t *testing.T) {
	if *replay >= 0 || *from > 0 {
		t.Skip("it is part of the quick set")
	}
	const seeds = 20
	same := 0
	for seed := uint64(0); seed < seeds*perProgram; seed += perProgram {
		p := programOf(t, seed)
		course := func() []string { // lines of one instant may come in any order
			return slices.Sorted(strings.Lines(playSeed(t, p, seed, tally{}).trace.text("")))
		}
		if slices.Equal(course(), course()) {
			same++
		}
	}
	t.Logf("%d of %d", same, seeds)
	if same < seeds/3 {
		t.Errorf("only %d of %d seeds took the same course twice", same, seeds)
	}
}
