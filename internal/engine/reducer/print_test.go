package reducer_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func (p *player) printf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	for id, name := range p.names {
		line = strings.ReplaceAll(line, id, name)
	}
	fmt.Fprintf(&p.out, "    %s\n", strings.ReplaceAll(line, "\n", `\n`))
}

// name gives a hash a name that is easy to read.
func (p *player) name(hash, kind string) string {
	if p.names[hash] == "" {
		p.counts[kind]++
		p.names[hash] = kind + "." + strconv.Itoa(p.counts[kind])
	}
	return p.names[hash]
}

func (p *player) numberOf(run, token string) int {
	return 1 + slices.IndexFunc(p.summons, func(s *schemas.Summon) bool { return s.Run == run && s.Token == token })
}

func (p *player) since(t schemas.Time) string { return t.Sub(p.began).Round(time.Millisecond).String() }

func (p *player) printRevision(changes *engine.Ready) {
	record := changes.Record
	checkAtRest(p.t, p.World, changes)
	for _, s := range p.Summons {
		if p.numberOf(s.Run, s.Token) == 0 {
			p.summons = append(p.summons, s)
		}
	}
	for _, e := range changes.Events {
		line := p.describe(record, e)
		if e.Run != root {
			line = p.name(e.Run, e.Machine) + ": " + line
		}
		if e.Time != p.began {
			line = "[" + p.since(e.Time) + "] " + line
		}
		if e.Type != schemas.EventStarted {
			p.printf("%s", line)
		}
	}
}

func (p *player) describe(record *stored.Record, e schemas.Event) string {
	words := []string{string(e.Type)}
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	n, sent := p.numberOf(e.Run, e.Call), e.Type == schemas.EventDelegate
	add(e.Type == schemas.EventEntered, "%s", e.State)
	if e.ChildRun != "" {
		add(true, "%s", p.name(e.ChildRun, e.Agent))
	} else {
		add(e.Agent+e.By != "", "%s", e.Agent+e.By)
	}
	add(n != 0, "#%d", n)
	if sent && e.Index != nil && (*e.Index > 0 || e.Child != e.Agent) {
		add(true, "(%s %d)", e.Child, *e.Index)
	}
	add(e.Resumed, "resumed")
	add(sent && e.Child != "" && e.Index == nil, "as %s", e.Child)
	for _, field := range e.Fields {
		if spec.IsQuestion(field) {
			p.name(field, "ask")
			add(e.By != "", "%s", p.show(e.Written[field]))
		}
	}
	add(sent && e.Attempt > 1, "attempt %d", e.Attempt)
	add(sent && e.Undoes != "", "to undo %s", e.Undoes)
	if sent && n != 0 {
		s := p.summons[n-1]
		add(true, "%s", p.show(s.Input))
		add(s.Turn > 1, "turn %d", s.Turn)
		add(s.Refused != "", "because: %s", s.Refused)
	}
	add(e.Fields != nil, "%v", e.Fields)
	add(e.Held, "and held")
	add(e.Due != 0, "until %s", p.since(e.Due))
	add(e.Reason != "" && e.Agent == "", "(%s)", e.Reason)
	add(e.Data != nil, "%s", e.Data)
	if e.Holds != nil {
		add(true, "%t", *e.Holds)
	}
	if e.Error != nil {
		add(e.Error.State != "", "in %s", e.Error.State)
		add(true, "(%s: %s)", e.Error.Kind, e.Error.Message)
		add(e.Error.Uncompensated != nil, "uncompensated %v", e.Error.Uncompensated)
	}
	if e.Type == schemas.EventCompleted {
		add(true, "%s", p.show(*cmp.Or(record.Output, &schemas.Value{})))
	}
	if e.Type.Ending() && e.Usage != nil {
		add(true, "after %d tokens at %g", e.Usage.Tokens(), e.Usage.Cost)
	}
	return strings.Join(words, " ")
}

func (p *player) show(v schemas.Value) string {
	if _, isBlob := refs.Blob(v); isBlob {
		data, err := refs.Bytes(*v.Ref, p.Loader(root))
		check(p.t, err)
		return "blob " + short(strconv.Quote(string(data)), len(data))
	}
	plain, err := refs.Load(v, p.Loader(root))
	check(p.t, err)
	return showPlain(plain)
}

func showPlain(plain any) string { return short(schemas.JSON(plain), len(codec.Text(plain))) }

func short(text string, size int) string {
	if len(text) <= 400 {
		return text
	}
	return fmt.Sprintf("%s…%s (%d bytes)", text[:12], text[len(text)-12:], size)
}

func (p *player) printSummon(s *schemas.Summon) {
	p.printf("%s, attempt %d, thread %s", p.name(s.Key, "key"), s.Attempt, p.thread(s.Thread))
	if s.Objective != nil {
		p.printf("objective %s", p.show(*s.Objective))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Context)) {
		p.printf("sees %s = %s", name, p.show(s.Context[name]))
	}
	for _, q := range s.Requires {
		p.printf("%s", strings.TrimSpace(fmt.Sprintf("%s write %s (%s) %s", map[bool]string{true: "must", false: "may"}[q.Required], q.Name, q.Type, q.Label)))
	}
	if s.Saved != nil {
		p.printf("has saved %s", p.show(*s.Saved))
	}
	for _, id := range slices.Sorted(maps.Keys(s.Outcomes)) {
		p.printf("suspension %d, %s: %s", s.Resumed, id, schemas.JSON(s.Outcomes[id]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		p.printf("tool %s: %s", name, schemas.JSON(s.Tools[name]))
	}
	if s.Scope != nil {
		p.printf("output %s, data %s, visit %d, error %v", p.show(s.Scope.Output), p.show(s.Scope.Data), s.Scope.Visits, s.Scope.Error)
	}
	if s.Scope != nil && s.Undoes != "" {
		p.printf("undoes %s, input %s, finished %t", p.name(s.Undoes, "key"), p.show(*s.Scope.UndoInput), s.Scope.UndoFinished)
	}
	if s.TimeoutMS != 0 || s.Exchanges != 0 || s.CheckpointEvery != 0 {
		p.printf("timeout %dms, exchanges %d, checkpoint every %d", s.TimeoutMS, s.Exchanges, max(s.CheckpointEvery, 1))
	}
	if s.Binary || s.Budgeted {
		p.printf("binary %t, budgeted %t", s.Binary, s.Budgeted)
	}
}

func (p *player) thread(name string) string {
	if strings.Contains(name, "/") {
		return p.name(name[strings.Index(name, "/")+1:], "key") + " of " + root
	}
	return name
}

func (p *player) printRun(id string) {
	view, err := p.View(id)
	check(p.t, err)
	record, err := p.Record(id)
	check(p.t, err)
	p.printf("%s in %s", view.Status, view.State)
	for _, name := range slices.Sorted(maps.Keys(view.Context)) {
		shown := showPlain(view.Context[name])
		if slices.Contains(view.Blobs, name) {
			shown = p.show(record.Context[name])
		}
		p.printf("%s = %s, by %s", name, shown, cmp.Or(view.Writers[name], "nobody"))
	}
	for _, w := range view.Waiting {
		what := cmp.Or(w.Field, strconv.Itoa(w.Calls)+" calls")
		p.printf("%s", strings.TrimSpace(fmt.Sprintf("%s waits for %s from %s %s", w.Run, what, cmp.Or(w.Agent, string(w.From)), strings.TrimSpace(w.Label+" "+w.Tool+" "+string(w.Arguments)))))
	}
	if view.Due != 0 {
		p.printf("due at %s", p.since(view.Due))
	}
}
