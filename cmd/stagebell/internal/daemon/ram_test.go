package daemon

import (
	"slices"
	"testing"
)

func TestMemoryIsReturnedOnceAfterEachBurst(t *testing.T) {
	quiet := func(seconds int) []uint64 { return slices.Repeat([]uint64{1}, seconds) }
	for name, c := range map[string]struct {
		megabytes []uint64 // in each second
		live      uint64
		want      []int
	}{
		"a light load":                   {quiet(300), 20, nil},
		"a heavy load":                   {slices.Repeat([]uint64{300}, 30), 20, nil},
		"two bursts":                     {slices.Concat([]uint64{300}, quiet(20), []uint64{50}, quiet(20)), 20, []int{5, 26}},
		"short pauses":                   {slices.Repeat(append(quiet(4), 300), 5), 20, nil},
		"small bursts over a large heap": {slices.Repeat(append([]uint64{200}, quiet(9)...), 5), 500, []int{25}},
	} {
		var work activity
		var allocated uint64
		var got []int
		for second, more := range c.megabytes {
			if allocated += more << 20; work.hasEnded(allocated, c.live<<20) {
				got = append(got, second)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: in the seconds %v, want %v", name, got, c.want)
		}
	}
}
