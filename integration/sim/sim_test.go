package sim

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	schedules = flag.Uint64("schedules", 0, "play this many schedules, in place of the quick set")
	from      = flag.Uint64("from", 0, "the first seed of -schedules")
	replay    = flag.Int64("seed", -1, "play only this schedule, and show its trace")
)

// The quick set takes a few schedules from each of many programs.
const quickPrograms, quickEach = 80, 50

func TestSchedules(t *testing.T) {
	if *replay >= 0 {
		trace, err := show(uint64(*replay))
		if t.Log(trace); err != nil {
			t.Fatal(err)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // little is live, so the default collects all the time
	first, end, each := uint64(0), uint64(quickPrograms*perProgram), uint64(quickEach)
	if *schedules > 0 {
		first, end, each = *from, *from+*schedules, perProgram
	}
	began := time.Now()
	all := playAll(first, end, each)
	if len(all.broken) > 0 {
		t.Fatal(all.report())
	}
	t.Logf("%d schedules with %d commits in %s", all.played, all.reached["commits"], time.Since(began).Round(time.Millisecond))
	for _, name := range slices.Sorted(maps.Keys(all.reached)) {
		t.Logf("%9d %s", all.reached[name], name)
	}
	for _, name := range coverage {
		if all.reached[name] == 0 && all.played >= quickPrograms*quickEach && (*schedules == 0 || all.played >= quickPrograms*perProgram) {
			t.Errorf("no schedule reached %q", name)
		}
	}
}

var coverage = []string{
	"message dropped", "message delayed", "message repeated", "summon dropped", "ack dropped", "no free worker", "queue lost", "inbox behind",
	"post lost with its leader", "leader crashed", "leader crashed before a commit", "leader crashed between commit and dispatch",
	"leader froze, and dispatched after its term", "worker crashed", "worker frozen", "worker drained", "clock set back", "clock set forward",
	"impostor", "write to any field",

	"letters folded", "summon resent", "inbox replayed", "timer held for the inbox", "claim held back for a live worker",
	"claim held back by a new leader", "foreign write refused", "former holder refused", "late write refused", "worker stopped by an ancestor",

	"decision", "requires", "call", "loop", "parallel", "forEach", "terminal", "child", "grandchild", "machine as an agent", "hook", "condition",
	"timed edge", "onError edge", "person's answer taken", "event taken", "call retried", "call cut off", "value read by reference",
	"several steps undone", "unknown outcome undone", "compensation failed", "completed", "failed", "cancelled", "run left waiting",

	"error failed", "error timeout", "error invalid_output", "error no_transition", "error loop_exhausted", "error exchange_limit",
	"error visit_limit", "error budget", "error worker_lost", "error expression",

	"retry", "child resumed", "child started anew", "repair with finished calls", "fork", "fork refused", "migration", "migration that remakes calls",
}

func TestSeedReplays(t *testing.T) {
	for seed := uint64(0); seed < 10*perProgram; seed += perProgram + 1 {
		first, _ := show(seed)
		if second, _ := show(seed); first != second {
			t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, first, second)
		}
	}
}

type results struct {
	played  int
	reached tally
	broken  map[uint64]error // by seed
}

// playAll plays, on all cores, the first few seeds of each program between first and end.
func playAll(first, end, each uint64) results {
	const enough = 200 // failures
	all := results{reached: tally{}, broken: map[uint64]error{}}
	var mu sync.Mutex
	var cores sync.WaitGroup
	var next, failures atomic.Uint64
	next.Store(first / perProgram)
	for range runtime.GOMAXPROCS(0) {
		cores.Go(func() {
			own := results{reached: tally{}, broken: map[uint64]error{}}
			for n := next.Add(1) - 1; n*perProgram < end && failures.Load() < enough; n = next.Add(1) - 1 {
				p, errProgram := generate(n)
				for seed := max(n*perProgram, first); seed < min(n*perProgram+each, end); seed++ {
					err := errProgram
					if own.played++; err == nil {
						err = play(p, seed, own.reached, nil)
					}
					if err != nil {
						own.broken[seed] = err
						failures.Add(1)
					}
				}
			}
			mu.Lock()
			defer mu.Unlock()
			all.played += own.played
			maps.Copy(all.broken, own.broken)
			for name, count := range own.reached {
				all.reached[name] += count
			}
		})
	}
	cores.Wait()
	return all
}

// report gives the first failure's trace, and a seed for each other kind of failure.
func (r results) report() string {
	seeds := slices.Sorted(maps.Keys(r.broken))
	trace, _ := show(seeds[0])
	text := fmt.Sprintf("%s\n%d of %d schedules failed. Replay one with: go test ./integration/sim -v -seed %d\n", trace, len(seeds), r.played, seeds[0])
	shown := map[string]bool{}
	for _, seed := range seeds {
		broken, _ := errors.AsType[violation](r.broken[seed])
		if !shown[broken.check] {
			shown[broken.check] = true
			text += fmt.Sprintf("seed %d: %v\n", seed, r.broken[seed])
		}
	}
	return text
}

// show plays one schedule, and returns its definitions and its trace.
func show(seed uint64) (string, error) {
	p, err := generate(seed / perProgram)
	if err != nil {
		return "", err
	}
	var trace strings.Builder
	err = play(p, seed, tally{}, &trace)
	text := "\n" + p[0].text
	if strings.Contains(trace.String(), "<- migrate") {
		text += "\n# After a migration:\n" + p[1].text
	}
	return text + "\n" + trace.String(), err
}
