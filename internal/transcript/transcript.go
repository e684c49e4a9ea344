// Package transcript is a model agent's conversation as a log of events. The conversation changes only
// by an event, so whoever replays the saved ones stands where their writer stood.
package transcript

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// version is that of checkpoints. Version 1 had no Past, and wrote remembered turns as notes and messages.
const version = 2

// Event is one change. Its parts are applied in the order in which they are declared.
type Event struct {
	Time       schemas.Time   `json:"time,omitempty"`
	Begin      *Begin         `json:"begin,omitempty"`
	Attempt    *Attempt       `json:"attempt,omitempty"`
	Past       *Past          `json:"past,omitempty"`
	Request    *Request       `json:"request,omitempty"`
	Usage      *schemas.Usage `json:"usage,omitempty"`
	Message    *model.Message `json:"message,omitempty"`
	Paused     bool           `json:"paused,omitempty"` // of Message
	Approval   *Approval      `json:"approval,omitempty"`
	Outcome    *Outcome       `json:"outcome,omitempty"`
	Compaction *Compaction    `json:"compaction,omitempty"`
	// Unsign drops the replies' reasoning, since what came before them has changed.
	Unsign bool `json:"unsign,omitempty"`
	// Note is said to the model, with Files, as soon as every call has its result.
	Note  string       `json:"note,omitempty"`
	Files []model.File `json:"files,omitempty"`
	// Task says that Note is what the model is to do now. The newest stays whole, as the first note does.
	Task   bool      `json:"task,omitempty"`
	Repair bool      `json:"repair,omitempty"` // Note asks for the answer in its proper form
	Blank  bool      `json:"blank,omitempty"`  // Note follows a blank answer
	Handed *Handover `json:"handed,omitempty"`
	// Rejected says what was wrong with the last answer.
	Rejected string `json:"rejected,omitempty"`
	// Failed is the error of the attempt.
	Failed string `json:"failed,omitempty"`
	// Ended says that the attempt gives its result now.
	Ended bool `json:"ended,omitempty"`
}

// Begin starts a conversation, in place of any before it.
type Begin struct {
	// Binding is a hash of all else that must not change within it. The system prompt is known only
	// so, since prompts do not cross the mesh.
	Binding string       `json:"binding"`
	Tools   []model.Tool `json:"tools,omitempty"`
	// Prompt is the [Hash] of the entry's system prompt, and Instructions are what follows that.
	Prompt       string `json:"prompt,omitempty"`
	Instructions string `json:"instructions,omitempty"`
	// Again keeps the past and the tasks of the conversation before, and has Retold in place of its rounds.
	Again  bool   `json:"again,omitempty"`
	Retold string `json:"retold,omitempty"`
}

// Hash is how a system prompt is known. An empty one has none.
func Hash(prompt string) string {
	if prompt == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(prompt)))
}

// Request is one try at getting a reply. It ends at its event's time.
type Request struct {
	Began    schemas.Time `json:"began"`
	Model    string       `json:"model,omitempty"`
	Fallback bool         `json:"fallback,omitempty"`
	Messages int          `json:"messages"`
	// Summary is what was sent, if that was not the conversation.
	Summary string `json:"summary,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Attempt marks where the work for one summon starts.
type Attempt struct {
	Token  string `json:"token"`
	Number int    `json:"number,omitempty"`
	Turn   int    `json:"turn,omitempty"`
	Brief  string `json:"brief"` // a hash of what the run has told the model
	// Resumed counts the call's suspensions. A summon that follows one goes on with the same attempt.
	Resumed int `json:"resumed,omitempty"`
	// Exchanges is the most requests that the state allows the attempt, or 0.
	Exchanges int `json:"exchanges,omitempty"`
	// Unstage drops what was staged. Recorded means that the history has the calls made so far.
	Unstage  bool `json:"unstage,omitempty"`
	Recorded bool `json:"recorded,omitempty"`
}

// Handover lists the calls of the last message that have gone to sub-agents.
type Handover struct {
	By    string `json:"by"` // the key of the supervisor's own call
	Calls []int  `json:"calls"`
}

// Approval lets one call of the last message run, with these arguments.
type Approval struct {
	Index     int    `json:"index"`
	Arguments string `json:"arguments"`
}

// Outcome answers one call of the last message.
type Outcome struct {
	Index  int          `json:"index"`
	Text   string       `json:"text"`
	Failed bool         `json:"failed,omitempty"`
	Tool   string       `json:"tool,omitempty"` // its own name, if it ran
	Use    string       `json:"use,omitempty"`  // the same for calls of one tool with equal arguments
	Files  []model.File `json:"files,omitempty"`
	// MS is how long the tool ran. Without it, that is the time since the reply.
	MS *int64 `json:"ms,omitempty"`
	// Arguments are what it ran with, if the model wrote others. Call is there if the reply is in another call's checkpoints.
	Arguments string      `json:"arguments,omitempty"`
	Call      *model.Call `json:"call,omitempty"`
	// Staged replaces the staged values of these names.
	Staged schemas.Fields `json:"staged,omitempty"`
}

// Transcript is what the events add up to. Only [Transcript.Add] and [Transcript.Replay] change it.
type Transcript struct {
	Begin
	Attempt
	kept
	// Messages begin with the task. [Transcript.Sent] has all that the model is sent.
	Messages []model.Message
	Usage    schemas.Usage // over all attempts
	// Requests and Repairs count since the last Attempt. Blanks counts since that, or since the last call of a tool.
	Requests int64
	Repairs  int
	Blanks   int
	Staged   schemas.Fields
	Uses     map[string]int // how often each Outcome.Use has occurred before the last message
	Handed   *Handover
	Replied  schemas.Time // when the last reply came
	Rejected string
	Ended    bool // if the last event says so

	called     []string   // before the last message
	outcomes   []*Outcome // for the last message's calls, while one is missing
	missing    int
	approved   map[int]string // the arguments of those calls, by index
	notes      []string
	files      []model.File // of the notes
	task       bool         // is among the notes
	pausedText string       // of the replies that the last one continues
	paused     bool
	unsaved    []Event
}

type batch struct {
	V      int     `json:"v"`
	Events []Event `json:"events"`
}

// New returns an empty transcript.
func New() *Transcript {
	return &Transcript{Staged: schemas.Fields{}, Uses: map[string]int{}, approved: map[int]string{}}
}

// Add applies an event, and keeps it for [Transcript.Save].
func (t *Transcript) Add(e Event) {
	e.Time = schemas.TimeOf(time.Now())
	t.unsaved = append(t.unsaved, e)
	t.apply(e)
}

// Save hands over the events since the last time, if there are any.
func (t *Transcript) Save(store func(data []byte) error) error {
	if len(t.unsaved) == 0 {
		return nil
	}
	data, err := json.Marshal(batch{version, t.unsaved})
	if err == nil {
		err = store(data)
	}
	if err == nil {
		t.unsaved = nil
	}
	return err
}

// Replay applies what [Transcript.Save] has stored.
func (t *Transcript) Replay(saved [][]byte) error {
	for _, data := range saved {
		events, err := decode(data)
		if err != nil {
			return err
		}
		for _, e := range events {
			t.apply(e)
		}
	}
	return nil
}

func decode(data []byte) ([]Event, error) {
	var b batch
	if err := json.Unmarshal(data, &b); b.V < 1 || b.V > version {
		return nil, fmt.Errorf("the saved transcript is in format %d, and this release reads formats 1 to %d: serve the agent with the release that began the call", b.V, version)
	} else if err != nil {
		return nil, fmt.Errorf("the saved transcript cannot be read: %w", err)
	}
	// In version 1, only a remembered output follows a note with no usage between them.
	for b.V == 1 && len(b.Events) > 2 && b.Events[0].Begin != nil && b.Events[1].Note != "" && b.Events[2].Message != nil {
		first := &b.Events[0]
		first.Past = cmp.Or(first.Past, new(Past))
		first.Past.Turns = append(first.Past.Turns, Turn{Messages: []model.Message{{Role: model.User, Text: b.Events[1].Note}, *b.Events[2].Message}})
		b.Events[2], b.Events = *first, b.Events[2:]
	}
	return b.Events, nil
}

func (t *Transcript) apply(e Event) {
	t.Ended = e.Ended
	if e.Begin != nil {
		t.begin(e.Begin)
	}
	if a := e.Attempt; a != nil {
		if a.Resumed > t.Resumed && a.Number == t.Number {
			t.Token, t.Brief, t.Resumed = a.Token, a.Brief, a.Resumed
		} else {
			t.Attempt, t.Requests, t.Repairs, t.Blanks, t.Rejected = *a, 0, 0, 0, ""
		}
		if a.Unstage {
			t.Staged = schemas.Fields{}
		}
		if a.Recorded {
			t.forgetCalled()
		}
	}
	if e.Past != nil {
		t.recall(e.Past)
	}
	if e.Usage != nil {
		t.Usage, t.Requests = t.Usage.Plus(*e.Usage), t.Requests+e.Usage.Requests
	}
	if e.Message != nil {
		t.append(*e.Message, e.Paused)
		t.Replied = e.Time
	}
	if e.Approval != nil {
		t.approved[e.Approval.Index] = e.Approval.Arguments
	}
	if e.Outcome != nil {
		t.answer(e.Outcome)
	}
	if e.Compaction != nil {
		t.compact(e.Compaction)
	}
	if e.Unsign {
		t.unsign()
	}
	if e.Note != "" {
		t.notes, t.files, t.task = append(t.notes, e.Note), append(t.files, e.Files...), t.task || e.Task
	}
	if e.Repair {
		t.Repairs++
	}
	if e.Blank {
		t.Blanks++
	}
	if e.Handed != nil {
		t.Handed = e.Handed
	}
	if e.Rejected != "" {
		t.Rejected = e.Rejected
	}
	if t.missing == 0 && t.notes != nil {
		t.append(model.Message{Role: model.User, Text: strings.Join(t.notes, "\n\n"), Files: t.files}, false)
		if t.task && len(t.Messages) > 1 {
			t.stepAt = len(t.Messages) - 1
		}
		t.notes, t.files, t.task = nil, nil, false
	}
}

func (t *Transcript) begin(b *Begin) {
	t.Begin = *b
	if !b.Again {
		t.kept, t.Messages, t.paused = kept{}, nil, false
		return
	}
	t.dropRounds(len(t.Messages))
	t.Work, t.retold = b.Retold, b.Retold != ""
}

func (t *Transcript) append(m model.Message, paused bool) {
	if t.paused && m.Role == model.Assistant {
		t.pausedText += t.last().Text
	} else {
		t.pausedText = ""
	}
	if len(m.Calls) > 0 {
		t.Blanks = 0
	}
	if m.Role == model.Assistant || m.Results != nil {
		t.uncut = m.Results
	}
	t.Messages, t.paused = append(t.Messages, m), paused
	t.outcomes, t.missing, t.Handed = make([]*Outcome, len(m.Calls)), len(m.Calls), nil
	clear(t.approved)
}

// answer keeps the first outcome of each call.
func (t *Transcript) answer(o *Outcome) {
	if o.Index < 0 || o.Index >= len(t.outcomes) || t.outcomes[o.Index] != nil {
		return
	}
	t.outcomes[o.Index] = o
	for name, value := range o.Staged {
		t.Staged[name] = value
	}
	t.missing--
	if t.missing > 0 {
		return
	}
	t.called = t.Called()
	results := make([]model.Result, len(t.outcomes))
	for i, o := range t.outcomes {
		results[i] = model.Result{ID: t.last().Calls[i].ID, Text: o.Text, Failed: o.Failed, Files: o.Files}
		if o.Use != "" {
			t.Uses[o.Use]++
		}
	}
	t.append(model.Message{Role: model.User, Results: results}, false)
}

// Called lists the tools that have run, in call order, and that the history does not have yet.
func (t *Transcript) Called() []string {
	called := t.called
	for _, o := range t.outcomes {
		if o != nil && o.Tool != "" {
			called = append(called, o.Tool)
		}
	}
	return called
}

func (t *Transcript) forgetCalled() {
	t.called = nil
	for i, o := range t.outcomes {
		if o != nil {
			nameless := *o // its event may not be saved yet
			nameless.Tool = ""
			t.outcomes[i] = &nameless
		}
	}
}

func (t *Transcript) last() *model.Message { return &t.Messages[len(t.Messages)-1] }

// Open returns the last message's calls for as long as one of them has no outcome.
func (t *Transcript) Open() []model.Call {
	if t.missing == 0 {
		return nil
	}
	return t.last().Calls
}

// Outcome returns that of one of the [Transcript.Open] calls, or nil.
func (t *Transcript) Outcome(index int) *Outcome { return t.outcomes[index] }

// Approved returns the arguments with which one of the [Transcript.Open] calls has been approved, if it has.
func (t *Transcript) Approved(index int) (arguments string, ok bool) {
	arguments, ok = t.approved[index]
	return arguments, ok
}

// Said returns the text of the model's turn, if the conversation ends with a whole one.
func (t *Transcript) Said() (text string, ok bool) {
	if len(t.Messages) == 0 || t.last().Role != model.Assistant || t.paused {
		return "", false
	}
	return t.pausedText + t.last().Text, true
}

// Answer is [Transcript.Said] for a turn without calls.
func (t *Transcript) Answer() (text string, ok bool) {
	text, ok = t.Said()
	return text, ok && t.missing == 0
}
