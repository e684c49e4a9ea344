package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// script is one agent's replies in one test.
type script struct {
	*spec.Named[[]Response]
	used  []bool
	first int // no reply before this one is left
	calls int
}

func scriptsOf(t *Test) map[string]*script {
	scripts := map[string]*script{}
	for i := range t.Agents {
		agent := &t.Agents[i]
		scripts[agent.Name] = &script{Named: agent, used: make([]bool, len(agent.Value))}
	}
	return scripts
}

// take uses up the first reply that is left for this input. It returns nil if there is none.
func (s *script) take(input string) *Response {
	s.calls++
	spent := func(i int) bool { return s.used[i] && !s.Value[i].Repeat }
	for s.first < len(s.used) && spent(s.first) {
		s.first++
	}
	for i := s.first; i < len(s.used); i++ {
		if r := &s.Value[i]; !spent(i) && (r.When == nil || r.When.matches(input)) {
			s.used[i] = true
			return r
		}
	}
	return nil
}

// attempt is a call that has gone out to an agent, or to a machine that is scripted.
type attempt struct {
	// For a machine, the summon is made up from the child's start, and its Context is the call's with.
	*schemas.Summon
	child *compiled.Machine
	reply *Response
	// need, in place of the reply's result, suspends it.
	need *schemas.Need
	due  schemas.Time
	// cut is set if the attempt ends before its reply is ready.
	cut *schemas.Error
}

// dispatch gives each new call its reply, and delivers the posts between the runs that are real.
func (p *play) dispatch() {
	w := p.world
	for !p.halted && len(w.Summons)+len(w.Posts) > 0 {
		if len(w.Summons) > 0 {
			summon := w.Summons[0]
			w.Summons = w.Summons[1:]
			p.call(&attempt{Summon: summon})
			continue
		}
		post := w.Posts[0]
		w.Posts = w.Posts[1:]
		if child := reducer.Seed(post.Run, post.Message); child == nil || p.scripts[child.Machine] == nil || p.set.Callee(child.Machine).Machine == nil {
			w.Deliver(post)
		} else if start, isStart := post.Message.(reducer.Start); isStart { // stop has dealt with a cancellation
			p.callMachine(start)
		}
	}
}

func (p *play) callMachine(start reducer.Start) {
	caller, err := p.world.Record(start.Parent.Run)
	if !p.must(p.test, err) {
		return
	}
	summon := &schemas.Summon{
		Run: caller.ID, Machine: caller.Machine, State: caller.State, Agent: start.Machine, Token: start.Parent.Token,
		Input: start.Input, Context: map[string]schemas.Value{},
	}
	for name, offer := range start.Fields {
		summon.Context[name] = offer.Value
	}
	p.call(&attempt{Summon: summon, child: p.set.Callee(start.Machine).Machine})
}

func (p *play) call(a *attempt) {
	u := p.uses[a.Key]
	delete(p.uses, a.Key)
	if u != nil && a.Resumed > 0 && p.resumeUse(a, u) {
		a.reply, a.need, p.uses[a.Key] = &Response{}, u.need(a), u
		p.queue(a, p.world.Now)
		return
	}
	input := codec.Text(p.load(a.Input))
	s := p.scripts[a.Agent]
	if s != nil {
		a.reply = s.take(input)
	}
	if a.reply == nil {
		p.reportUnscripted(a, s, input)
		return
	}
	if sent := a.reply.Sent; sent != nil {
		if sent.Input != nil {
			p.compareText(&a.reply.Sent, "the input of "+a.Agent, sent.Input, input)
		}
		m := cmp.Or(a.child, p.set.Callee(a.Machine).Runs(false))
		p.compareFields(m, sent.Context, a.Context, " as it was sent to "+a.Agent)
	}
	if a.reply.Uses != nil {
		u := p.beginUse(a)
		if a.need = u.need(a); a.need == nil {
			p.endUse(u, u.arguments)
			p.call(a)
			return
		}
		p.uses[a.Key] = u
	}
	takes := time.Duration(a.reply.Takes)
	if timeout := time.Duration(a.TimeoutMS) * time.Millisecond; timeout > 0 && takes > timeout {
		takes = timeout
		a.cut = &schemas.Error{Kind: schemas.KindTimeout, Message: fmt.Sprintf("agent %s gave no result within the timeout of %v", a.Agent, timeout)}
	}
	p.queue(a, p.world.Now.Add(takes))
}

func (p *play) queue(a *attempt, due schemas.Time) {
	a.due = due
	p.pending = slices.Insert(p.pending, sort.Search(len(p.pending), func(i int) bool { return p.pending[i].due > due }), a)
}

// stop has whoever holds a cancelled attempt say at once that it has stopped.
func (p *play) stop(run, token string) {
	if i := slices.IndexFunc(p.pending, func(a *attempt) bool { return a.Run == run && a.Token == token }); i >= 0 {
		a := p.pending[i]
		a.cut, p.pending = &schemas.Error{Kind: schemas.KindFailed, Message: "cancelled"}, slices.Delete(p.pending, i, i+1)
		p.queue(a, p.world.Now)
	}
}

func (p *play) deliver(a *attempt) {
	r, failure := a.reply, a.cut
	if failure == nil && r.Error != nil {
		failure = &schemas.Error{
			Kind: cmp.Or(r.Error.Kind, schemas.KindFailed), Message: r.Error.Message, Code: r.Error.Code, Final: r.Error.Final, Unknown: r.Error.Unknown,
		}
	}
	output, usage := &schemas.Value{Inline: p.text(&r.Output)}, schemas.Usage{OutputTokens: r.Tokens, Cost: r.Cost}
	var refusal error
	if a.child != nil {
		report := reducer.Report{Token: a.Token, Status: schemas.StatusFailed, Usage: usage, Error: failure}
		if failure == nil {
			report.Status, report.Output, report.Context = schemas.StatusCompleted, output, finalContext(r.Data)
			report.Data = &schemas.Value{Inline: r.Data}
		}
		refusal = p.world.Apply(a.Run, report)
	} else {
		write := protocol.Write{
			Output: output, Data: &schemas.Value{Inline: r.Data}, Set: map[string]schemas.Value{}, Structured: p.file.Has(&r.Set),
			Usage: usage, Error: failure,
		}
		for name, offer := range p.offers(p.set.Callee(a.Machine).Runs(false), r.Set) {
			write.Set[name] = offer.Value
		}
		if a.need != nil {
			write.Needs, write.TookMS = []schemas.Need{*a.need}, time.Duration(r.Takes).Milliseconds()
		}
		refusal = p.world.Write(a.Summon, write)
	}
	if !errors.Is(refusal, reducer.ErrClosed) {
		p.must(r, refusal)
	}
}

// finalContext leaves out what is blank, since no machine has such a field.
func finalContext(data any) map[string]schemas.Value {
	fields, _ := data.(map[string]any)
	context := map[string]schemas.Value{}
	for name, value := range fields {
		if !codec.Blank(value) {
			context[name] = schemas.Value{Inline: value}
		}
	}
	return context
}

func (p *play) reportUnscripted(a *attempt, s *script, input string) {
	p.halted = true
	call := fmt.Sprintf("state %s of %s calls %s with the input %s", a.State, a.Machine, a.Agent, schemas.JSON(codec.Cut(input, 300)))
	if a.Refused != "" {
		call += " (its last turn was not enough: " + a.Refused + ")"
	}
	switch preset, led := strings.CutSuffix(a.Agent, spec.ModelSuffix); {
	case s == nil && led:
		p.report(p.test, nil, "a model leads %s, so a test cannot run it: list %[1]s under agents, in a test of a machine that calls it", preset)
	case s == nil:
		p.report(p.test, nil, "%s, and it has no script: list its replies under agents", call)
	case s.first == len(s.used):
		p.report(&s.Value, nil, "%s, and its script has run out: this is call %d; add a reply, or repeat: true", call, s.calls)
	default:
		p.report(&s.Value, nil, "%s, and no reply that is left has a when for it", call)
	}
}

func (p *play) reportUnused() {
	for i := range p.test.Agents {
		s := p.scripts[p.test.Agents[i].Name]
		if first := slices.Index(s.used, false); first >= 0 {
			p.report(&s.Value[first], nil, "reply %d of %s is left unused: it has %d in its script, and the calls to it were %d", first+1, s.Name, len(s.used), s.calls)
		}
	}
}
