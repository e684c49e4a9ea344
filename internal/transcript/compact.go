package transcript

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// A model is sent, in this order: the summary of the thread, its remembered turns, the task with the summary of the
// work on it, and the newest rounds of that work.

// Past is what a conversation begins with of its thread.
type Past struct {
	Summary string `json:"summary,omitempty"`
	// Older counts the turns before Turns, which are not copied, and Hash is theirs.
	Older int    `json:"older,omitempty"`
	Hash  string `json:"hash,omitempty"`
	Turns []Turn `json:"turns,omitempty"`
}

// Turn is one remembered call. It begins with its input, and ends with its output.
type Turn struct {
	Key      string          `json:"key,omitempty"`
	Messages []model.Message `json:"messages"`
}

// Compaction makes a conversation smaller. No call may be open.
type Compaction struct {
	// Turns is how many of the oldest remembered turns give way to the summary Past. Through is the key of the last.
	Turns   int    `json:"turns,omitempty"`
	Past    string `json:"past,omitempty"`
	Through string `json:"through,omitempty"`
	// Rounds is how many of the oldest rounds give way to the summary Work.
	Rounds int    `json:"rounds,omitempty"`
	Work   string `json:"work,omitempty"`
	// Clip is the most that is sent of each summary, and Cut of each result of the last round, in bytes.
	Clip int `json:"clip,omitempty"`
	Cut  int `json:"cut,omitempty"`
}

// String says what was done, and quotes nothing.
func (c Compaction) String() string {
	var done []string
	if c.Turns > 0 {
		done = append(done, fmt.Sprintf("a summary replaced %d of the remembered turns", c.Turns))
	}
	if c.Rounds > 0 {
		done = append(done, fmt.Sprintf("a summary replaced %d of the rounds of work", c.Rounds))
	}
	if c.Clip > 0 {
		done = append(done, fmt.Sprintf("summaries were cut to %d bytes", c.Clip))
	}
	if c.Cut > 0 {
		done = append(done, fmt.Sprintf("the newest results were cut to %d bytes", c.Cut))
	}
	return strings.Join(done, "; ")
}

// kept is what a conversation has besides its own messages.
type kept struct {
	// Past has a turn without messages for each older one, until [Transcript.Fill].
	Past Past
	// Recalled is Past as it began.
	Recalled Past
	// Through is set once this conversation has made Past.Summary.
	Through string
	// Work is the summary of the rounds that have given way.
	Work string

	pastShown string
	retold    bool // Work quotes the rounds
	// stepAt is the place in Messages of the newest task after the first, or 0. Step keeps one whose round has given way.
	stepAt int
	step   model.Message
	uncut  []model.Result // the newest
}

func (t *Transcript) recall(p *Past) {
	t.Past, t.Recalled, t.pastShown = *p, *p, p.Summary
	t.Past.Turns = append(make([]Turn, p.Older, p.Older+len(p.Turns)), p.Turns...)
}

// Fill gives the older turns their messages, as far as they have not given way. Those that are lacking are left out.
func (t *Transcript) Fill(older []Turn) {
	n := min(t.Past.Older, len(older))
	copy(t.Past.Turns[t.Past.Older-n:], older[len(older)-n:])
}

// Rounds divides the work: each is a reply, and what was said to it. A call is never parted from its result.
func (t *Transcript) Rounds() (rounds [][]model.Message) {
	end := len(t.Messages)
	for i := end - 1; i > 0; i-- {
		if t.Messages[i].Role == model.Assistant && t.Messages[i-1].Role != model.Assistant {
			rounds, end = append(rounds, t.Messages[i:end]), i
		}
	}
	slices.Reverse(rounds)
	return rounds
}

// opening is how many messages come before the first round.
func (t *Transcript) opening() int {
	if i := slices.IndexFunc(t.Messages, func(m model.Message) bool { return m.Role == model.Assistant }); i >= 0 {
		return i
	}
	return len(t.Messages)
}

// Tasks returns the messages that always stay whole.
func (t *Transcript) Tasks() []model.Message {
	tasks := slices.Clone(t.Messages[:t.opening()])
	if t.step.Text != "" {
		tasks = append(tasks, t.step)
	}
	return tasks
}

// Paused reports whether the last reply is to be gone on with, which takes its reasoning.
func (t *Transcript) Paused() bool { return t.paused }

// Clips reports whether a [Compaction.Clip] of so many bytes would shorten a summary.
func (t *Transcript) Clips(bytes int) bool {
	past, work := t.clipped(bytes)
	return len(past)+len(work) < len(t.pastShown)+len(t.Work)
}

// clipped keeps some of the work in any case, or the model would do it again.
func (t *Transcript) clipped(bytes int) (past, work string) {
	const leastPast, leastWork = 64, 256
	if bytes >= leastPast {
		past = Abridge(t.pastShown, bytes)
	}
	return past, Abridge(t.Work, max(bytes, leastWork))
}

// Results returns those of the last round: as they came, and as they are sent.
func (t *Transcript) Results() (whole, sent []model.Result) {
	if t.uncut == nil {
		return nil, nil
	}
	return t.uncut, t.newestResults().Results
}

func (t *Transcript) newestResults() *model.Message {
	i := len(t.Messages) - 1
	for t.Messages[i].Results == nil {
		i--
	}
	return &t.Messages[i]
}

func (t *Transcript) compact(c *Compaction) {
	if n := min(c.Turns, len(t.Past.Turns)); n > 0 {
		t.Past.Turns, t.Past.Older = t.Past.Turns[n:], max(t.Past.Older-n, 0)
		t.Past.Summary, t.pastShown, t.Through = c.Past, c.Past, c.Through
	}
	if c.Rounds > 0 {
		t.dropRounds(c.Rounds)
		t.Work, t.retold = c.Work, false
	}
	if c.Clip > 0 {
		t.pastShown, t.Work = t.clipped(c.Clip)
	}
	if c.Turns > 0 || c.Rounds > 0 || c.Clip > 0 {
		t.unsign()
	}
	if c.Cut > 0 && t.uncut != nil {
		t.newestResults().Results = CutResults(t.uncut, c.Cut)
	}
}

func (t *Transcript) dropRounds(n int) {
	rounds, from := t.Rounds(), t.opening()
	to := from
	for _, round := range rounds[:min(n, len(rounds))] {
		to += len(round)
	}
	if t.stepAt >= to {
		t.step, t.stepAt = model.Message{}, t.stepAt-(to-from)
	} else if t.stepAt >= from {
		t.step, t.stepAt = t.Messages[t.stepAt], 0
	}
	if n >= len(rounds) {
		t.paused, t.uncut = false, nil
	}
	t.Messages = slices.Concat(t.Messages[:from], t.Messages[to:])
}

// unsign follows a change to what came before. Providers sign reasoning for all of that, and refuse it after anything else.
func (t *Transcript) unsign() {
	for i := range t.Messages {
		if m := &t.Messages[i]; m.Role == model.Assistant {
			m.Raw, m.Foreign = nil, true
		}
	}
}

// Sent is the conversation as a model is sent it.
func (t *Transcript) Sent() (sent []model.Message) {
	if t.pastShown != "" {
		sent = append(sent, model.Message{Role: model.User, Text: "A summary of our earlier conversation:\n\n" + t.pastShown},
			model.Message{Role: model.Assistant, Text: "Noted."})
	}
	for _, turn := range t.Past.Turns {
		for _, m := range turn.Messages {
			m.Foreign = m.Role == model.Assistant
			if len(t.Tools) > 0 || m.Calls == nil && m.Results == nil { // gateways refuse calls where no tool is offered
				sent = append(sent, m)
			}
		}
	}
	opening := t.opening()
	if opening == 0 {
		return sent
	}
	sent = append(sent, t.Messages[:opening]...)
	// All is said in one message, since some chat templates refuse two of the user's in a row.
	task := &sent[len(sent)-1]
	if t.retold {
		task.Text += "\n\nGo on from the end of this conversation of yours. Its tool calls have been made, so do not repeat them.\n\n" + t.Work
	} else if t.Work != "" {
		task.Text += "\n\nYou have begun on this. Go on from this summary of your work, and do not repeat its tool calls:\n\n" + t.Work
	}
	if t.step.Text != "" {
		task.Text, task.Files = task.Text+"\n\n"+t.step.Text, slices.Concat(task.Files, t.step.Files)
	}
	return append(sent, t.Messages[opening:]...)
}

// Retell gives messages as plain texts, for a model that cannot be sent them as they were.
func Retell(messages []model.Message) (pieces []string) {
	for i, m := range messages {
		for j, r := range m.Results {
			call := messages[i-1].Calls[j]
			verb := map[bool]string{false: "returned", true: "failed"}[r.Failed]
			pieces = append(pieces, fmt.Sprintf("[tool] %s %s %s:\n%s%s", call.Name, call.Arguments, verb, r.Text, Named(r.Files)))
		}
		if m.Text != "" {
			pieces = append(pieces, fmt.Sprintf("[%s]\n%s%s", m.Role, m.Text, Named(m.Files)))
		}
	}
	return pieces
}

// Named gives a line for each file, to stand in for it.
func Named(files []model.File) (text string) {
	for _, f := range files {
		text += fmt.Sprintf("\n(the file %s)", cmp.Or(f.Name, f.MediaType))
	}
	return text
}

// CutResults returns results with at most so many bytes of each one's text. One that is cut says so.
func CutResults(results []model.Result, bytes int) []model.Result {
	results = slices.Clone(results)
	for i, r := range results {
		if cut := fmt.Sprintf("%s\n[cut to fit the window: the whole result has %d bytes]", codec.Cut(r.Text, bytes), len(r.Text)); len(cut) < len(r.Text) {
			results[i].Text = cut
		}
	}
	return results
}

// Abridge leaves out the middle of a text that is longer than bytes.
func Abridge(text string, bytes int) string {
	const gap = " […] "
	if len(text) <= bytes {
		return text
	}
	room := max(bytes-len(gap), 0)
	head, tail := room*2/3, len(text)-room/3
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + gap + text[tail:]
}

// Share returns the greatest length to which texts of these lengths can be cut, so that together they fit in room.
func Share(lengths []int, room int) int {
	lengths = slices.Sorted(slices.Values(lengths))
	for i, length := range lengths {
		if share := room / (len(lengths) - i); length > share {
			return max(share, 0)
		}
		room -= length
	}
	return slices.Max(append(lengths, 0))
}
