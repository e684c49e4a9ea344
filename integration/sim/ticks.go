package sim

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// The machine ticker, which only some programs have, starts every tickEvery.
	ticker     = "mt"
	tickEvery  = 4 * time.Second
	tickCron   = "*/4 * * * * *"
	tickInput  = "tick"
	tickLayout = ticker + "-20060102T150405Z"
)

// ticks holds that a schedule starts one run for a tick: never early, never beside the last, and without fail for the latest.
var ticks = feature{
	reaches: []string{"tick", "ticks passed over"},
	begin: func(m *mesh) {
		if m.program.catalogs[0].charts[ticker] == nil {
			return
		}
		s := &start{StartRequest: protocol.StartRequest{Machine: ticker, Input: tickInput}, sent: 1 << 30}
		m.ledger.starts[tickInput] = s
		var last *account
		// Any tick after free finds the last run ended.
		lastTick, free := m.clock(), m.clock()
		m.onEvent(func(r revision, e *schemas.Event) {
			switch {
			case r.start != s:
			case e.Type.Ending():
				free = max(free, m.clock())
			case e.Type == schemas.EventStarted:
				at, err := time.Parse(tickLayout[len(ticker):], strings.TrimPrefix(r.id, ticker))
				tick := schemas.TimeOf(at)
				must(err == nil && at.Equal(at.Truncate(tickEvery)), ticked, "%s is of no tick", r.id)
				must(tick <= min(e.Time, m.clock()) || r.clockWentBack, ticked, "%s begins before its tick", r.id)
				must(last == nil || tick > lastTick, ticked, "%s begins after a later tick's run", r.id)
				must(last == nil || last.ended, ticked, "%s begins while the last run is at work", r.id)
				m.reach("tick")
				if tick.Sub(lastTick) > tickEvery {
					m.reach("ticks passed over")
				}
				last, lastTick = r.account, tick
			}
		})
		// A tick that a leader has taken on is owed, however many come after it.
		var taken []string
		m.onNote(inmemory.Stored, topology.MetaStream(ns), func(n *inmemory.Note) {
			var progress struct{ Run string }
			if n.Subject == topology.Meta(ns, "schedule."+ticker) && json.Unmarshal(n.Data, &progress) == nil && progress.Run != "" {
				taken = append(taken, progress.Run)
			}
		})
		m.owes(func() {
			for _, run := range taken {
				must(m.ledger.accounts[run] != nil, ticked, "%s was taken on, and has not begun", run)
			}
			latest := schemas.TimeOf(m.clock().Std().Truncate(tickEvery))
			must(latest <= max(lastTick, free) || last != nil && !last.ended, ticked, "the tick at %s has no run", latest.Std().Format(time.TimeOnly))
		})
	},
}
