package httpapi

import (
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

func TestAReplyAddsUpOnlyTheEndOfAHistoryUnlessThatHasChanged(t *testing.T) {
	const pageLength = 10
	ts := newTallies()
	var history []schemas.Event
	want := func(mostPages int) {
		t.Helper()
		pages := 0
		stages, err := ts.stages("r", func(cursor string) (*schemas.Page[schemas.Event], error) {
			pages++
			from, _ := strconv.Atoi(cursor)
			page := &schemas.Page[schemas.Event]{Items: history[min(from, len(history)):min(from+pageLength, len(history))]}
			if from+pageLength < len(history) {
				page.Next = strconv.Itoa(from + pageLength)
			}
			return page, nil
		})
		tool := history[0].Trace.Tools[0]
		if n := len(history); err != nil || stages[0].Attempts != n || stages[0].Tools[tool] != n || pages > mostPages {
			t.Fatalf("%d events give %+v and %v, from %d pages", n, stages, err, pages)
		}
	}
	add := func(tool string, time schemas.Time) {
		history = append(history, schemas.Event{Type: schemas.EventWritten, Seq: len(history) + 1, Time: time, Call: "c", Trace: &schemas.Trace{Tools: []string{tool}}})
	}
	for range 100 {
		add("first", 1)
		want(2)
	}
	for life, length := range []int{100, 35, 3} {
		for history = nil; len(history) < length; {
			add(strconv.Itoa(life), schemas.Time(life+2))
		}
		want(length)
		want(1)
	}
}
