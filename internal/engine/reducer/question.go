package reducer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// question is what a suspended call asks of a person. It is kept as JSON, in which it is also shown.
type question struct {
	Label     string          `json:"label,omitempty"`
	Type      schemas.Type    `json:"type"`
	Values    []string        `json:"values,omitempty"`
	Schema    string          `json:"schema,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// takeQuestion keeps a question or an approval. A [*schemas.Error] is the need's outcome.
func (r *Run) takeQuestion(c *stored.Call, need *schemas.Need, kept *stored.Need, inline int) (err error) {
	q := question{Label: need.Ask, Type: cmp.Or(need.Type, schemas.TypeString), Values: need.Values, Schema: need.Schema}
	from, prefix := cmp.Or(need.From, schemas.FromUser), spec.QuestionPrefix
	if need.Tool != "" {
		arguments, err := r.arguments(need.Arguments)
		if err != nil {
			return err
		}
		q.Type, q.Values, from, prefix = schemas.TypeApproval, nil, schemas.FromUser, spec.ApprovalPrefix
		q.Tool, q.Arguments = clean(need.Tool, 2*schemas.MaxNameLength), json.RawMessage(codec.JSON(arguments))
	}
	text := schemas.JSON(&q)
	if len(text) > schemas.MaxQuestionBytes {
		return errorOf(schemas.KindInvalidOutput, "this is too much to put to a person: it has %d KiB, and the limit is %d KiB", len(text)>>10, schemas.MaxQuestionBytes>>10)
	}
	if need.Tool == "" {
		if err := q.check(r, from); err != nil {
			return err
		}
	}
	asked, err := r.values.hold(text, inline)
	if err != nil {
		return err
	}
	// No other question has the name, in this tree or any, so a late answer is never taken for a later one.
	kept.Field, kept.From, kept.Asked = prefix+digest([]byte(r.ID + " " + r.Life + " " + r.Token(c) + " " + need.ID))[:12], from, &asked
	return nil
}

// check refuses a question that nobody could answer.
func (q *question) check(r *Run, from schemas.From) error {
	types := []schemas.Type{
		schemas.TypeString, schemas.TypeEnum, schemas.TypeBool, schemas.TypeInt, schemas.TypeNumber, schemas.TypeList, schemas.TypeMap, schemas.TypeJSON,
	}
	switch {
	case !spec.Person(from):
		return fmt.Errorf("a question is for the user or the submitter, not %q", codec.Cut(string(from), 40))
	case !slices.Contains(types, q.Type):
		return fmt.Errorf("a question cannot have the type %q", codec.Cut(string(q.Type), 40))
	case (q.Type == schemas.TypeEnum) != (len(q.Values) > 0):
		return errors.New("a question has values if, and only if, its type is enum")
	case slices.ContainsFunc(q.Values, func(v string) bool { return v == "" || v != strings.TrimSpace(v) }):
		return errors.New("a value that is blank, or has white space around it, could never be given")
	}
	_, err := q.validator(r, "")
	return err
}

// validator returns nil if there is no schema.
func (q *question) validator(r *Run, name string) (func(any) error, error) {
	const unitsForEachByte = 1000
	if q.Schema == "" {
		return nil, nil
	}
	if err := r.values.spend(unitsForEachByte * int64(len(q.Schema))); err != nil {
		return nil, err
	}
	return compiled.Validator(name, q.Schema)
}

func (r *Run) question(need *stored.Need) (q question, err error) {
	text, err := r.values.text(*need.Asked)
	if err == nil {
		err = json.Unmarshal([]byte(text), &q)
	}
	return q, err
}

// questions yields those that are open, with their calls.
func (r *Run) questions() iter.Seq2[*stored.Call, *stored.Need] {
	return func(yield func(*stored.Call, *stored.Need) bool) {
		for i := range r.Calls {
			c := &r.Calls[i]
			for j := 0; c.Suspended() && j < len(c.Suspension.Needs); j++ {
				if need := &c.Suspension.Needs[j]; need.Asked != nil && !yield(c, need) {
					return
				}
			}
		}
	}
}

func (r *Run) hasQuestions() bool {
	for range r.questions() {
		return true
	}
	return false
}

// questionRoom is more than a view has room for, so that one which lacks some questions says that it is partial.
const questionRoom = 400 << 10

// listQuestions adds the open questions to what a run waits for.
func (r *Run) listQuestions(waits []schemas.Waiting, base schemas.Waiting) []schemas.Waiting {
	room := questionRoom
	for c, need := range r.questions() {
		q, err := r.question(need)
		if err != nil {
			q.Label = "(" + err.Error() + ")"
		}
		w := base
		w.Field, w.From, w.Agent, w.Since = need.Field, need.From, c.Callee, c.Suspension.Since
		w.Type, w.Label, w.Values, w.Tool, w.Arguments = q.Type, q.Label, q.Values, q.Tool, q.Arguments
		if _, err := codec.ParseJSON([]byte(q.Schema)); err == nil { // that of an approval has not been checked
			w.Schema = json.RawMessage(q.Schema)
		}
		waits, room = append(waits, w), room-len(schemas.JSON(&w))
		if room < 0 {
			break
		}
	}
	return waits
}

// reply is an answer to a question that has been checked. Shown is what the history says of it.
type reply struct {
	call    *stored.Call
	need    stored.Need
	outcome *schemas.Outcome
	shown   schemas.Value
}

// replies checks the part of an answer that is for the calls' questions, and returns the rest.
func (r *Run) replies(m Answer) (replies []reply, rest []string, _ error) {
	for c, need := range r.questions() {
		offer, given := m.Fields[need.Field]
		if !given {
			continue
		}
		if m.BySubmitter && (need.From != schemas.FromSubmitter || isJournal(&offer.Value)) {
			return nil, nil, fmt.Errorf("the run does not ask its submitter for %s", need.Field)
		}
		next := reply{call: c, need: *need}
		if err := r.readReply(&next, offer); err != nil {
			return nil, nil, err
		}
		replies = append(replies, next)
	}
	for _, name := range sortedKeys(m.Fields) {
		switch {
		case slices.ContainsFunc(replies, func(given reply) bool { return given.need.Field == name }):
		case r.machine.Field(name) == nil && spec.IsQuestion(name):
			return nil, nil, fmt.Errorf("the run does not ask %s: it has been answered already, or its call has ended", codec.Cut(name, schemas.MaxNameLength))
		default:
			rest = append(rest, name)
		}
	}
	return replies, rest, nil
}

func (r *Run) readReply(to *reply, offer Offer) error {
	q, err := r.question(&to.need)
	if err != nil {
		return err
	}
	inline := inlineFor(len(to.call.Suspension.Needs) * len(r.Calls))
	if q.Type == schemas.TypeApproval {
		return r.readVerdict(to, &q, offer, inline)
	}
	f := &compiled.Field{Field: schemas.Field{Name: to.need.Field, Type: q.Type, Values: q.Values}}
	plain, err := r.fit(f, offer, false)
	if err != nil {
		return err
	}
	if plain == nil {
		return fmt.Errorf("the answer for %s is blank", f.Name)
	}
	validate, err := q.validator(r, f.Name)
	if validate != nil {
		err = validate(plain)
	}
	if err == nil {
		to.shown, err = r.values.hold(plain, inline)
	}
	to.outcome = &schemas.Outcome{Value: to.shown}
	return err
}

// readVerdict takes the answer to an approval.
func (r *Run) readVerdict(to *reply, q *question, offer Offer, inline int) error {
	given, err := r.plain(refs.Content(offer.Value))
	if err != nil {
		return err
	}
	v, err := fieldtype.ReadVerdict(given)
	if err != nil {
		return fmt.Errorf("%s: %w", to.need.Field, err)
	}
	arguments, err := codec.ParseJSON(q.Arguments)
	if err != nil {
		return err
	}
	to.outcome = &schemas.Outcome{Approved: v.Approved, Reason: clean(v.Reason, schemas.MaxErrorBytes)}
	if v.Arguments != nil && codec.JSON(v.Arguments) != codec.JSON(arguments) {
		if err := r.checkEdit(to.call, q, v.Arguments); err != nil {
			return fmt.Errorf("%s cannot run with those arguments: %w", q.Tool, err)
		}
		arguments, to.outcome.Edited = v.Arguments, true
	}
	shown := map[string]any{"verdict": fieldtype.Reject, "tool": q.Tool, "arguments": arguments}
	if to.outcome.Reason != "" {
		shown["reason"] = to.outcome.Reason
	}
	if to.outcome.Edited {
		shown["edited"] = true
	}
	if v.Approved {
		shown["verdict"] = fieldtype.Approve
		if to.outcome.Value, err = r.values.hold(arguments, inline); err != nil {
			return err
		}
	}
	to.shown, err = r.values.hold(shown, inlineBytes)
	return err
}

func (r *Run) checkEdit(c *stored.Call, q *question, arguments map[string]any) error {
	tool := r.callee(c.Callee).EntryOf(q.Tool)
	for _, name := range sortedKeys(arguments) {
		if tool.Hides(name) {
			return fmt.Errorf("%s is set by the tool's with, and cannot be given", name)
		}
	}
	if size := len(codec.JSON(arguments)); size > schemas.MaxQuestionBytes {
		return fmt.Errorf("they have %d KiB, and the limit is %d KiB", size>>10, schemas.MaxQuestionBytes>>10)
	}
	validate, err := q.validator(r, "arguments")
	if validate != nil {
		return validate(arguments)
	}
	return err
}

// takeReplies meets the questions, and returns the event that tells of it.
func (r *Fold) takeReplies(replies []reply) schemas.Event {
	e := schemas.Event{Type: schemas.EventWritten, By: string(schemas.FromUser), Written: map[string]schemas.Value{}}
	for _, given := range replies {
		r.meet(given.call, given.need.ID, given.outcome)
		e.Fields, e.Written[given.need.Field] = append(e.Fields, given.need.Field), given.shown
	}
	return e
}
