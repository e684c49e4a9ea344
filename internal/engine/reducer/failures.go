package reducer

import (
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

const itemNameBytes = 80

// nameItem has the call of a forEach keep what people know its item by, unless its input says that.
func nameItem(c *stored.Call, item any) {
	for _, key := range []string{"name", "title", "id", "path", "url"} {
		if v := entry(item, key); !codec.Blank(v) {
			item = v
			break
		}
	}
	if name := brief(codec.Text(item)); name != itemOfCall(c) {
		c.Label = name
	}
}

func itemOfCall(c *stored.Call) string {
	if c.Label != "" || c.Input == nil {
		return c.Label
	}
	text, _ := c.Input.Inline.(string)
	return brief(text)
}

// brief keeps both ends, since paths and addresses differ at the end.
func brief(text string) string {
	return strings.ToValidUTF8(codec.Abridge(text, itemNameBytes), "\uFFFD")
}

// placeCall says which of its state's calls an event is of.
func placeCall(e *schemas.Event, s *compiled.State, c *stored.Call) {
	e.Child, e.Index = branchName(s, c), new(s.Stage+c.Index)
	if s.Kind == compiled.ForEach {
		e.Label = itemOfCall(c)
	}
}

// keepFailure lists a call that has failed for good among many, so that it is found without reading the history.
func (r *Fold) keepFailure(c *stored.Call, err *schemas.Error) {
	e := schemas.Event{Type: schemas.EventErrored, State: r.State, Time: r.now, Visit: r.Path.Count, Agent: c.Callee, Attempt: c.Attempt, Error: err}
	if c.Role == stored.RoleUndo {
		e.Undoes = c.State
	} else {
		placeCall(&e, r.state(), c)
	}
	if c.Child && c.N != 0 {
		e.ChildRun = r.childID(c)
	}
	r.values.push(&r.Failures, inlineBytes, codec.Pack(&e))
}
