package store

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func TestASubmittersThreadBeginsWithWhatItsLabelHadInFormat1(t *testing.T) {
	l := open(t)
	memory := func(thread string, time schemas.Time) Memory {
		call := &schemas.Summon{Thread: thread, Time: time}
		return l.store.WithEarlier(l.Thread(stored.Tree{}, call, "agent"), call, "agent")
	}
	const format1 = 0 // whose entries have no time
	for _, e := range []struct {
		thread string
		time   schemas.Time
		word   string
	}{{"chat", format1, "oldest"}, {"chat", format1, "old"}, {"chat", 1, "operators"}, {"submitter/chat", 2, "mine"}, {"submitter-b/chat", 3, "theirs"}, {"new", 4, "apart"}} {
		if err := memory(e.thread, e.time).Remember(t.Context(), protocol.MemoryEntry{Key: e.word, Input: e.word}); err != nil {
			t.Fatal(err)
		}
	}
	for thread, want := range map[string]string{
		"chat": "operators old oldest", "submitter/chat": "mine old oldest", "submitter-b/chat": "theirs old oldest", "submitter/new": "", "shop/chat": "",
	} {
		entries, _, err := Recall(t.Context(), memory(thread, 5), &protocol.MemoryRequest{Last: 10}, "")
		var words []string
		for _, e := range entries {
			words = append(words, e.Input)
		}
		if got := strings.Join(words, " "); got != want || err != nil {
			t.Errorf("%s recalls %q (%v), want %q", thread, got, err, want)
		}
	}
}
