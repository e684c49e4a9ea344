package sim

import (
	"flag"
	"maps"
	"runtime"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
)

const quickShops = 150

var shops = flag.Uint64("shops", quickShops, "play this many schedules of triggers")

func TestTriggers(t *testing.T) {
	t.Setenv(shopSecretEnv, shopSecret)
	first, count := *from, *shops
	if *replay >= 0 {
		first, count = uint64(*replay), 1
	}
	reached, failures := tally{}, 0
	for seed := first; seed < first+count && failures < *enough; seed++ {
		runtime.GC()
		var course *trace
		var broken *violation
		synctest.Test(t, func(t *testing.T) {
			cryptotest.SetGlobalRandom(t, seed)
			course, broken = playShop(seed, reached, t.TempDir)
		})
		if broken != nil {
			failures++
			t.Errorf("\n%s\nseed %d: %v", course.text(""), seed, broken)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%9d %s", reached[name], name)
	}
	for _, name := range shopReaches {
		if first == 0 && count >= quickShops && !t.Failed() && reached[name] == 0 {
			t.Errorf("no schedule reached %q", name)
		}
	}
}
