package transcript

import (
	"cmp"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Kind is what an [Entry] tells of.
type Kind string

// The kinds, with the keys that each has.
const (
	KindAttempt   Kind = "attempt"   // Call, Attempt, Turn, Resumed
	KindSystem    Kind = "system"    // a conversation begins: Hash, Instructions, Tools; Text, if it is retold
	KindMemory    Kind = "memory"    // Text is the thread's summary; Older, Messages
	KindUser      Kind = "user"      // Text, Files
	KindRequest   Kind = "request"   // one try: Model, Fallback, Sent, MS, Usage, Error; with Summary, Text is what was sent
	KindReply     Kind = "reply"     // Text, Calls
	KindApproved  Kind = "approved"  // Tool, ID, Arguments
	KindTool      Kind = "tool"      // Tool, ID, Arguments, MS, Usage, Failed; Text and Files are its result
	KindCompacted Kind = "compacted" // Reason; Text is the summary
	KindFailed    Kind = "failed"    // the attempt did: Error
)

// Entry is one line of a transcript as people read it. What a request was sent is what the entries before it add up to.
type Entry struct {
	Type  Kind         `json:"type" enum:"attempt,system,memory,user,request,reply,approved,tool,compacted,failed"`
	Run   string       `json:"run"`
	State string       `json:"state"`
	Agent string       `json:"agent"`
	Time  schemas.Time `json:"time,omitempty"`

	Call    string `json:"call,omitempty"` // the attempt's token
	Attempt int    `json:"attempt,omitempty"`
	Turn    int    `json:"turn,omitempty"`
	Resumed int    `json:"resumed,omitempty"` // how often the call has been suspended

	// Hash is that of the system prompt. Only who has the definition can fill in Prompt.
	Hash         string       `json:"hash,omitempty"`
	Prompt       string       `json:"prompt,omitempty"`
	Instructions string       `json:"instructions,omitempty"`
	Tools        []model.Tool `json:"tools,omitempty"`

	Older    int             `json:"older,omitempty"`
	Messages []model.Message `json:"messages,omitempty"`

	Model    string         `json:"model,omitempty"`
	Fallback bool           `json:"fallback,omitempty"`
	Summary  bool           `json:"summary,omitempty"`
	Sent     int            `json:"sent,omitempty"` // messages
	Usage    *schemas.Usage `json:"usage,omitempty"`

	Tool      string `json:"tool,omitempty"`
	ID        string `json:"id,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Failed    bool   `json:"failed,omitempty"`

	MS     *int64       `json:"ms,omitempty"`
	Text   string       `json:"text,omitempty"`
	Files  []model.File `json:"files,omitempty"`
	Calls  []model.Call `json:"calls,omitempty"`
	Reason string       `json:"reason,omitempty"`
	Error  string       `json:"error,omitempty"`
}

// Abridged returns an entry of a bounded size: its texts have lost their middles, and its lists are left out.
func (e Entry) Abridged() Entry {
	e.Tools, e.Messages, e.Files, e.Calls = nil, nil, nil, nil
	e.Text = codec.Abridge(e.Text, 48<<10) // JSON may take six bytes for one
	for _, text := range []*string{&e.Call, &e.Hash, &e.Instructions, &e.Model, &e.Tool, &e.ID, &e.Arguments, &e.Reason, &e.Error} {
		*text = codec.Abridge(*text, 4<<10)
	}
	return e
}

// Reader turns a call's checkpoints into entries. The entries of one checkpoint depend only on it, and on the last
// one before it that has a reply.
type Reader struct {
	calls   []model.Call
	replied schemas.Time
}

// Read takes the next checkpoint, and also reports whether it has a reply.
func (r *Reader) Read(checkpoint []byte) (entries []Entry, hasReply bool, err error) {
	events, err := decode(checkpoint)
	for _, e := range events {
		hasReply = hasReply || e.Message != nil
		for _, entry := range r.entries(e) {
			entry.Time = cmp.Or(entry.Time, e.Time)
			entries = append(entries, entry)
		}
	}
	return entries, hasReply, err
}

// FirstToken returns the token of the attempt that saved a call's first checkpoint, or "" if that holds no transcript.
func FirstToken(checkpoint []byte) string {
	if events, _ := decode(checkpoint); len(events) > 0 && events[0].Attempt != nil {
		return events[0].Attempt.Token
	}
	return ""
}

func (r *Reader) entries(e Event) (all []Entry) {
	if a := e.Attempt; a != nil {
		all = append(all, Entry{Type: KindAttempt, Call: a.Token, Attempt: a.Number, Turn: a.Turn, Resumed: a.Resumed})
	}
	if b := e.Begin; b != nil {
		all = append(all, Entry{Type: KindSystem, Hash: b.Prompt, Instructions: b.Instructions, Tools: b.Tools, Text: b.Retold})
	}
	if p := e.Past; p != nil {
		entry := Entry{Type: KindMemory, Text: p.Summary, Older: p.Older}
		for _, turn := range p.Turns {
			entry.Messages = append(entry.Messages, turn.Messages...)
		}
		all = append(all, entry)
	}
	if q := e.Request; q != nil {
		all = append(all, Entry{
			Type: KindRequest, Time: q.Began, Model: q.Model, Fallback: q.Fallback, Summary: q.Summary != "", Text: q.Summary, Sent: q.Messages,
			MS: new(e.Time.Sub(q.Began).Milliseconds()), Usage: e.Usage, Error: q.Error,
		})
	} else if e.Usage != nil && e.Usage.Requests > 0 {
		all = append(all, Entry{Type: KindRequest, Usage: e.Usage})
	}
	if m := e.Message; m != nil {
		r.calls, r.replied = m.Calls, e.Time
		all = append(all, Entry{Type: KindReply, Text: m.Text, Calls: m.Calls})
	}
	if a := e.Approval; a != nil {
		call := r.call(a.Index)
		all = append(all, Entry{Type: KindApproved, Tool: call.Name, ID: call.ID, Arguments: a.Arguments})
	}
	if e.Outcome != nil {
		all = append(all, r.tool(e))
	}
	if c := e.Compaction; c != nil {
		all = append(all, Entry{Type: KindCompacted, Reason: c.String(), Text: cmp.Or(c.Past, c.Work)})
	}
	if e.Note != "" {
		all = append(all, Entry{Type: KindUser, Text: e.Note, Files: e.Files})
	}
	if e.Failed != "" {
		all = append(all, Entry{Type: KindFailed, Error: e.Failed})
	}
	return all
}

func (r *Reader) call(index int) (call model.Call) {
	if index >= 0 && index < len(r.calls) {
		call = r.calls[index]
	}
	return call
}

func (r *Reader) tool(e Event) Entry {
	o := e.Outcome
	call := r.call(o.Index)
	if o.Call != nil {
		call = *o.Call
	}
	entry := Entry{
		Type: KindTool, Tool: cmp.Or(o.Tool, call.Name), ID: call.ID, Arguments: cmp.Or(o.Arguments, call.Arguments),
		Text: o.Text, Files: o.Files, Failed: o.Failed, Usage: e.Usage, MS: o.MS,
	}
	if o.MS == nil && r.replied != 0 {
		entry.MS = new(e.Time.Sub(r.replied).Milliseconds())
	}
	return entry
}
