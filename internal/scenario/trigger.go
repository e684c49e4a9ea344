package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/schemas"
)

func (c checker) message(m *Move) {
	if !c.file.Has(&m.Trigger) {
		for key, at := range map[string]any{"message": &m.Message, "headers": &m.Headers, "ignored": &m.Ignored} {
			if c.file.Has(at) {
				c.file.Errorf(decode.Key{Of: at}, "%s belongs in the same step as a trigger", key)
			}
		}
		return
	}
	var names []string
	for _, t := range c.root.Triggers {
		names = append(names, t.Name)
	}
	if names == nil {
		c.file.Errorf(&m.Trigger, "%s has no triggers", c.root.Name)
	} else {
		c.known(&m.Trigger, "trigger", m.Trigger, names)
	}
	c.plain(&m.Message)
	for i := range m.Headers {
		c.plain(&m.Headers[i].Value)
	}
	if m.Ignored && m.Refused != nil {
		c.file.Errorf(decode.Key{Of: &m.Ignored}, "a message is either ignored or refused: remove one")
	}
}

// early is an answer that has not found its run yet.
type early struct {
	step   *Move
	effect *trigger.Effect
	time   schemas.Time
}

func (p *play) message(m *Move) {
	t, message := p.root.Trigger(m.Trigger), trigger.Message{Headers: map[string]string{}, Time: p.world.Now}
	for i := range m.Headers {
		message.Headers[strings.ToLower(m.Headers[i].Name)] = p.text(&m.Headers[i].Value)
	}
	var effect *trigger.Effect
	var err error
	if message.Body, err = trigger.ReadBody([]byte(p.text(&m.Message))); err == nil {
		effect, err = trigger.Decide(p.root, t, message)
	}
	switch {
	case err != nil:
		p.judge(m, "message", err)
	case effect == nil && !m.Ignored:
		p.must(m, errors.New("the message was ignored, since the trigger's when is false: if that is meant, add ignored: true"))
	case effect == nil:
	case m.Ignored:
		p.must(&m.Ignored, errors.New("the message was not ignored"))
	case t.Answers:
		p.early = append(p.early, early{m, effect, p.world.Now})
		p.offerEarly()
	case p.begun() && effect.Run != p.id:
		p.must(m, fmt.Errorf("the message would start another run than %s, and a test has only one", p.id))
	default:
		p.id = cmp.Or(effect.Run, p.id)
		p.judge(m, "message", p.world.Apply(p.id, effect.Start(p.root.Name)))
	}
}

func (p *play) begun() bool { return len(p.world.Runs()) > 0 }

// offerEarly gives the run the answers that it fits by now, and refuses those whose time is up.
func (p *play) offerEarly() {
	p.early = slices.DeleteFunc(p.early, func(e early) bool {
		t, target := p.root.Trigger(e.step.Trigger), e.effect.Target
		record, _ := p.world.Record(p.id) // there is none before the start
		switch {
		case p.world.Now.Sub(e.time) >= trigger.EarlyAge:
			p.judge(e.step, "message", trigger.Unclaimed(p.root.Name, target))
		case record == nil || trigger.TargetOf(t, record.ID, record.Indexed).String() != target.String():
			return false
		case record.Status.Ended() && !record.Held:
			p.judge(e.step, "message", trigger.Late(p.root.Name, target, record.ID, record.Status))
		default:
			p.judge(e.step, "message", p.world.Apply(p.id, reducer.Signal{Answer: reducer.Answer{Fields: e.effect.Fields, Stamp: e.time}, Life: record.Life}))
		}
		return true
	})
}

// finishMessages refuses the answers that are still early, and reports whether there is a run to compare.
func (p *play) finishMessages() bool {
	for _, e := range p.early {
		p.judge(e.step, "message", trigger.Unclaimed(p.root.Name, e.effect.Target))
	}
	if !p.begun() && !reflect.ValueOf(p.test.Expect).IsZero() {
		p.must(&p.test.Expect, errors.New("no message has started a run: if that is meant, write expect: {}"))
	}
	return p.begun()
}
