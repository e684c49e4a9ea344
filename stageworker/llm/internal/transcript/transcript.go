// Package transcript is a model agent's conversation as a log of events. The conversation changes only
// by an event, so whoever replays the saved ones stands where their writer stood.
package transcript

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const version = 1

// Event is one change. Its parts are applied in the order in which they are declared.
type Event struct {
	Begin   *Begin         `json:"begin,omitempty"`
	Attempt *Attempt       `json:"attempt,omitempty"`
	Usage   *schemas.Usage `json:"usage,omitempty"`
	Message *model.Message `json:"message,omitempty"`
	Paused  bool           `json:"paused,omitempty"` // of Message
	Outcome *Outcome       `json:"outcome,omitempty"`
	// Note is said to the model as soon as every call has its result.
	Note   string    `json:"note,omitempty"`
	Repair bool      `json:"repair,omitempty"` // Note asks for the answer in its proper form
	Blank  bool      `json:"blank,omitempty"`  // Note follows a blank answer
	Handed *Handover `json:"handed,omitempty"`
	// Rejected says what was wrong with the last answer.
	Rejected string `json:"rejected,omitempty"`
	// Ended says that the attempt gives its result now.
	Ended bool `json:"ended,omitempty"`
}

// Begin starts a conversation, in place of any before it.
type Begin struct {
	// Binding is a hash of all else that must not change within it. The system prompt is known only
	// so, since prompts do not cross the mesh.
	Binding string       `json:"binding"`
	Tools   []model.Tool `json:"tools,omitempty"`
}

// Attempt marks where the work for one summon starts.
type Attempt struct {
	Token string `json:"token"`
	Turn  int    `json:"turn,omitempty"`
	Brief string `json:"brief"` // a hash of what the run has told the model
	// Unstage drops what was staged. Recorded means that the history has the calls made so far.
	Unstage  bool `json:"unstage,omitempty"`
	Recorded bool `json:"recorded,omitempty"`
}

// Handover lists the calls of the last message that have gone to sub-agents.
type Handover struct {
	By    string `json:"by"` // the key of the supervisor's own call
	Calls []int  `json:"calls"`
}

// Outcome answers one call of the last message.
type Outcome struct {
	Index  int    `json:"index"`
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitempty"`
	Tool   string `json:"tool,omitempty"` // its own name, if it ran
	Use    string `json:"use,omitempty"`  // the same for calls of one tool with equal arguments
	// Staged replaces the staged values of these names.
	Staged schemas.Fields `json:"staged,omitempty"`
}

// Transcript is what the events add up to. Only [Transcript.Add] and [Transcript.Replay] change it.
type Transcript struct {
	Begin
	Attempt
	Messages []model.Message
	Usage    schemas.Usage // over all attempts
	// Requests and Repairs count since the last Attempt. Blanks counts since that, or since the last call of a tool.
	Requests int64
	Repairs  int
	Blanks   int
	Staged   schemas.Fields
	Uses     map[string]int // how often each Outcome.Use has occurred before the last message
	Handed   *Handover
	Rejected string
	Ended    bool // if the last event says so

	called     []string   // before the last message
	outcomes   []*Outcome // for the last message's calls, while one is missing
	missing    int
	notes      []string
	pausedText string // of the replies that the last one continues
	paused     bool
	unsaved    []Event
}

type batch struct {
	V      int     `json:"v"`
	Events []Event `json:"events"`
}

// New returns an empty transcript.
func New() *Transcript { return &Transcript{Staged: schemas.Fields{}, Uses: map[string]int{}} }

// Add applies an event, and keeps it for [Transcript.Save].
func (t *Transcript) Add(e Event) {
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
		var b batch
		if err := json.Unmarshal(data, &b); b.V != version {
			return fmt.Errorf("the saved transcript is in format %d, and this worker reads format %d: serve the agent with the release that began the call", b.V, version)
		} else if err != nil {
			return fmt.Errorf("the saved transcript cannot be read: %w", err)
		}
		for _, e := range b.Events {
			t.apply(e)
		}
	}
	return nil
}

func (t *Transcript) apply(e Event) {
	t.Ended = e.Ended
	if e.Begin != nil {
		t.Begin, t.Messages, t.paused = *e.Begin, nil, false
	}
	if a := e.Attempt; a != nil {
		t.Attempt, t.Requests, t.Repairs, t.Blanks, t.Rejected = *a, 0, 0, 0, ""
		if a.Unstage {
			t.Staged = schemas.Fields{}
		}
		if a.Recorded {
			t.forgetCalled()
		}
	}
	if e.Usage != nil {
		t.Usage, t.Requests = t.Usage.Plus(*e.Usage), t.Requests+e.Usage.Requests
	}
	if e.Message != nil {
		t.append(*e.Message, e.Paused)
	}
	if e.Outcome != nil {
		t.answer(e.Outcome)
	}
	if e.Note != "" {
		t.notes = append(t.notes, e.Note)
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
		t.append(model.Message{Role: model.User, Text: strings.Join(t.notes, "\n\n")}, false)
		t.notes = nil
	}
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
	t.Messages, t.paused = append(t.Messages, m), paused
	t.outcomes, t.missing, t.Handed = make([]*Outcome, len(m.Calls)), len(m.Calls), nil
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
		results[i] = model.Result{ID: t.last().Calls[i].ID, Text: o.Text, Failed: o.Failed}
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

// Retold is the conversation as plain text, for a model that cannot be sent it as it was.
func (t *Transcript) Retold() string {
	var b strings.Builder
	for i, m := range t.Messages {
		for j, r := range m.Results {
			call := t.Messages[i-1].Calls[j]
			verb := map[bool]string{false: "returned", true: "failed"}[r.Failed]
			fmt.Fprintf(&b, "[tool] %s %s %s:\n%s\n\n", call.Name, call.Arguments, verb, r.Text)
		}
		if m.Text != "" {
			fmt.Fprintf(&b, "[%s]\n%s\n\n", m.Role, m.Text)
		}
	}
	return b.String()
}
