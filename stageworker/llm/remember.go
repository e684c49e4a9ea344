package llm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/guard"
	"github.com/stagebell/stagebell/stageworker/llm/internal/memory"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// copiedTurns is how many remembered turns a checkpoint holds. With all of them, a thread would store the square of its length.
const copiedTurns = 20

// recall returns the thread's summary, and the turns since. An agent with other guardrails may have written them, and
// failing on one would end the thread for good, so what is denied is left out.
func (s *session) recall(ctx context.Context) (summary string, turns []transcript.Turn, _ error) {
	if s.memory == nil {
		return "", nil, nil
	}
	entries, err := s.memory.Recall(ctx, s.call)
	if err != nil {
		return "", nil, fmt.Errorf("reading the memory: %w", err)
	}
	for _, entry := range entries {
		if entry.Summary != "" {
			summary, _ = s.input.Filter("", entry.Summary)
		}
		input, deniedInput := s.input.Filter("", entry.Input)
		output, deniedOutput := s.input.Filter("", entry.Output)
		if entry.OnlySummary() || deniedInput != nil || deniedOutput != nil {
			continue
		}
		turns = append(turns, transcript.Turn{Key: entry.Key, Messages: slices.Concat(
			[]model.Message{{Role: model.User, Text: orEmpty(input), Files: s.recallFiles(entry.Files)}},
			s.recallTools(entry.Tools), []model.Message{{Role: model.Assistant, Text: orEmpty(output)}},
		)})
	}
	return summary, turns, nil
}

func (s *session) recallTools(stored string) (messages []model.Message) {
	var rounds []toolRound
	if !s.entry.Memory.Tools || json.Unmarshal([]byte(stored), &rounds) != nil { // a worker of another kind may have written it
		return nil
	}
	for _, r := range rounds {
		if r, allowed := r.filtered(s.input, s.input); allowed && len(r.Calls) > 0 && len(r.Calls) == len(r.Results) {
			messages = append(messages, model.Message{Role: model.Assistant, Text: r.Text, Calls: r.Calls}, model.Message{Role: model.User, Results: r.Results})
		}
	}
	return messages
}

// past divides what is recalled into what a checkpoint holds, and the older turns.
func (s *session) past(ctx context.Context) (_ *transcript.Past, older []transcript.Turn, _ error) {
	summary, turns, err := s.recall(ctx)
	if err != nil || summary == "" && turns == nil {
		return nil, nil, err
	}
	n := max(len(turns)-copiedTurns, 0)
	past := &transcript.Past{Summary: summary, Older: n, Turns: turns[n:]}
	if n > 0 {
		past.Hash = digest(turns[:n])
	}
	return past, turns[:n], nil
}

// recallOlder reads the turns again that the checkpoints only count.
func (s *session) recallOlder(ctx context.Context) error {
	if s.t.Past.Older == 0 {
		return nil
	}
	_, turns, err := s.recall(ctx)
	if err != nil {
		return err
	}
	first := s.t.Recalled
	end := max(slices.IndexFunc(turns, func(turn transcript.Turn) bool { return turn.Key == first.Turns[0].Key }), 0)
	older := turns[max(end-first.Older, 0):end]
	s.t.Fill(older)
	if digest(older) != first.Hash {
		s.t.Add(transcript.Event{Unsign: true})
	}
	return nil
}

func (s *session) remember(ctx context.Context, output string) error {
	if s.memory == nil {
		return nil
	}
	entry := memory.Entry{Input: s.brief.input, Output: output, Files: s.filesToRemember()}
	if s.entry.Memory.Tools {
		entry.Tools = s.toolsToRemember()
	}
	return s.keep(ctx, entry)
}

// keep leaves the call's entry, with the summary of the thread if this conversation has made one.
func (s *session) keep(ctx context.Context, entry memory.Entry) error {
	entry.Key = s.call.Key
	if s.t.Through != "" {
		entry.Summary, entry.Through = s.t.Past.Summary, s.t.Through
	}
	if s.memory == nil || entry == (memory.Entry{Key: entry.Key}) {
		return nil
	}
	if err := s.memory.Remember(ctx, s.call, entry); err != nil {
		return fmt.Errorf("writing the memory: %w", err)
	}
	return nil
}

// toolsToRemember gives the rounds that have calls. To fit an entry, the longest results are cut, and then the oldest rounds go.
func (s *session) toolsToRemember() string {
	var rounds []toolRound
	longest := 0
	for _, round := range s.t.Rounds() {
		i := slices.IndexFunc(round, func(m model.Message) bool { return m.Results != nil })
		if i < 1 {
			continue
		}
		if r, allowed := (toolRound{round[i-1].Text, round[i-1].Calls, round[i].Results}).filtered(s.output, nil); allowed {
			rounds = append(rounds, r)
			for _, result := range r.Results {
				longest = max(longest, len(result.Text))
			}
		}
	}
	if rounds == nil {
		return ""
	}
	rounds[0].Text = paragraphs(s.t.Work, rounds[0].Text)
	for each := longest; len(rounds) > 0; {
		cut := slices.Clone(rounds)
		for i := range cut {
			cut[i].Results = transcript.CutResults(cut[i].Results, each)
		}
		if text := schemas.JSON(cut); len(text) <= schemas.MaxMemoryBytes {
			return text
		}
		if each > leastSummary {
			each = min(each, schemas.MaxMemoryBytes) * 3 / 4
		} else {
			rounds = rounds[(len(rounds)+3)/4:]
		}
	}
	return ""
}

// toolRound is a reply that calls tools, with their results, as it is remembered.
type toolRound struct {
	Text    string         `json:"text,omitempty"`
	Calls   []model.Call   `json:"calls"`
	Results []model.Result `json:"results"`
}

// filtered applies rules to the model's words, and to the results. Files are only named, since they go with their run.
func (r toolRound) filtered(words, results guard.Rules) (_ toolRound, allowed bool) {
	var denied error
	if r.Text, denied = words.Filter("", r.Text); denied != nil {
		return r, false
	}
	r.Calls, r.Results = slices.Clone(r.Calls), slices.Clone(r.Results)
	for i := 0; i < len(r.Calls) && len(words) > 0; i++ {
		arguments, err := codec.ParseJSON([]byte(r.Calls[i].Arguments))
		if err != nil { // the call has failed for that
			arguments = map[string]any{}
		}
		if arguments, denied = words.Apply("", arguments, nil); denied != nil {
			return r, false
		}
		r.Calls[i].Arguments = schemas.JSON(arguments)
	}
	for i := range r.Results {
		result := &r.Results[i]
		if result.Text, denied = results.Filter("", result.Text+transcript.Named(result.Files)); denied != nil {
			return r, false
		}
		result.Files = nil
	}
	return r, true
}
