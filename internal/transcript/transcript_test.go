package transcript_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

func TestACheckpointOfVersion1KnowsItsMemoryFromItsTask(t *testing.T) {
	const saved = `{"v":1,"events":[{"begin":{"binding":"95fc","tools":[{"name":"order","parameters":{"type":"object"}}]},"attempt":{"token":"h-1","brief":"2249"}},
		{"note":"A0?"},{"message":{"role":"assistant","text":"Lost."}},{"note":"A1?"},{"message":{"role":"assistant","text":"Sent."}},{"note":"A2?"},
		{"usage":{"requests":1}},{"message":{"role":"assistant","text":"Wait.","calls":[{"id":"c4","name":"order","arguments":"{}"}]}}]}`
	conversation := transcript.New()
	if err := conversation.Replay([][]byte{[]byte(saved)}); err != nil {
		t.Fatal(err)
	}
	var texts []string
	for _, m := range conversation.Sent() {
		texts = append(texts, m.Text)
	}
	if got := strings.Join(texts, " "); got != "A0? Lost. A1? Sent. A2? Wait." || len(conversation.Past.Turns) != 2 ||
		conversation.Tasks()[0].Text != "A2?" || len(conversation.Open()) != 1 || transcript.FirstToken([]byte(saved)) != "h-1" {
		t.Errorf("it sends %q, with the task %+v", got, conversation.Tasks())
	}
}

func TestCompactionsKeepCallsPairedAndTasksWholeAndAreReplayed(t *testing.T) {
	for seed := range uint64(300) {
		dice, live, task := rand.New(rand.NewPCG(seed, 0)), transcript.New(), "the task"
		text := func() string { return strings.Repeat("é", 1+dice.IntN(400)) }
		turn := transcript.Turn{Key: "k", Messages: []model.Message{{Role: model.User, Text: text()}, {Role: model.Assistant, Text: text()}}}
		live.Add(transcript.Event{Begin: &transcript.Begin{Tools: []model.Tool{{Name: "t"}}}, Past: &transcript.Past{Turns: slices.Repeat([]transcript.Turn{turn}, 5)}, Note: task})
		for i := range 20 {
			calls := []model.Call{{ID: "a"}, {ID: "b"}}[:dice.IntN(3)]
			live.Add(transcript.Event{Message: &model.Message{Role: model.Assistant, Text: text(), Calls: calls}})
			if len(calls) == 0 || dice.IntN(4) == 0 {
				task = "step " + string(rune('A'+i))
				live.Add(transcript.Event{Note: task, Task: true})
			}
			for _, index := range dice.Perm(len(calls)) {
				live.Add(transcript.Event{Outcome: &transcript.Outcome{Index: index, Text: text()}})
			}
			live.Add([]transcript.Event{
				{}, {}, {Compaction: &transcript.Compaction{Turns: 2, Past: text()}}, {Compaction: &transcript.Compaction{Rounds: 1 + dice.IntN(4), Work: text()}},
				{Compaction: &transcript.Compaction{Clip: dice.IntN(300), Cut: dice.IntN(300)}},
				{Begin: &transcript.Begin{Tools: live.Tools, Again: true, Retold: text()}},
			}[dice.IntN(6)])
			var open []model.Call
			sent := live.Sent()
			for _, m := range sent {
				if !slices.EqualFunc(open, m.Results, func(c model.Call, r model.Result) bool { return c.ID == r.ID && utf8.ValidString(r.Text) }) || !utf8.ValidString(m.Text) {
					t.Fatalf("seed %d: %s", seed, schemas.JSON(sent))
				}
				open = m.Calls
			}
			if all := schemas.JSON(sent); open != nil || sent[0].Role != model.User || !strings.Contains(all, "the task") || !strings.Contains(all, task) {
				t.Fatalf("seed %d, with %q: %s", seed, task, all)
			}
		}
		replayed := transcript.New()
		err := live.Save(func(data []byte) error { return replayed.Replay([][]byte{data}) })
		if err != nil || schemas.JSON(replayed.Sent()) != schemas.JSON(live.Sent()) {
			t.Fatalf("seed %d: the replay differs: %v", seed, err)
		}
	}
}

func TestShare(t *testing.T) {
	for _, c := range []struct {
		lengths    []int
		room, want int
	}{{nil, 9, 0}, {[]int{3, 4}, 9, 4}, {[]int{90, 1, 50}, 21, 10}, {[]int{5}, -3, 0}} {
		if got := transcript.Share(c.lengths, c.room); got != c.want {
			t.Errorf("%v in %d: got %d, want %d", c.lengths, c.room, got, c.want)
		}
	}
}
