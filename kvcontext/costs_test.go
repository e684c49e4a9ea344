package kvcontext

import (
	"testing"
	"time"
)

func TestTheSlowerTheDiskTheSmallerABatch(t *testing.T) {
	const us, ms = time.Microsecond, time.Millisecond
	for name, c := range map[string]struct {
		singles, batches []time.Duration
		least            int
	}{
		"nothing timed":           {least: alwaysBatch},
		"fast disk":               {singles: []time.Duration{100 * us}, least: alwaysBatch},
		"fast disk, with a stall": {singles: []time.Duration{100 * us, time.Second}, least: alwaysBatch},
		"slow disk":               {singles: []time.Duration{2 * ms}, least: 5},
		"cheap batches":           {singles: []time.Duration{2 * ms}, batches: []time.Duration{5 * ms}, least: 3},
		"a first batch stalls":    {singles: []time.Duration{2 * ms}, batches: []time.Duration{time.Second}, least: 5},
	} {
		var timed costs
		for _, took := range c.singles {
			timed.single.note(took)
		}
		for _, took := range c.batches {
			timed.noteBatch(took)
		}
		if timed.worthBatch(c.least-1) || !timed.worthBatch(c.least) {
			t.Errorf("%s: batches do not begin at %d writes", name, c.least)
		}
	}
}
