package election

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/subjects"
)

func TestOneThatIsBehindWaitsOnlyForOneThatIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := inmemory.New(inmemory.Config{})
		defer network.Close()
		tasks := task.NewGroup(t.Context(), zerolog.Nop())
		behind, other := New(tasks, network.Connect("behind"), subjects.Default, nil), New(tasks, network.Connect("other"), subjects.Default, nil)
		var since time.Time
		want := func(when string, givesWay bool) {
			t.Helper()
			if err := other.conn.FlushTimeout(time.Second); err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			if got := behind.givesWay(&since); got != givesWay || time.Since(began) >= rollTime {
				t.Errorf("%s, giving way is %t after %v", when, got, time.Since(began))
			}
		}
		want("alone", false)
		other.showCaughtUp(true)
		want("beside one that has caught up", true)
		if other.givesWay(new(time.Time)) {
			t.Error("one that has caught up gives way")
		}
		other.showCaughtUp(false)
		want("once that has fallen behind", false)
		other.showCaughtUp(true)
		time.Sleep(giveWayFor + time.Millisecond)
		want("once that has left the seat free for long", false)
	})
}
